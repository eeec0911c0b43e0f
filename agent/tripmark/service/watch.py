"""One configured detector, whose files may come, go and change while the agent runs."""

from pathlib import Path

from tripmark.bundle.container import open_bundle
from tripmark.checking.checker import Checker
from tripmark.checking.report import SKIPPED, Check, Checks, Report, conclude
from tripmark.errors import InputError, describe
from tripmark.locations import scope_of
from tripmark.service.config import DetectorConfig


class Watch:
    """The bundle and the enrollment are opened once, so swapping them changes nothing until a restart."""

    def __init__(self, config: DetectorConfig, state_dir: Path) -> None:
        self.name = config.name
        self.schedule = config.schedule()
        self._config = config
        self._state_dir = state_dir
        self._checker: Checker | None = None

    def check(self) -> Report:
        """Never raises: operations must hear of a detector that cannot be checked."""
        config, unusable = self._config, "bundle-unusable"
        try:
            if self._checker is None:
                bundle = open_bundle(config.bundle, config.pub)
                unusable = "setup-unusable"
                self._checker = Checker(
                    bundle,
                    config.model,
                    precision=config.precision,
                    observe=config.observe,
                    threshold=config.threshold,
                    file=config.file,
                    behavior_only=config.behavior_only,
                    enrollment=config.enrollment,
                    state_dir=self._state_dir,
                    **vars(config.connection),
                )
            return self._checker.check()
        except Exception as error:
            cause = unusable if isinstance(error, InputError) else "internal-error"
            return conclude(Checks(Check("error", cause, describe(error)), SKIPPED), scope_of(config.model))
