"""One configured detector, whose files may come, go and change while the agent runs."""

from tripmark.bundle.container import open_bundle
from tripmark.checking.checker import Checker
from tripmark.checking.report import SKIPPED, Check, Checks, Report, conclude
from tripmark.errors import InputError, describe
from tripmark.service.config import DetectorConfig


class Watch:
    """The bundle is opened once, so that swapping it on disk changes nothing until a restart."""

    def __init__(self, config: DetectorConfig) -> None:
        self.name = config.name
        self.schedule = config.schedule()
        self._config = config
        self._checker: Checker | None = None

    def check(self) -> Report:
        """Never raises: operations must hear of a detector that cannot be checked."""
        try:
            self._checker = self._checker or self._open()
            return self._checker.check()
        except Exception as error:
            cause = "bundle-unusable" if isinstance(error, InputError) else "internal-error"
            return conclude(Checks(Check("error", cause, describe(error)), SKIPPED), "file")

    def _open(self) -> Checker:
        config = self._config
        return Checker(
            open_bundle(config.bundle, config.pub),
            config.model,
            precision=config.precision,
            observe=config.observe,
            behavior_only=config.behavior_only,
        )
