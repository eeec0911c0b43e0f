"""What the operator tells a device, signed with the operator's key, and the device's response."""

import time
from typing import Annotated

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tripmark import limits
from tripmark.messaging.documents import Id, Name, Number
from tripmark.signing import sign

Seed = Annotated[bytes, msgspec.Meta(min_length=16, max_length=16)]


class Challenge(msgspec.Struct, frozen=True, tag="challenge"):
    """Answer the frame of this seed. The deadline is in `seconds`, as a device may have no clock."""

    detector: Name
    bundle: Id
    seed: Seed
    seconds: Annotated[float, msgspec.Meta(gt=0, le=limits.TIMEOUT_SECONDS)]


class Acknowledge(msgspec.Struct, frozen=True, tag="acknowledge"):
    """Take a detector's failures off the record, unless there is a later one than this."""

    detector: Name | None
    series: Id
    sequence: Number


class Resend(msgspec.Struct, frozen=True, tag="resend"):
    """Send these reports again. Each range holds both of its ends."""

    series: Id
    ranges: Annotated[tuple[tuple[Number, Number], ...], msgspec.Meta(max_length=limits.RESEND_RANGES)]


Task = Challenge | Acknowledge | Resend


class Order(msgspec.Struct, frozen=True):
    """`number` is the operator's clock in microseconds. A device obeys each number once."""

    device: Name
    number: Number
    tasks: tuple[Task, ...]


class Response(msgspec.Struct, frozen=True, omit_defaults=True):
    """To the challenge with this seed: the sealed detections, or why there are none."""

    device: Name
    seed: Seed
    sealed: bytes | None = None
    refusal: str | None = None


def sign_order(device: str, tasks: tuple[Task, ...], key: Ed25519PrivateKey) -> bytes:
    return sign("order", msgspec.json.encode(Order(device, time.time_ns() // 1000, tasks)), key)
