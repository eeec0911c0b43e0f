"""An enrollment: one deployed detector's own answers, signed with the device key."""

from datetime import datetime

import msgspec

from tripmark import limits
from tripmark.bundle.container import Bundle
from tripmark.bundle.expected import Expected
from tripmark.bundle.manifest import Record
from tripmark.checking.comparison import Reading
from tripmark.checking.report import Enrolled
from tripmark.errors import InputError, SignatureError
from tripmark.files import PathLike, read_file, write_secret
from tripmark.keys import device_key, state_folder
from tripmark.signing import open_signed, sign
from tripmark.terms import Level, Precision, Scope

FORMAT = 1
MAGIC = b'{"enrollment":'


class EnrolledFrame(Record, frozen=True):
    """The answers to one frame. `sha256` holds the whole answer, if that was the same in every run."""

    expected: Expected
    sha256: str | None


class Enrollment(Record, frozen=True):
    """What was enrolled, how it was asked, and what it answered. `docs/enrollment.md` has each field."""

    format: int = msgspec.field(name="enrollment")
    id: str
    created: datetime
    bundle: str
    scope: Scope
    sha256: str | None
    trusted_file: bool
    runtime: str | None
    precision: Precision
    observe: Level
    threshold: float | None
    reading: Reading
    batches: tuple[int, ...]
    runs: int
    frames: tuple[EnrolledFrame, ...]

    @property
    def summary(self) -> Enrolled:
        """What a report may say of it."""
        return Enrolled(self.id, self.created, all(frame.sha256 for frame in self.frames), self.trusted_file)


def write_enrollment(path: PathLike, enrollment: Enrollment, state_dir: PathLike | None) -> None:
    """Sign `enrollment` with the key of a state folder, and write it as a secret."""
    write_secret(path, sign("enrollment", msgspec.json.encode(enrollment), device_key(state_dir)))


def open_enrollment(path: PathLike, bundle: Bundle, state_dir: PathLike | None) -> Enrollment:
    """Read an enrollment that was made for `bundle`, and signed with the key of this state folder."""
    signed = read_file(path, "enrollment", limits.ENROLLMENT_BYTES)
    if not signed.startswith(MAGIC):
        raise InputError(f"{path} is not an enrollment; make one with `tripmark enroll`")
    try:
        document = open_signed("enrollment", signed, device_key(state_dir, create=False).public_key())
        enrollment = msgspec.json.decode(document, type=Enrollment)
    except InputError as error:
        raise SignatureError(
            f"enrollment {path} was altered, or was not made with the state folder "
            f"{state_folder(state_dir)}: {error}"
        ) from error
    except msgspec.DecodeError as error:
        raise InputError(f"enrollment {path} is from another release of Tripmark; enroll again") from error
    if enrollment.format != FORMAT:
        raise InputError(f"enrollment {path} has format {enrollment.format}; enroll again")
    if enrollment.bundle != bundle.id:
        raise InputError(
            f"enrollment {path} is for bundle {enrollment.bundle}, not {bundle.id}; enroll again"
        )
    return enrollment
