"""Enrolling: check a deployed detector again and again, and record what it answers."""

import secrets
from collections.abc import Iterator, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from tripmark import limits
from tripmark.bundle.container import Bundle, open_bundle
from tripmark.checking.behavior import Behavior, check_behavior
from tripmark.checking.checker import require_options
from tripmark.checking.deployment import Deployment
from tripmark.checking.enrollment import FORMAT, MAGIC, Enrollment, write_enrollment
from tripmark.checking.fresh import Job, check_afresh
from tripmark.checking.holding import hold
from tripmark.checking.provenance import exported_precision
from tripmark.checking.report import PASSED, SKIPPED, Check, Checks, Report, conclude
from tripmark.checking.spread import tighten
from tripmark.checking.targets import Detect
from tripmark.errors import InputError
from tripmark.files import PathLike, read_file
from tripmark.keys import device_key, state_folder
from tripmark.locations import Connection
from tripmark.runners.model_file import ModelFile
from tripmark.terms import PRECISIONS, Level, Precision

ROUNDS = 3
_RUNS_A_ROUND = 4


def enroll(
    bundle: PathLike,
    model: PathLike | Detect,
    *,
    pub: PathLike,
    out: PathLike,
    precision: Precision | None = None,
    observe: Level | None = None,
    threshold: float | None = None,
    file: PathLike | None = None,
    trust_file: bool = False,
    batches: Sequence[int] = (1,),
    rounds: int = ROUNDS,
    state_dir: PathLike | None = None,
    **connection: Any,
) -> Report:
    """Check `model` against `bundle`, and only if it passes, write its enrollment to `out`.

    `Checker` explains the options that are not listed here.

    Args:
        precision: By default as for `Checker`, or the one that the file was exported at if that is coarser.
        trust_file: Accept a file that `export` did not make from the signed model. Reports then say so.
        batches: The batch sizes that are deployed. Checks use the first.
        rounds: Each is four checks at each batch size; of a model file, in a new process.

    Raises:
        InputError: An option is wrong, a file cannot be used, or the model file's origin is unknown.
    """
    require_options(precision, observe, threshold)
    opened = open_bundle(bundle, pub)
    signed = opened.manifest.model
    deployment = Deployment(signed, model, file, Connection(**connection))
    _require_plan(deployment, batches, rounds, trust_file)
    _require_replaceable(Path(out))
    content = ModelFile.read(deployment.path, signed.data_files) if deployment.path else None
    exported = exported_precision(state_dir, content.sha256, signed.sha256) if content else PRECISIONS[0]
    if exported is None and not trust_file:
        raise InputError(
            f"{deployment.path} is not the signed model, and {state_folder(state_dir)} has no record of "
            "exporting it; make it with `tripmark export --bundle`, or vouch for it with --trust-file"
        )
    device_key(state_dir)  # A state folder that cannot be used must show before the long part.
    precision = precision or max(deployment.usual_precision, exported or PRECISIONS[0], key=PRECISIONS.index)

    runs: list[Behavior] = []
    plan = tuple(batches) * _RUNS_A_ROUND
    for run in _runs(opened, deployment, content, plan, rounds, (precision, observe, threshold)):
        runs.append(run)
        if run.check.status != "pass":
            break
    check, enrollment = runs[-1].check, None
    if check.status == "pass":
        views = [run.seen for run in runs if run.seen]
        enrollment = Enrollment(
            format=FORMAT,
            id=secrets.token_hex(8),
            created=datetime.now(timezone.utc).replace(microsecond=0),
            bundle=opened.id,
            scope=deployment.scope,
            sha256=content.sha256 if content else None,
            trusted_file=exported is None,
            runtime=runs[0].runtime,
            precision=precision,
            observe="detections" if views[0].reading.score_step else views[0].level,
            threshold=threshold,
            reading=views[0].reading,
            batches=tuple(batches),
            runs=len(runs),
            frames=tighten(opened.frames_for(precision), views, signed.input),
        )
        if any(hold(enrollment, run, signed, same_file=True) != PASSED for run in runs):
            reason = "the detector changed while it was being enrolled; try again"
            check, enrollment = Check("error", "unsteady", reason), None
    report = conclude(
        Checks(check, PASSED if content and exported else SKIPPED),
        deployment.scope,
        queries=sum(run.queries for run in runs),
        bundle=opened.id,
        precision=precision,
        observed=runs[-1].observed,
        enrolled=enrollment.summary if enrollment else None,
    )
    if enrollment:
        write_enrollment(out, enrollment, state_dir)
    return report


def _runs(
    bundle: Bundle,
    deployment: Deployment,
    content: ModelFile | None,
    batches: tuple[int, ...],
    rounds: int,
    options: tuple[Precision, Level | None, float | None],
) -> Iterator[Behavior]:
    for _ in range(rounds):
        if content and deployment.scope == "file":
            yield from check_afresh(Job(bundle, content, deployment.loads_engine, batches, *options))
        else:
            yield from (check_behavior(bundle, deployment.reach(batch), *options) for batch in batches)


def _require_plan(deployment: Deployment, batches: Sequence[int], rounds: int, trust_file: bool) -> None:
    if not 1 <= rounds <= limits.ENROLL_ROUNDS:
        raise InputError(f"rounds must be from 1 to {limits.ENROLL_ROUNDS}, not {rounds}")
    if not batches or not all(1 <= batch <= limits.ENROLL_BATCH for batch in batches):
        raise InputError(f"batch sizes must be from 1 to {limits.ENROLL_BATCH}")
    if deployment.scope == "application" and set(batches) != {1}:
        raise InputError("an application chooses its own batch size; leave that option out")
    if trust_file and deployment.path is None:
        raise InputError("there is no file to trust; name the model file with --file")


def _require_replaceable(out: Path) -> None:
    if out.exists() and not read_file(out, "output", limits.ENROLLMENT_BYTES).startswith(MAGIC):
        raise InputError(f"{out} exists and is not an enrollment, so it is not replaced")
