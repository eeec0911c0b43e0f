"""Where PyTorch runs."""

import torch


def default_device() -> torch.device:
    """CUDA where it is present, else the CPU."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def device_name(device: torch.device) -> str:
    """The device as a person would call it."""
    return f"CUDA ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else "CPU"


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it, which makes training about twice as fast. Emulated, it crawls."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return hasattr(torch.cpu, "get_capabilities") and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
