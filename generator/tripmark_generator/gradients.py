"""One way to get gradients of any detector that has them: through its graph, or through torchvision."""

import copy
from dataclasses import dataclass
from itertools import pairwise
from typing import Protocol, TypeVar

import onnx
import torch

from tripmark.bundle.manifest import SignedModel
from tripmark.detection.boxes import to_centered
from tripmark.detection.candidates import Candidates
from tripmark.errors import InputError
from tripmark.runners import Array
from tripmark_export.pytorch import call_builder
from tripmark_export.specs import function_spec
from tripmark_generator.dense import Dense, Draw, densify
from tripmark_generator.differentiable import Differentiable
from tripmark_generator.source import Source

_ALL_DETECTIONS = 100_000


class Copy(Protocol):
    """Maps a frame tensor (height × width × channels, levels 0 to 255) to candidates with gradients."""

    network: torch.nn.Module
    model: SignedModel
    device: torch.device

    def __call__(self, frame: torch.Tensor) -> Candidates: ...


_Copy = TypeVar("_Copy", bound=Copy)


class TwoStage:
    """A torchvision R-CNN that keeps every class of every proposal. A row has a score for one class only."""

    def __init__(self, network: torch.nn.Module, model: SignedModel, device: torch.device) -> None:
        self.network, self.model, self.device = network.eval().to(device), model, device
        _fold_batch_norms(network)
        network.requires_grad_(False)
        vars(network.roi_heads).update(score_thresh=-1.0, nms_thresh=1.0, detections_per_img=_ALL_DETECTIONS)
        self.class_count: int = network.get_submodule("roi_heads.box_predictor.cls_score").out_features  # type: ignore[assignment]

    def __call__(self, frame: torch.Tensor) -> Candidates:
        (found,) = self.network(self.model.input.prepare(frame, self._convert)[0])
        own = torch.nn.functional.one_hot(found["labels"], self.class_count)
        return Candidates(to_centered(found["boxes"]), own * found["scores"][:, None])

    def _convert(self, values: object, _: str) -> torch.Tensor:
        return torch.as_tensor(values, dtype=torch.float32, device=self.device)


def _fold_batch_norms(network: torch.nn.Module) -> None:
    """As the export does, so that the weights here are the graph's."""
    for parent in list(network.modules()):
        for (name, layer), (next_name, norm) in pairwise(list(parent.named_children())):
            if isinstance(layer, torch.nn.Conv2d) and isinstance(norm, torch.nn.BatchNorm2d):
                setattr(parent, name, torch.nn.utils.fuse_conv_bn_eval(layer, norm))
                setattr(parent, next_name, torch.nn.Identity())


@dataclass(frozen=True)
class Copied:
    """A model's `copy`, and the `graph` whose weights it holds. A two-stage model has no `dense` form."""

    copy: Copy
    graph: onnx.ModelProto
    class_count: int
    dense: Dense | None


def copy_of(source: Source, draw: Draw, device: torch.device) -> Copied:
    """Raises `InputError` if the model gives no gradients."""
    if dense := densify(source, draw):
        converted = Differentiable(dense.graph, dense.model, device)
        converted.require_agreement(dense.reference, draw(dense.model.input))
        return Copied(converted, dense.graph, dense.class_count, dense)
    function = function_spec(source.spec)
    if function is None or not hasattr(network := call_builder(*function), "roi_heads"):
        raise InputError(
            f"model {source.model.name} gives no gradients; name a torchvision R-CNN as module:function"
        )
    own = TwoStage(network, source.model, device)
    return Copied(own, source.graph, own.class_count, None)


def duplicate(original: _Copy) -> _Copy:
    """The same with weights of its own."""
    twin = copy.copy(original)
    twin.network = copy.deepcopy(original.network)
    return twin


def as_tensor(pixels: Array, copy: Copy) -> torch.Tensor:
    """Levels as a float tensor on the device of `copy`."""
    return torch.tensor(pixels, dtype=torch.float32, device=copy.device)
