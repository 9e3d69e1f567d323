"""The cap that fits 99% of answers, when the longest ones were cut and their length is unknown."""

from msgspec import Struct

from lastword.audit.chance import quantile
from lastword.audit.groups import Group, rounded

FIT = 0.99
_MOST_STOOD_FOR = 10
"""Where nearly all long answers were cut, the few that were not are unlikely to be typical."""
_ROUNDING_ERROR = 1e-9


class CapAdvice(Struct, frozen=True):
    tokens: int
    lower_bound: bool
    """Too many answers were cut, or too few were seen, to say more than "at least this"."""

    def __str__(self) -> str:
        return f"{'at least ' if self.lower_bound else ''}{self.tokens:,}"


def cap_for(group: Group) -> CapAdvice | None:
    """The Kaplan-Meier estimate, for which a cut answer is one that needed more than it got."""
    whole, cut = group.lengths, group.cut_lengths
    at_risk = total = whole.total() + cut.total()
    longer = 1.0
    if not total:
        return None
    for length in sorted(whole | cut):
        # Past here, one answer would stand for too many, or for more than the 1% in question.
        if longer / at_risk > min(1 - FIT, _MOST_STOOD_FOR / total) + _ROUNDING_ERROR:
            break
        longer *= 1 - whole[length] / at_risk
        if longer <= 1 - FIT + _ROUNDING_ERROR:
            return CapAdvice(length, lower_bound=False)
        at_risk -= whole[length] + cut[length]
    least = quantile(whole + cut, FIT)
    exact = [length for length, _ in group.cut_at.most_common() if rounded(length) == least]
    return CapAdvice(exact[0] if exact else least, lower_bound=True)
