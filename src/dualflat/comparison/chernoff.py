"""How often the best test confuses two or more hypotheses."""

from typing import Any, NamedTuple

import numpy as np

from dualflat.comparison import pairs
from dualflat.comparison.member_rows import as_members
from dualflat.engine.tables import ENTRIES
from dualflat.families import Distribution
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array


class Chernoff(NamedTuple):
    information: Array
    alpha: Array  # the power of p


class Bounds(NamedTuple):
    lower: Array
    upper: Array


class ErrorExponent(NamedTuple):
    exponent: float
    pair: tuple[int, int]  # the two hypotheses that are hardest to tell apart


def between_members(p: Distribution, q: Distribution) -> Chernoff:
    """The Chernoff information, max over α in [0, 1] of −log ∫ p^α q^(1−α), and that α."""
    value, alpha = _maximum(*_hypotheses(p, q), tilt=0)
    return Chernoff(value[()], alpha[()])


def bayes_error_bounds(p: Distribution, q: Distribution, n: int = 1, prior: float = 0.5) -> Bounds:
    """Bound the least error rate of a choice between two hypotheses.

    The lower bound is Bhattacharyya's. The upper one is Chernoff's, at the exponent that is best
    for this number of observations and this prior.

    Parameters
    ----------
    p, q : Distribution
        Members of one exponential family. Batches broadcast.
    n : int, default=1
        The number of independent observations.
    prior : float, default=0.5
        The probability that p is the true one.

    Returns
    -------
    lower, upper : float or array

    Examples
    --------
    >>> from dualflat import bayes_error_bounds, families
    >>> p, q = families.Normal().at(mean=[0, 1], sd=1)
    >>> lower, upper = bayes_error_bounds(p, q, n=10)
    >>> print(lower.round(3), upper.round(3))
    0.021 0.143
    """
    checks.check_number(n, "n", 1, whole=True)
    checks.check_number(prior, "prior", 0, exclusive=True, below=1)
    p, q = _hypotheses(p, q)
    best = _maximum(p, q, tilt=np.log(prior / (1 - prior)) / n)[0]
    overlap = 4 * prior * (1 - prior) * np.exp(-2 * n * pairs.skew_jensen(p, q, 0.5))
    upper = np.minimum((1 - prior) * np.exp(-n * best), min(prior, 1 - prior))
    return Bounds(np.minimum(overlap / (2 + 2 * np.sqrt(1 - overlap)), upper)[()], upper[()])


def error_exponent(hypotheses: Any) -> ErrorExponent:
    """The rate at which the least error among several hypotheses falls as observations accumulate.

    It is the least Chernoff information between any two of them.

    Parameters
    ----------
    hypotheses : Distribution or list of Distributions
        Two or more members of one exponential family.

    Returns
    -------
    exponent : float
        The error falls as exp(−n × exponent).
    pair : tuple of two ints
        The hypotheses that are hardest to tell apart.

    Examples
    --------
    >>> from dualflat import error_exponent, families
    >>> exponent, pair = error_exponent(families.Poisson().at(rate=[1, 3, 4, 9]))
    >>> round(exponent, 4), pair
    (0.0359, (1, 2))
    """
    hypotheses = as_members(hypotheses, "hypotheses")
    if len(hypotheses.shape) != 1 or len(hypotheses) < 2:
        raise ValueError("hypotheses must be a batch or a list of two or more members")
    first, second = np.triu_indices(len(hypotheses), 1)
    step = max(1, ENTRIES // pairs.member_size(hypotheses))
    best = ErrorExponent(np.inf, (0, 1))
    for start in range(0, len(first), step):
        i, j = first[start : start + step], second[start : start + step]
        # Chernoff's lies between Bhattacharyya's distance and twice it, which rules out most pairs.
        least = pairs.skew_jensen(hypotheses[i], hypotheses[j], 0.5)
        close = least <= min(best.exponent, 2 * least.min())
        if close.any():
            i, j = i[close], j[close]
            values = between_members(hypotheses[i], hypotheses[j]).information
            at = values.argmin()
            best = min(best, ErrorExponent(float(values[at]), (int(i[at]), int(j[at]))))
    return best


def _hypotheses(p: Distribution, q: Distribution) -> tuple[Distribution, Distribution]:
    """A list of members stands for their batch."""
    return pairs.alike(as_members(p, "p"), as_members(q, "q"))


def _maximum(p: Distribution, q: Distribution, tilt: float) -> tuple[Array, Array]:
    """The maximum of the concave J_α − α·tilt, by bisection on the sign of its slope."""
    alpha = np.full(pairs.broadcast_shape(p, q), 0.5)
    for step in 0.5 ** np.arange(2, 44):
        to_p, to_q = pairs.legs(p, q, alpha)
        alpha = alpha + step * np.nan_to_num(np.sign(to_p - to_q - tilt))
    to_p, to_q = pairs.legs(p, q, alpha)
    value = alpha * to_p + (1 - alpha) * to_q - alpha * tilt
    equal = pairs.are_equal(p, q) & (tilt == 0)
    return np.where(equal, 0, np.where(np.isnan(value), np.inf, value)), np.where(equal, 0.5, alpha)
