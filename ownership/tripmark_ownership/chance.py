"""How likely a match is without the mark.

The expected bits are a hash of the questions, so whatever a model answers, each matches like a fair coin,
apart from all others. That needs no assumption about the model, the images or the task.
"""

from fractions import Fraction

FALSE_CLAIM = 1e-9
# A forger can only draw new bits and hope, at the cost of one hash a draw. This many draws are granted.
FORGER_TRIES_LOG2 = 80
_SMALLEST = Fraction(1, 10**300)  # A float holds little less. Rounding up keeps a bound true.


def chance_of(matched: int, bits: int, tries: int = 1) -> float:
    """A bound on the chance that, in any of `tries`, at least `matched` of `bits` fair coins are right."""
    ways, term = 0, 1
    for wrong in range(bits - matched + 1):
        ways += term
        term = term * (bits - wrong) // (wrong + 1)
    return float(min(max(Fraction(ways * tries, 2**bits), _SMALLEST), Fraction(1)))
