"""Unix sockets, and the users at their ends."""

import os
import socket
import struct
import sys
from pathlib import Path

from tripmark.errors import InputError
from tripmark.files import PathLike

ROOT = 0
_PATH_BYTES = 107
_CREDENTIALS = struct.Struct("iII")  # Process, user, group.


def socket_path(path: PathLike) -> Path:
    """`path` made absolute, if a socket can have it."""
    if sys.platform != "linux":
        raise InputError("applications are checked through a socket on Linux only")
    if not os.fspath(path) or "\0" in os.fspath(path):
        raise InputError("the socket needs a path, as in unix:/run/ships/tripmark.sock")
    absolute = Path(path).absolute()
    if len(bytes(absolute)) > _PATH_BYTES:
        raise InputError(f"the socket's path {absolute} is longer than Linux's {_PATH_BYTES} bytes")
    return absolute


def user_id(user: str) -> int:
    """The number of a user who is given by name or by number."""
    import pwd  # Windows has none, and imports this module.

    try:
        return int(user) if user.isdecimal() else pwd.getpwnam(user).pw_uid
    except (KeyError, ValueError):
        raise InputError(f"there is no user {user!r} on this machine") from None


def user_name(number: int) -> str:
    import pwd

    try:
        return pwd.getpwuid(number).pw_name
    except KeyError:
        return str(number)


def peer_user(connection: socket.socket) -> int:
    """The user at the other end, on the kernel's word."""
    credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, _CREDENTIALS.size)
    return int(_CREDENTIALS.unpack(credentials)[1])
