"""What an export is asked to do. Options that contradict each other are refused before any work."""

from dataclasses import dataclass
from pathlib import Path

from tripmark import limits
from tripmark.errors import InputError
from tripmark.files import PathLike
from tripmark.keys import state_folder
from tripmark.locations import is_engine
from tripmark.terms import PRECISIONS, Precision


@dataclass(frozen=True)
class Request:
    """The arguments of `export`.

    Attributes:
        model: An ONNX file, an Ultralytics `.pt`, or `module:function`.
        out: Its name ends in `.onnx`, or for TensorRT in `.engine`, `.plan` or `.trt`.
        precision: By default the model's own.
        images: For `int8`, the folder to calibrate on.
        bundle: With `pub`, checks the source and the result, and records the export in `state_dir`.
        size: Height and width, for a model that leaves them open. By default the bundle's.
        batch: The largest batch of an engine whose model leaves it open. By default 1.
        timing_cache: For an engine. By default a file in `state_dir`.
        state_dir: By default the user's own.
        force: Replace a file at `out`.
    """

    model: PathLike
    out: PathLike
    precision: Precision | None = None
    images: PathLike | None = None
    bundle: PathLike | None = None
    pub: PathLike | None = None
    size: tuple[int, int] | None = None
    batch: int | None = None
    timing_cache: PathLike | None = None
    state_dir: PathLike | None = None
    force: bool = False

    def __post_init__(self) -> None:
        if is_engine(self.model):
            raise InputError(f"{self.model} is an engine, which cannot be converted; export its ONNX model")
        if not self.engine and Path(self.out).suffix.lower() != ".onnx":
            raise InputError(
                f"the name {self.out} must end in .onnx, or for TensorRT in .engine, .plan or .trt"
            )
        if self.precision not in (None, *PRECISIONS):
            raise InputError(f"precision must be one of {', '.join(PRECISIONS)}, not {self.precision!r}")
        if self.images is not None and self.precision != "int8":
            raise InputError("--images is for calibration, and goes with --precision int8")
        if (self.bundle is None) != (self.pub is None):
            raise InputError("--bundle and --pub go together")
        if not self.engine and (self.batch is not None or self.timing_cache is not None):
            raise InputError("--batch and --timing-cache are for engines, and --out names an ONNX file")
        if self.size is not None and not all(0 < side <= limits.FRAME_SIDE for side in self.size):
            raise InputError(f"the size must be from 1 to {limits.FRAME_SIDE} pixels a side")
        if self.batch is not None and not 0 < self.batch <= limits.ENGINE_BATCH:
            raise InputError(f"the batch must be from 1 to {limits.ENGINE_BATCH}, not {self.batch}")

    @property
    def engine(self) -> bool:
        """Whether the result is a TensorRT engine."""
        return is_engine(self.out)

    @property
    def cache(self) -> Path:
        """Where the timing cache is."""
        return Path(self.timing_cache or state_folder(self.state_dir) / "tensorrt-timing.cache")
