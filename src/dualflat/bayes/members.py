"""A batch of members of a user's family, whether ours or SciPy's."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from dualflat.comparison import divergences
from dualflat.families import Distribution, Family, VonMises, probability
from dualflat.numeric.arrays import Array

_LEVELS = np.arange(-7, 7, 0.04) + 0.02  # normal scores of the quantiles that stand for a density
_EDGES = np.linspace(-5.5, 5.5, 500)
_FEW_VALUES = 128  # whose log-densities are held at once
_MOST_COUNTS = 512  # terms in a sum over outcomes


class Observations:
    """The different values with their counts, and each family's best fit once it is needed."""

    def __init__(self, x: Array) -> None:
        self.values, self.counts = np.unique(x, return_counts=True)
        self.peaks: dict[Family, tuple[Distribution, Array]] = {}


class _Ours:
    """By their closed forms."""

    def __init__(self, p: Distribution) -> None:
        self._p = p
        self.is_discrete = p.family.support.whole
        self.interval, self.is_periodic = p.family.interval, isinstance(p.family, VonMises)

    def logs(self, x: Array) -> Array:
        """(x, members)"""
        return self._p.logpdf(x[:, None] if x.ndim == 1 else x)

    def log_cdfs(self, x: Array) -> Array:
        """(x, members)"""
        return probability.log_tail(self._p, x[:, None], False)

    def draws(self, rng: np.random.Generator) -> Array:
        """One from each member."""
        return self._p.sample(random_state=rng)

    def log_likelihoods(self, x: Observations) -> Array:
        family = self._p.family
        if len(x.values) <= _FEW_VALUES or not family.is_exponential:
            return _summed_logs(self, x)
        if not family.support.admits(x.values, 0).all():
            return np.full(len(self._p), -np.inf)
        # In an exponential family the log-likelihood falls from its peak by n·KL, whatever n is.
        if family not in x.peaks:
            best = family.fit(x.values, x.counts)
            x.peaks[family] = best, x.counts @ best.logpdf(x.values)
        best, peak = x.peaks[family]
        return peak - x.counts.sum() * family.kl(best.broadcast_to(self._p.shape), self._p)

    def squared_step(self, other: Self, measure: str) -> Array:
        """The squared distance to each of some very near members."""
        return divergences.between(
            self._p, other._p, divergences.jeffreys if measure == "fisher" else divergences.l2
        )

    def is_square_integrable(self) -> Array:
        if self.is_discrete:
            return np.ones(len(self._p), dtype=bool)
        return self._p.family.log_power_integral(self._p, 2) != np.inf

    def risk(self, shares: Array, answer: Self, loss: str) -> float:
        """The mean loss of answering one member, but for a term that is the same for all."""
        formula = divergences.l2 if loss == "squared_error" else divergences.kl
        return float(shares @ divergences.between(self._p, answer._p, formula))


class _OurCounts(_Ours):
    """Counts whose divergences have no closed form, by sums over their outcomes."""

    def squared_step(self, other: Self, measure: str) -> Array:
        return _summed_step(self, other, measure)

    @cached_property
    def rule(self) -> tuple[Array, Array]:
        mean, reach = self._p.mean(), 40 * (np.sqrt(self._p.var()) + 1)
        x, gaps = count_rule(np.maximum(mean - reach / 4, 0), np.minimum(mean + reach, 1e15))
        return x, gaps * np.exp(self.logs(x))


class _Theirs:
    """By sums over their quantiles or their outcomes."""

    def __init__(self, frozen: Any) -> None:
        self._frozen, self.is_discrete = frozen, hasattr(frozen.dist, "logpmf")
        self.is_periodic = frozen.dist.name == "vonmises"

    @property
    def interval(self) -> tuple[float, float]:
        low, high = self._frozen.support()
        return np.nanmin(low), np.nanmax(high)

    def logs(self, x: Array) -> Array:
        x = x[:, None] if x.ndim == 1 else x
        return self._frozen.logpmf(x) if self.is_discrete else self._frozen.logpdf(x)

    def log_cdfs(self, x: Array) -> Array:
        return self._frozen.logcdf(x[:, None])

    def draws(self, rng: np.random.Generator) -> Array:
        return self._frozen.rvs(random_state=rng)

    def log_likelihoods(self, x: Observations) -> Array:
        return _summed_logs(self, x)

    def squared_step(self, other: Self, measure: str) -> Array:
        return _summed_step(self, other, measure)

    def is_square_integrable(self) -> Array:
        """∫ p² is the mean of p over the quantiles, so p must grow slower than 1 / tail."""
        far, near = self.logs(self._frozen.ppf([[1e-8], [1e-7]]))
        return ~(np.isfinite(far) & (far - near >= np.log(10))) | self.is_discrete

    def risk(self, shares: Array, answer: Self, loss: str) -> float:
        if loss == "squared_error" and not self.is_discrete:
            # Masses between the answer's quantiles vary smoothly, even where densities jump.
            edges = np.unique(answer._frozen.ppf(special.ndtr(_EDGES)))
            own = np.diff(answer._frozen.cdf(edges))
            mean = np.diff(self._frozen.cdf(edges[:, None]) @ shares)
            return float(own @ ((own - 2 * mean) / np.diff(edges)))
        if loss == "squared_error":
            x, weights = answer.rule
            return float(
                weights[:, 0] @ (np.exp(answer.logs(x)[:, 0]) - 2 * np.exp(self.logs(x)) @ shares)
            )
        x, weights = self.rule
        return float(-np.where(weights > 0, weights * answer.logs(x), 0).sum(axis=0) @ shares)

    @cached_property
    def rule(self) -> tuple[Array, Array]:
        """Points and weights, each (points, members), for an expectation."""
        if self.is_discrete:
            x, gaps = count_rule(*self._frozen.ppf([[1e-13], [1 - 1e-13]]))
            weights = gaps * np.exp(self.logs(x))
        else:
            x = self._frozen.ppf(special.ndtr(_LEVELS)[:, None])
            weights = np.broadcast_to(np.exp(-(_LEVELS**2) / 2)[:, None], x.shape)
        return x, weights / weights.sum(axis=0)


Members = Any  # any of the above


def members_of(family: Callable[..., Any], thetas: Array) -> Members:
    """At parameters of shape (n,), or (n, p) if there are several."""
    given = family(*np.atleast_2d(thetas.T))
    if isinstance(given, Distribution) and given.shape == (len(thetas),) and not given.event_shape:
        is_summed = given.family.support.whole and not given.family.is_exponential
        return _OurCounts(given) if is_summed else _Ours(given)
    if hasattr(given, "dist") and hasattr(given, "ppf"):
        return _Theirs(given)
    raise ValueError(
        f"family must turn an array of parameters into as many distributions of one number, as a "
        f"Distribution or a frozen one of scipy.stats, not {type(given).__name__}"
    )


def count_rule(low: Array, high: Array) -> tuple[Array, Array]:
    """Counts (points, ranges), and how many each stands for. A long range is thinned at its top."""
    spans = np.ceil(np.nan_to_num(high - low))
    size = int(min((spans.max() + 1) * np.log1p(spans.max()) + 3, _MOST_COUNTS))
    steps = np.rint(np.expm1(np.linspace(0, np.log1p(spans), size)))
    ends = np.concatenate([steps[:1] - 1, steps, steps[-1:] + 1])
    return np.floor(low) + steps, (ends[2:] - ends[:-2]) / 2


def _summed_logs(members: Members, x: Observations) -> Array:
    parts = (slice(start, start + _FEW_VALUES) for start in range(0, len(x.values), _FEW_VALUES))
    return np.asarray(sum(x.counts[part] @ members.logs(x.values[part]) for part in parts))


def _summed_step(members: Members, other: Members, measure: str) -> Array:
    # The score is taken inside the support, so an edge that moves does not count.
    x, weights = members.rule
    own = members.logs(x)
    scores = other.logs(x) - own
    inside = np.isfinite(scores)
    scores = np.where(inside, scores, 0)
    weights = weights * inside * np.exp(scores / 2)  # those of the member half-way
    terms = weights * scores**2 * (1 if measure == "fisher" else np.exp(own + scores / 2))
    return terms.sum(axis=0) / weights.sum(axis=0)
