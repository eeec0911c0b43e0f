"""How a subject is trained."""

from dataclasses import dataclass

from tripmark.errors import InputError

SIZES = (64, 128, 256)
HUB, HUB_MODEL = "hub", "timm/resnet18.a1_in1k"


@dataclass(frozen=True)
class Settings:
    """The defaults suit a CPU. The paper's network has `width=64`, `size=256` and `fused=True`.

    Attributes:
        width: Channels at the finest scale. They double at each of the three others.
        size: The side to which a cell is reduced for the network.
        fused: The bands are fused into one. Otherwise the network sees the first three.
        classes: Those of the masks that make up the subject, from 1. By default, all.
        pretrained: Start from a ResNet-18: a safetensors file, or `hub` to download `HUB_MODEL`.
    """

    width: int = 16
    size: int = 128
    fused: bool = False
    steps: int = 3000
    batch: int = 8
    rate: float = 0.004
    classes: tuple[int, ...] = ()
    seed: int = 0
    pretrained: str | None = None

    @property
    def channels(self) -> int:
        return 1 if self.fused else 3

    def __post_init__(self) -> None:
        if self.size not in SIZES:
            raise InputError(f"size must be one of {', '.join(map(str, SIZES))}")
        if min(self.width, self.steps, self.batch, *self.classes) < 1 or self.seed < 0:
            raise InputError("width, steps, batch and class must be 1 or more, and seed 0 or more")
        if not 0 < self.rate <= 1:
            raise InputError("rate must be above 0 and at most 1")
