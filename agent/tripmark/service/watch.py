"""One configured detector as the worker sees it. Its files may come, go and change while the agent runs."""

from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from tripmark.bundle.container import Bundle, open_bundle
from tripmark.checking.checker import Checker
from tripmark.checking.enrollment import open_enrollment
from tripmark.checking.report import Check, Report, unchecked
from tripmark.errors import InputError, describe
from tripmark.releases import installed
from tripmark.releases.installed import Install
from tripmark.releases.pending import Sightings, behind
from tripmark.service.config import DetectorConfig
from tripmark.service.outcome import Outcome, Stamps, stamp

# How causes end when a running copy gave no answer, which it would not give to other frames either.
_SILENT = ("-unreachable", "-timeout", "-busy", "-untrusted")


class Watch:
    """Keeps the bundle open and the model loaded for as long as their files stay the same."""

    def __init__(self, config: DetectorConfig, state_dir: Path) -> None:
        self._config, self._state_dir = config, state_dir
        self._sightings = Sightings(state_dir, config.name)
        self._checker: Checker | None = None
        self._setup: Stamps = {}

    def check(self, unasked: Check | None = None) -> Outcome:
        """Never raises: operations must hear of a detector that cannot be checked. See `Checker.check`."""
        checker, install = self._prepare()
        version = install.record.version if install else None
        if isinstance(checker, Report):
            return Outcome(checker, self._setup, version)
        stamps = self._setup | stamp(checker.files)
        report = checker.check(unasked=unasked)
        if install and self._config.scope != "file" and not unasked:
            report, answering = self._allow_for_update(report, checker, install)
            version = answering.record.version
            if answering is install and report.checks.behavior.status == "pass":
                self._sightings.note(install)
        return Outcome(report, stamps, version, install.record.id if install else None)

    def answer(self, bundle: str, seed: bytes) -> bytes | Check:
        """The sealed answer to a challenge of the bundle with this id, or why there is none."""
        checker, _ = self._prepare()
        if isinstance(checker, Report):
            return checker.checks.behavior
        if checker.bundle.id != bundle:
            return Check(
                "error", "other-bundle", f"the device has the bundle {checker.bundle.id}, not {bundle}"
            )
        return checker.answer(seed)

    def _prepare(self) -> tuple[Checker | Report, Install | None]:
        config, install = self._config, None
        # Stamps come before reading, so that a change during the check brings another.
        setup = stamp([config.bundle, config.pub, config.enrollment])
        if config.releases:
            setup |= stamp([config.releases / installed.CURRENT / installed.RECORD])
            try:
                install = installed.current(config.releases)
            except InputError as error:
                self.close()
                self._setup = setup
                return unchecked("release-unusable", describe(error), config.scope), None
            setup |= stamp([install.bundle, install.file_enrollment, install.running_enrollment(config.name)])
        if setup != self._setup:
            self.close()
        self._setup = setup
        checker = self._checker or self._open(install)
        self._checker = checker if isinstance(checker, Checker) else None
        return checker, install

    def close(self) -> None:
        """Give back the memory of the bundle and the model."""
        if self._checker:
            self._checker.close()
        self._checker = None

    def _allow_for_update(self, report: Report, checker: Checker, install: Install) -> tuple[Report, Install]:
        """The verdict on a running copy that may not have restarted yet, and the install that it rests on."""
        file = report.checks.file
        if report or report.cause.endswith(_SILENT) or file.status in ("fail", "error"):
            return report, install
        predecessors = self._sightings.predecessors(install, self._config.update_limit)
        queries = report.queries
        for old in predecessors:
            with suppress(InputError):  # A release that cannot be opened excuses nothing.
                bundle = open_bundle(old.install.bundle, self._config.pub)
                with closing(self._checker_of(bundle, old.install, behavior_only=True)) as former:
                    answer = former.check()
                queries += answer.queries
                if answer:
                    return behind(replace(answer, queries=queries), old, install, file), old.install
        if any(old.in_time for old in predecessors):
            report = checker.check()  # It may have restarted between the two sets of frames.
            queries += report.queries
        return replace(report, queries=queries), install

    def _open(self, install: Install | None) -> Checker | Report:
        config, unusable = self._config, "bundle-unusable"
        path = install.bundle if install else config.bundle
        assert path
        try:
            bundle = open_bundle(path, config.pub)
            unusable = "setup-unusable"
            return self._checker_of(bundle, install, behavior_only=config.behavior_only)
        except InputError as error:
            return unchecked(unusable, describe(error), config.scope)

    def _checker_of(self, bundle: Bundle, install: Install | None, *, behavior_only: bool) -> Checker:
        config = self._config
        files: dict[str, Any] = {"model": config.model, "file": config.file, "enrollment": config.enrollment}
        if install and config.scope == "file":
            files |= {"model": install.model, "enrollment": install.file_enrollment}
        elif install:
            running = install.running_enrollment(config.name)
            files |= {
                "file": install.model,
                "enrollment": running if running.exists() else None,
                "built": open_enrollment(install.file_enrollment, bundle, self._state_dir),
            }
        return Checker(
            bundle,
            precision=config.precision,
            observe=config.observe,
            threshold=config.threshold,
            behavior_only=behavior_only,
            state_dir=self._state_dir,
            **files,
            **vars(config.connection),
        )
