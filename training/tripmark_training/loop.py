"""The training loop."""

from collections.abc import Callable

import torch


def train(
    model: torch.nn.Module,
    next_loss: Callable[[], torch.Tensor],
    steps: int,
    rate: float,
    on_step: Callable[[float], None],
) -> None:
    """Minimize `next_loss`, which draws a batch and runs `model` on it. `on_step` hears the fraction done."""
    optimizer = torch.optim.AdamW(model.parameters(), rate)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    model.train()
    for step in range(steps):
        optimizer.zero_grad()
        next_loss().backward()
        optimizer.step()
        schedule.step()
        on_step((step + 1) / steps)
    model.eval()
