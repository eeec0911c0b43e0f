"""One configured detector as the worker sees it. Its files may come, go and change while the agent runs."""

from pathlib import Path

from tripmark.bundle.container import open_bundle
from tripmark.checking.checker import Checker
from tripmark.checking.report import Report, unchecked
from tripmark.errors import InputError, describe
from tripmark.service.config import DetectorConfig
from tripmark.service.outcome import Outcome, Stamps, stamp


class Watch:
    """Keeps the bundle open and the model loaded for as long as their files stay the same."""

    def __init__(self, config: DetectorConfig, state_dir: Path) -> None:
        assert config.bundle and config.model
        self._config, self._bundle, self._model = config, config.bundle, config.model
        self._state_dir = state_dir
        self._checker: Checker | None = None
        self._setup: Stamps = {}

    def check(self) -> Outcome:
        """Never raises: operations must hear of a detector that cannot be checked."""
        config = self._config
        setup = stamp([config.bundle, config.pub, config.enrollment])
        if setup != self._setup:
            self.close()
        self._setup = setup
        checker = self._checker or self._open()
        if isinstance(checker, Report):
            return Outcome(checker, setup)
        self._checker = checker
        stamps = setup | stamp(checker.files)  # First, so that a change during the check brings another.
        return Outcome(checker.check(), stamps)

    def close(self) -> None:
        """Give back the memory of the bundle and the model."""
        if self._checker:
            self._checker.close()
        self._checker = None

    def _open(self) -> Checker | Report:
        config, unusable = self._config, "bundle-unusable"
        try:
            bundle = open_bundle(self._bundle, config.pub)
            unusable = "setup-unusable"
            return Checker(
                bundle,
                self._model,
                precision=config.precision,
                observe=config.observe,
                threshold=config.threshold,
                file=config.file,
                behavior_only=config.behavior_only,
                enrollment=config.enrollment,
                state_dir=self._state_dir,
                **vars(config.connection),
            )
        except InputError as error:
            return unchecked(unusable, describe(error), config.scope)
