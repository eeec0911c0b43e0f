"""AGIM-net on the first three stages of a ResNet-18 that learned ImageNet, for subjects with few labels."""

from pathlib import Path

import timm
import torch
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file
from timm.data import IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD
from torch import nn

from tripmark.errors import InputError, one_line
from tripmark_imagery.learning.network import SCALES, GatedNet, convolution, enlarge
from tripmark_imagery.learning.settings import HUB, HUB_MODEL

_CHANNELS = (64, 64, 128, 256)  # Of the stem and the three stages.


class PretrainedNet(GatedNet):
    """`source` is `HUB`, or a safetensors file of a ResNet-18. Its finest scale is half the cell's."""

    def __init__(self, source: str, width: int) -> None:
        super().__init__()
        self.resnet = timm.create_model("resnet18", features_only=True, out_indices=tuple(range(SCALES)))
        _load(self.resnet, source)
        self.narrow = nn.ModuleList(
            convolution(channels, width << scale, side=1) for scale, channels in enumerate(_CHANNELS)
        )
        self.add_decoders(width)

    def encode(self, images: torch.Tensor) -> list[torch.Tensor]:
        mean, deviation = images.new_tensor([IMAGENET_DEFAULT_MEAN, IMAGENET_DEFAULT_STD])[..., None, None]
        stages = self.resnet((images - mean) / deviation)  # A fused band is spread over all three.
        return [narrow(stage) for narrow, stage in zip(self.narrow, stages, strict=True)]

    def logits(self, images: torch.Tensor) -> torch.Tensor:
        return enlarge(super().logits(images), 2)


def _load(resnet: nn.Module, source: str) -> None:
    try:
        weights = load_file(
            hf_hub_download(HUB_MODEL, "model.safetensors") if source == HUB else Path(source)
        )
    except Exception as error:  # The hub's client and the parser each have errors of their own.
        name = f"{HUB_MODEL} from Hugging Face" if source == HUB else source
        raise InputError(f"cannot get the pretrained weights {name}: {one_line(error)}") from error
    wanted = {name: value for name, value in resnet.state_dict().items() if value.is_floating_point()}
    if any(name not in weights or weights[name].shape != value.shape for name, value in wanted.items()):
        raise InputError(f"{source} does not hold the weights of a ResNet-18, such as {HUB_MODEL}")
    resnet.load_state_dict(weights, strict=False)
