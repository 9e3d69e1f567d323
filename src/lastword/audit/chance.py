"""Exact tests on counts, which hold on small samples too."""

from collections.abc import Mapping
from math import exp, lgamma, log
from typing import TypeVar

Number = TypeVar("Number", int, float)


def chance_of(hits: int, trials: int, rate: float) -> float:
    """The binomial chance of this many hits or more; 1 if they are no more than expected."""
    if hits <= trials * rate:
        return 1.0
    misses = trials - hits
    ways = lgamma(trials + 1) - lgamma(hits + 1) - lgamma(misses + 1)
    total = term = exp(ways + hits * log(rate) + misses * log(1 - rate))
    # Beyond the mean, each term is smaller than the one before.
    for count in range(hits, trials):
        term *= (trials - count) / (count + 1) * rate / (1 - rate)
        total += term
        if term <= total * 1e-12:
            break
    return total


def quantile(histogram: Mapping[Number, int], share: float) -> Number:
    """The least value that this share of the observations do not exceed."""
    left = share * sum(histogram.values())
    for value in sorted(histogram):
        left -= histogram[value]
        if left <= 0:
            break
    return value
