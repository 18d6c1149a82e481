"""A batch of members of a user's family, whether ours or SciPy's."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy import special

from dualflat.comparison import divergences
from dualflat.families import Distribution
from dualflat.numeric.arrays import Array

_LEVELS = np.arange(-7, 7, 0.04) + 0.02  # normal scores of the quantiles that stand for a density
_EDGES = np.linspace(-5.5, 5.5, 500)


class _Ours:
    """By their closed forms."""

    def __init__(self, p: Distribution) -> None:
        self._p = p

    def logs(self, x: Array) -> Array:
        """(x, members)"""
        return self._p.logpdf(x[:, None])

    def squared_step(self, other: Self, measure: str) -> Array:
        """The squared distance to each of some very near members."""
        return divergences.matched(
            self._p, other._p, "jeffreys" if measure == "fisher" else "l2", {}
        )

    def risk(self, shares: Array, answer: Self, loss: str) -> float:
        """The mean loss of answering one member, but for a term that is the same for all."""
        name = "l2" if loss == "squared_error" else "kl"
        return float(shares @ divergences.matched(self._p, answer._p, name, {}))


class _Theirs:
    """By sums over their quantiles or their outcomes."""

    def __init__(self, frozen: Any) -> None:
        self._frozen, self._is_discrete = frozen, hasattr(frozen.dist, "logpmf")

    def logs(self, x: Array) -> Array:
        x = x[:, None] if x.ndim == 1 else x
        return self._frozen.logpmf(x) if self._is_discrete else self._frozen.logpdf(x)

    def squared_step(self, other: Self, measure: str) -> Array:
        # The score is taken inside the support, so an edge that moves does not count.
        x, weights = self._rule()
        own = self.logs(x)
        scores = other.logs(x) - own
        inside = np.isfinite(scores)
        scores = np.where(inside, scores, 0)
        weights = weights * inside * np.exp(scores / 2)  # those of the member half-way
        terms = weights * scores**2 * (1 if measure == "fisher" else np.exp(own + scores / 2))
        return terms.sum(axis=0) / weights.sum(axis=0)

    def risk(self, shares: Array, answer: Self, loss: str) -> float:
        if loss == "squared_error" and not self._is_discrete:
            # Masses between the answer's quantiles vary smoothly, even where densities jump.
            edges = np.unique(answer._frozen.ppf(special.ndtr(_EDGES)))
            own = np.diff(answer._frozen.cdf(edges))
            mean = np.diff(self._frozen.cdf(edges[:, None]) @ shares)
            return float(own @ ((own - 2 * mean) / np.diff(edges)))
        if loss == "squared_error":
            x, weights = answer._rule()
            return float(
                weights[:, 0] @ (np.exp(answer.logs(x)[:, 0]) - 2 * np.exp(self.logs(x)) @ shares)
            )
        x, weights = self._rule()
        return float(-np.where(weights > 0, weights * answer.logs(x), 0).sum(axis=0) @ shares)

    def _rule(self) -> tuple[Array, Array]:
        """Points and weights, each (points, members), for an expectation."""
        if self._is_discrete:
            low, high = self._frozen.ppf([[1e-13], [1 - 1e-13]])
            count = int(min(np.nan_to_num(high - low).max(), 2000)) + 3
            x = low - 1 + np.arange(count)[:, None] * np.ceil((high - low + 3) / count)
            weights = np.exp(self.logs(x))
        else:
            x = self._frozen.ppf(special.ndtr(_LEVELS)[:, None])
            weights = np.broadcast_to(np.exp(-(_LEVELS**2) / 2)[:, None], x.shape)
        return x, weights / weights.sum(axis=0)


Members = Any  # either of the above


def members_of(family: Callable[[Array], Any], thetas: Array) -> Members:
    given = family(thetas)
    if isinstance(given, Distribution) and given.shape == thetas.shape and not given.event_shape:
        return _Ours(given)
    if hasattr(given, "dist") and hasattr(given, "ppf"):
        return _Theirs(given)
    raise ValueError(
        f"family must turn an array of parameters into as many distributions of one number, as a "
        f"Distribution or a frozen one of scipy.stats, not {type(given).__name__}"
    )
