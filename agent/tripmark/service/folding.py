"""Keeps an outbox under its cap, by giving up the least telling messages first."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from tripmark import limits
from tripmark.messaging.documents import DeviceReport, Run, Summary
from tripmark.service.outbox import Kind, Message, Outbox
from tripmark.signing import sign

_FEWEST = 20  # Reports that are worth a summary.
_SPARED = 100  # The newest messages stay whole.
_STEPS = 8  # At one time. A cap that was lowered is reached over many reports, and not in one long pause.


def trim(outbox: Outbox, cap: int, key: Ed25519PrivateKey, kept: Collection[tuple[str, int]]) -> None:
    """Make room, within a transaction. The reports in `kept`, by series and number, stay whole."""

    def fold(kind: Kind) -> bool:
        oldest = outbox.oldest(kind, limits.SUMMARIZED, sparing=_SPARED)
        chosen = [m for m in oldest if (m.series, m.last) not in kept]
        if len(chosen) < _FEWEST:
            return False
        chosen = [message for message in chosen if message.series == chosen[0].series]
        if summary := summarize(chosen):
            payload = sign("summary", msgspec.json.encode(summary), key)
            message = Message("summary", summary.series, summary.ranges[0][0], summary.ranges[-1][1], payload)
            outbox.add(message, sent=all(map(outbox.is_sent, chosen)))
        outbox.remove(chosen)
        return True

    def drop_summaries(*, unsent_too: bool) -> bool:
        chosen = [m for m in outbox.oldest("summary", _FEWEST) if unsent_too or outbox.is_sent(m)]
        outbox.remove(chosen)
        return bool(chosen)

    for _ in range(_STEPS):
        if outbox.size <= cap or not (
            fold("pass")
            or fold("error")
            or drop_summaries(unsent_too=False)
            or fold("fail")
            or drop_summaries(unsent_too=True)
        ):
            return


def summarize(messages: Sequence[Message]) -> Summary | None:
    """Of reports in one series. One that cannot be read is left out, and so shows as a gap."""
    reports = sorted(_readable(messages), key=lambda report: report.sequence)
    if not reports:
        return None
    runs: dict[tuple[object, ...], Run] = {}
    for report in reports:
        enrollment = report.enrollment.id if report.enrollment else None
        same = report.detector, report.status, report.cause, report.bundle, enrollment
        count = runs[same].count + 1 if same in runs else 1
        runs[same] = Run(*same[:3], count, report.sequence, *same[3:])
    first, last = reports[0], reports[-1]
    ranges = _ranges(report.sequence for report in reports)
    return Summary(first.device, first.series, ranges, tuple(runs.values()), first.started, last.finished)


def _readable(messages: Sequence[Message]) -> Iterator[DeviceReport]:
    for message in messages:
        with suppress(msgspec.DecodeError, UnicodeError, TypeError):
            yield msgspec.json.decode(message.payload, type=DeviceReport)


def _ranges(numbers: Iterable[int]) -> tuple[tuple[int, int], ...]:
    ranges: list[tuple[int, int]] = []
    for number in numbers:
        ranges.append((ranges.pop()[0] if ranges and ranges[-1][1] + 1 >= number else number, number))
    return tuple(ranges)
