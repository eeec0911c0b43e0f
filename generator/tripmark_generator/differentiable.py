"""A PyTorch copy of an ONNX detector, for the gradients that ONNX Runtime does not give."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnx
import torch
from onnx2pytorch import ConvertModel
from onnx2pytorch.operations import Swish

from tripmark.bundle.manifest import SignedModel
from tripmark.detection.candidates import Candidates
from tripmark.detection.layouts import LAYOUTS
from tripmark.errors import GenerationError, describe
from tripmark.runners import Array
from tripmark_export import graphs
from tripmark_generator.dense import DenseRuntime
from tripmark_generator.rewriting import rewrite

# Honest copies differ by a hundredth of these; a wrongly converted operator differs by far more.
_SCORE_AGREEMENT = 1e-3
_BOX_AGREEMENT = 0.25


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch TF32 off, whose rounding is a thousand times that of the FP32 that we measure."""
    settings = (torch.backends.cudnn.conv, torch.backends.cuda.matmul)  # type: ignore[attr-defined]
    before = [setting.fp32_precision for setting in settings]
    try:
        for setting in settings:
            setting.fp32_precision = "ieee"
        yield
    finally:
        for setting, value in zip(settings, before, strict=True):
            setting.fp32_precision = value


@contextmanager
def _quiet() -> Iterator[None]:
    # The converter warns that results "might differ". We measure whether they do.
    with warnings.catch_warnings(action="ignore"):
        yield


class Differentiable:
    """Maps a frame tensor (height × width × 3, levels 0 to 255) to candidates that carry gradients."""

    def __init__(
        self,
        graph: onnx.ModelProto,
        model: SignedModel,
        device: torch.device,
        dtype: torch.dtype = torch.float32,
    ) -> None:
        self.model, self.device, self.dtype = model, device, dtype
        self._batch = (graphs.inputs(graph.graph)[0].shape[0] or 1) if model.input.batched else 1
        try:
            with _quiet():
                self.network = ConvertModel(rewrite(graph, double=dtype == torch.float64))
        except Exception as error:
            raise GenerationError(f"the model cannot be copied to PyTorch: {describe(error)}") from error
        for name, layer in self.network.named_children():
            if isinstance(layer, Swish) and layer.alpha == 1:
                setattr(self.network, name, torch.nn.SiLU())
            elif isinstance(layer, torch.nn.Conv2d):
                layer.to(memory_format=torch.channels_last)
                if layer.kernel_size == (1, 1) and device.type == "cpu":
                    # This changes no value. On one thread, only a dilated 1 × 1 kernel gets the fast code.
                    layer.dilation = (2, 2)
        self.network.eval().requires_grad_(False).to(device, dtype)

    def outputs(self, frame: torch.Tensor) -> list[torch.Tensor]:
        """The model's raw outputs."""
        with _quiet(), self.device:  # Operators that make tensors of their own must make them there too.
            tensors = self.model.input.prepare(frame, self._convert)
            if self._batch > 1:
                tensors = [tensor.expand(self._batch, *tensor.shape[1:]) for tensor in tensors]
            outputs = self.network(*tensors)
        return [output[:1] for output in (outputs if isinstance(outputs, list) else [outputs])]

    def _convert(self, values: object, dtype: str) -> torch.Tensor:
        return torch.as_tensor(
            values, dtype=torch.int64 if dtype == "int64" else self.dtype, device=self.device
        )

    def __call__(self, frame: torch.Tensor) -> Candidates:
        return self._decode(self.outputs(frame))

    def tensor(self, frame: Array) -> torch.Tensor:
        """An 8-bit frame as a float tensor on this copy's device."""
        return torch.tensor(frame, dtype=torch.float32, device=self.device)

    def observe(self, frame: Array) -> Candidates:
        """Answer an 8-bit frame in numpy arrays, as any other target does."""
        with torch.no_grad():
            outputs = [output.double().cpu().numpy() for output in self.outputs(self.tensor(frame))]
        return self._decode(outputs)

    def _decode(self, outputs: list[Any]) -> Candidates:
        candidates = LAYOUTS[self.model.layout].decode(outputs, self.model.input)
        assert isinstance(candidates, Candidates)
        return candidates

    def require_agreement(self, reference: DenseRuntime, frame: Array) -> None:
        """Refuse to go on unless this copy answers `frame` as `reference` does."""
        try:
            ours = self.observe(frame)
        except Exception as error:
            raise GenerationError(f"the PyTorch copy of the model does not run: {describe(error)}") from error
        theirs = reference.observe(frame)
        if not (
            ours.scores.shape == theirs.scores.shape
            and np.allclose(ours.scores, theirs.scores, rtol=0, atol=_SCORE_AGREEMENT)
            and np.allclose(ours.centered, theirs.centered, rtol=0, atol=_BOX_AGREEMENT)
        ):
            raise GenerationError("the PyTorch copy of the model does not answer as ONNX Runtime does")
