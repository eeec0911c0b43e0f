"""A detector's `releases` folder: numbered installs, and a link to the current one. It needs no numpy."""

from dataclasses import dataclass
from pathlib import Path

import msgspec

from tripmark import limits
from tripmark.errors import InputError
from tripmark.files import read_file
from tripmark.messaging.documents import Number
from tripmark.releases.description import BUNDLE, MODEL
from tripmark.terms import Precision

CURRENT = "current"
RECORD = "install.json"
ENGINE = "model.engine"
SECRETS = "secret"


class Build(msgspec.Struct, frozen=True):
    """How the signed model becomes the file that flies. The fields are `export`'s options."""

    engine: bool = False
    precision: Precision | None = None
    batch: int | None = None
    images: str | None = None


class Replaced(msgspec.Struct, frozen=True):
    """An earlier install, and the moment when it stopped being the current one."""

    number: int
    boot: str
    uptime: float


class Record(msgspec.Struct, frozen=True):
    """What `install.json` holds.

    Attributes:
        id: Random, so that it names one install even if the folder is begun anew.
        version: None for a bundle and a model that came without a release.
        replaced: The installs that a running copy may still hold, oldest first.
    """

    id: str
    version: Number | None
    bundle: str
    build: Build
    replaced: tuple[Replaced, ...] = ()


@dataclass(frozen=True)
class Install:
    """One numbered folder. Nothing in it changes once it is current, but for enrollments."""

    folder: Path
    record: Record

    @classmethod
    def read(cls, folder: Path) -> "Install":
        content = read_file(folder / RECORD, "installed release", limits.RELEASE_BYTES)
        try:
            return cls(folder, msgspec.json.decode(content, type=Record))
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise InputError(f"{folder / RECORD} is damaged") from error

    @property
    def name(self) -> str:
        """As a message names it."""
        version = self.record.version
        return f"release {version}" if version else f"bundle {self.record.bundle}"

    @property
    def model(self) -> Path:
        return self.folder / (ENGINE if self.record.build.engine else MODEL)

    @property
    def current_model(self) -> Path:
        """The path from which an application loads the model, whichever release is current."""
        return self.folder.parent / CURRENT / self.model.name

    @property
    def bundle(self) -> Path:
        return self.folder / SECRETS / BUNDLE

    @property
    def file_enrollment(self) -> Path:
        """Of the model file. It also vouches for the digest of the file that a running copy loads."""
        return self.folder / SECRETS / "file.enrollment"

    def running_enrollment(self, detector: str) -> Path:
        """Of a server or an application. It is absent until that has been enrolled."""
        return self.folder / SECRETS / f"running-{detector}.enrollment"

    def earlier(self, replaced: Replaced) -> "Install":
        return Install.read(self.folder.parent / str(replaced.number))


def current(releases: Path) -> Install:
    """The current install. Its paths go around the link, so a later swap does not move them."""
    try:
        name = (releases / CURRENT).readlink().name
    except OSError as error:
        raise InputError(
            f"no release is installed in {releases} ({error.strerror}); run `tripmark update`"
        ) from error
    if not name.isdecimal():
        raise InputError(f"{releases / CURRENT} does not point to an installed release")
    return Install.read(releases / name)
