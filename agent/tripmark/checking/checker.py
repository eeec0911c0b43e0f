"""Both checks of one detector, run once or again and again."""

import os
from numbers import Real

from tripmark.bundle.container import Bundle, open_bundle
from tripmark.checking.behavior import Behavior, check_behavior, check_from_error
from tripmark.checking.report import PASSED, SKIPPED, Check, Checks, Report, conclude
from tripmark.checking.targets import CallableTarget, Detect, ModelFile, RunnerTarget, Target
from tripmark.errors import InputError, describe
from tripmark.files import PathLike
from tripmark.runners.onnx import OnnxRunner
from tripmark.terms import LEVELS, PRECISIONS, Level, Precision, Scope


class Checker:
    """Holds a detector to a bundle. An ONNX file stays loaded for as long as its digest stays the same.

    Args:
        bundle: From `open_bundle`.
        model: The path of an ONNX file, or a function from a frame (height × width × 3, RGB, uint8) to
            `Detections` or to the model's raw outputs.
        precision: That of the deployed detector. By default `fp32` for a file and `fp16` for a function.
        observe: The level at which answers are judged. By default the most that the detector offers.
        threshold: The score at which the detector filters. By default the bundle's.
        file: For a function, the model file whose digest is checked too.
        behavior_only: Skip the file check.
    """

    def __init__(
        self,
        bundle: Bundle,
        model: PathLike | Detect,
        *,
        precision: Precision | None = None,
        observe: Level | None = None,
        threshold: float | None = None,
        file: PathLike | None = None,
        behavior_only: bool = False,
    ) -> None:
        _require_choice("precision", precision, PRECISIONS)
        _require_choice("observe", observe, LEVELS)
        if threshold is not None and not (isinstance(threshold, Real) and 0 <= float(threshold) <= 1):
            raise InputError(f"the threshold must be a number from 0 to 1, not {threshold!r}")
        if not (callable(model) or isinstance(model, str | os.PathLike)):
            raise InputError(f"the model must be a path or a function, not {type(model).__name__}")
        self._bundle = bundle
        self._observe = observe
        self._threshold = threshold
        self._behavior_only = behavior_only
        self._target: Target | None = None
        self._loaded_digest: str | None = None
        self._scope: Scope
        if callable(model):
            self._scope, self._path = "application", None if behavior_only else file
            self._target = CallableTarget(model, bundle.manifest.model)
        elif file is None:
            self._scope, self._path = "file", model
        else:
            raise InputError("`file` goes with a function; a model given by its path is hashed itself")
        self._precision: Precision = precision or ("fp32" if self._scope == "file" else "fp16")

    def check(self) -> Report:
        """Hash the file afresh, send the frames, and report. Trouble with the detector never raises."""
        file, file_check = self._check_file()
        if self._scope == "file" and file is None:
            behavior = Behavior(file_check)
        else:
            behavior = self._check_behavior(file)
        return conclude(
            Checks(behavior.check, SKIPPED if self._behavior_only else file_check),
            self._scope,
            queries=behavior.queries,
            bundle=self._bundle.id,
            precision=self._precision,
            observed=behavior.observed,
        )

    def _check_file(self) -> tuple[ModelFile | None, Check]:
        if self._path is None:
            return None, SKIPPED
        try:
            file = ModelFile.read(self._path)
        except InputError as error:
            return None, Check("error", "model-unreadable", describe(error))
        signed = self._bundle.manifest.model.sha256
        if file.sha256 == signed:
            return file, PASSED
        reason = f"the file is not the signed one (SHA-256 {file.sha256[:12]}, signed {signed[:12]})"
        return file, Check("fail", "file-changed", reason)

    def _check_behavior(self, file: ModelFile | None) -> Behavior:
        if self._scope == "file" and file is not None and file.sha256 != self._loaded_digest:
            self._target = self._loaded_digest = None
            try:
                self._target = RunnerTarget(OnnxRunner(file.content), self._bundle.manifest.model)
            except Exception as error:
                return Behavior(check_from_error(error))
            self._loaded_digest = file.sha256
        assert self._target is not None
        return check_behavior(self._bundle, self._target, self._precision, self._observe, self._threshold)


def verify(
    bundle: PathLike,
    model: PathLike | Detect,
    *,
    pub: PathLike,
    precision: Precision | None = None,
    observe: Level | None = None,
    threshold: float | None = None,
    file: PathLike | None = None,
    behavior_only: bool = False,
) -> Report:
    """Check once that `model` is the detector that `bundle` was made from. `Checker` explains the options.

    Raises:
        InputError: An option is wrong, or the bundle is damaged or not signed by the key in `pub`.
    """
    return Checker(
        open_bundle(bundle, pub),
        model,
        precision=precision,
        observe=observe,
        threshold=threshold,
        file=file,
        behavior_only=behavior_only,
    ).check()


def _require_choice(name: str, value: str | None, choices: tuple[str, ...]) -> None:
    if value is not None and value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}")
