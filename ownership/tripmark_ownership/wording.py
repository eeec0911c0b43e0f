"""A verdict in words, for the terminal and the picture."""

from tripmark_ownership.verdict import Match, Reading, Verdict


def headline(verdict: Verdict) -> str:
    """The finding. Not finding a mark does not show that the suspect is unrelated."""
    if not verdict:
        return "NOT PROVEN: no committed mark was found beyond doubt"
    whose = f" of {' and '.join(verdict.licensees)}'s copy" if verdict.licensees else ""
    return f"PROVEN: the suspect carries the committed mark{whose}"


def summary(verdict: Verdict) -> list[str]:
    """The figures of the best match, and a line for each other copy."""
    best, *others = verdict.copies
    lines = [f"Closest copy: {_name(best)}"] if others else []
    if best.triggers:
        lines += [f"Triggers: {_bits(best.triggers)}, SSIM {best.ssim:.3f}, IoU {best.iou:.3f}"]
        lines += [
            f"Spatial mark, not counted: {_bits(best.spatial) if best.spatial else 'masks do not show it'}"
        ]
        if best.spatial and best.spatial.proven and not best.proven:
            lines += ["That is a lead, but anyone who has seen one output can copy the spatial mark."]
    if best.chosen_ssim is not None:
        lines += [f"Chosen picture, not counted: SSIM {best.chosen_ssim:.3f}"]
    lines += _other_outputs(best)
    lines += [
        f"Chance of such a match: at most {verdict.unrelated_chance:.2g} from an unrelated model, "
        f"{verdict.forger_chance:.2g} for a forger"
    ]
    for other in others:
        lines += [f"Copy {_name(other)}: {_bits(other.triggers)} in its triggers"] if other.triggers else []
        lines += _other_outputs(other)
    return [
        *lines,
        f"The commitment says {best.created:%Y-%m-%d}. Only where it was published can prove that.",
    ]


def _other_outputs(reading: Reading) -> list[str]:
    if not (match := reading.other_outputs):
        return []
    return [
        f"Spatial mark of {_name(reading)} in other outputs, not counted: {_bits(match)} "
        f"(chance {match.unrelated_chance:.2g}, if the claimant did not pick them)"
    ]


def _name(reading: Reading) -> str:
    return reading.licensee or reading.evidence[:12]


def _bits(match: Match) -> str:
    return f"{match.matched:,} of {match.bits:,} bits"
