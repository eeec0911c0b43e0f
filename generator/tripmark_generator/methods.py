"""The methods that a user can choose. Naming them needs no torch."""

from tripmark.errors import InputError
from tripmark.files import PathLike

METHODS = ("packed", "published")


def require_method(method: str, labels: PathLike | None, surrogate: PathLike | None) -> None:
    """Refuse an unknown method, and options that it would ignore."""
    if method not in METHODS:
        raise InputError(f"the method must be one of {', '.join(METHODS)}, not {method!r}")
    if method != "published" and (labels is not None or surrogate is not None):
        raise InputError("labels and a surrogate serve only --method published")
