"""Checks a model file in a process of its own, which loads it anew and may crash without harm."""

import pickle
import subprocess
import sys
from dataclasses import dataclass

from tripmark import children, limits
from tripmark.bundle.container import Bundle
from tripmark.checking.behavior import Behavior, check_behavior, check_from_error
from tripmark.checking.deployment import load
from tripmark.checking.report import Check
from tripmark.checking.targets import RunnerTarget
from tripmark.errors import one_line
from tripmark.runners.model_file import ModelFile
from tripmark.terms import Level, Precision


@dataclass(frozen=True)
class Job:
    """One check of `file` for each entry of `batches`. The bytes travel, so what runs is what was hashed."""

    bundle: Bundle
    file: ModelFile
    engine: bool
    batches: tuple[int, ...]
    precision: Precision
    observe: Level | None
    threshold: float | None


def check_afresh(job: Job) -> list[Behavior]:
    """Do `job` in a new process. If that dies or hangs, the one outcome is an `error`."""
    try:
        child = subprocess.run(
            children.command(__name__),
            input=pickle.dumps(job),
            capture_output=True,
            timeout=limits.ENROLL_ROUND_SECONDS,
        )
    except subprocess.TimeoutExpired:
        reason = f"the model was not loaded and run within {limits.ENROLL_ROUND_SECONDS} seconds"
        return [Behavior(Check("error", "query-failed", reason))]
    if child.returncode:
        last_words = one_line(child.stderr.decode(errors="replace").strip().rpartition("\n")[2])
        reason = f"the process that loaded the model crashed (code {child.returncode}) {last_words}"
        return [Behavior(Check("error", "model-unloadable", reason.strip()))]
    outcomes: list[Behavior] = pickle.loads(child.stdout)
    return outcomes


def serve() -> None:
    """The new process: a job from standard input, and its outcomes to standard output."""
    with children.take_stdout() as results:
        pickle.dump(_run(pickle.load(sys.stdin.buffer)), results)


def _run(job: Job) -> list[Behavior]:
    try:
        with load(job.file, job.bundle.manifest.model, engine=job.engine) as runner:
            targets = [RunnerTarget(runner, job.bundle.manifest.model, batch) for batch in job.batches]
            return [
                check_behavior(job.bundle, target, job.precision, job.observe, job.threshold)
                for target in targets
            ]
    except Exception as error:
        return [Behavior(check_from_error(error))]
