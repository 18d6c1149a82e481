"""Counts over categories."""

import itertools
import math
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from dualflat.engine import sweep
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.families import integration
from dualflat.families.categorical import Categorical
from dualflat.families.counts import Binomial
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Size
from dualflat.families.registry import register
from dualflat.families.simplex import Simplex, trial_covariance
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix, row_sums
from dualflat.numeric.domains import COUNTS, Domain
from dualflat.numeric.special import log_factorial, log_poisson, stirling_excess


@register({}, {"trials": 7})
@dataclass(frozen=True)
class Multinomial(Simplex):
    """A vector of counts with the total n, such as word counts: p(x) = n! ∏ p_c^(x_c) / x_c!

    Its parameter `p` is the vector of probabilities.

    Parameters
    ----------
    trials : int, optional
        The total n. By default it is each row's own, so rows of any total can be fitted and scored.
        Coordinates, entropies and divergences are then per trial.
    typical_trials : int, default 1
        With no `trials`, the total that samples and moments are for. A fit sets it to the rows'
        mean total.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Multinomial().fit([[2, 0, 1], [3, 2, 2]]).params["p"].round(3))
    [0.5 0.2 0.3]
    """

    trials: int | None = None
    typical_trials: int = field(default=1, compare=False, repr=False, kw_only=True)

    event_ndim = 1

    def __post_init__(self) -> None:
        if self.trials is not None:
            checks.check_number(self.trials, "trials", 1, whole=True)

    @cached_property
    def support(self) -> Domain:
        if self.trials is None:
            return COUNTS
        return replace(COUNTS, text=f"counts that sum to {self.trials}", rule=self._has_total)

    def statistic(self, x: Array) -> Array:
        return x[..., 1:]

    def carrier(self, x: Matrix) -> Array:
        return log_factorial(x.sum(axis=-1)) - row_sums(log_factorial, x)

    def log_density(self, x: Array, p: Array, log_p: Array) -> Array:
        n = x.sum(axis=-1)
        result = stirling_excess(n) + log_poisson(x, n[..., None] * p).sum(axis=-1)
        if log_p.min() > -700:
            return result
        faint = ((log_p < -700) & (log_p > -np.inf)).any(axis=-1)
        return np.where(faint, np.vecdot(x, log_p) + self.carrier(x), result)

    def sample(self, rng: np.random.Generator, size: Size, p: Array, log_p: Array) -> Array:
        return rng.multinomial(self._total, p, size[:-1])

    def mean(self, p: Array, log_p: Array) -> Array:
        return self._total * p

    def variance(self, p: Array, log_p: Array) -> Array:
        return self._total * p * (1 - p)

    def covariance_matrix(self, p: Array, log_p: Array) -> Array:
        return self._total * trial_covariance(p)

    # Counts are independent Poissons of mean n·p, given that their total is n.

    def entropy(self, p: Distribution) -> Array:
        n = self.unit
        if n == 1:
            return super().entropy(p)

        def surprise(count: Distribution) -> float:
            return -integration.expected(count, lambda x: log_poisson(x, count.mean()))

        counts = Distribution(Binomial(n), p.values)
        return integration.for_each(surprise, counts).sum(axis=-1) - stirling_excess(n)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        if self.unit == 1:
            return super().log_power_integral(p, s)
        return integration.for_each(
            lambda member: _log_power_sum(self.unit, member.values[0], s), p
        )

    def outcomes(self, p: Distribution) -> Array | None:
        n, m = self.unit, p.event_shape[0]
        if math.comb(n + m - 1, min(n, m - 1)) * m > 1 << 22:
            return None
        bars = np.array(list(itertools.combinations(range(n + m - 1), m - 1))).reshape(-1, m - 1)
        return np.diff(bars, prepend=-1, append=n + m - 1) - 1

    def for_rows(self, rows: Rows) -> Family:
        total = sweep.summarise(rows, Lift.linear(1, rows.columns)).mean.sum()
        if total == 0:
            raise ValueError("multinomial needs at least one count above 0, but every row is empty")
        return replace(self, typical_trials=max(1, round(float(total))))

    def split(self, p: Distribution) -> list[Distribution]:
        return [Distribution(Categorical(*p.event_shape), p.values, p.source)] * (self.unit == 1)

    @property
    def unit(self) -> int:
        return self.trials or 1

    @property
    def _total(self) -> int:
        return self.trials or self.typical_trials

    def _has_total(self, x: Matrix) -> Array:
        return x.sum(axis=-1) == self.trials


def _log_power_sum(n: int, p: Array, s: float) -> float:
    """log Σ p(x)ˢ over the counts that total n, as one term of a convolution."""
    from scipy.signal import convolve

    total, first, log_scale = np.ones(1), 0, s * stirling_excess(n)
    for rate in n * p[p > 0]:
        reach = 9 * math.sqrt(rate / s) + 45 / s
        x = np.arange(max(0, int(rate - reach)), min(n, int(rate + reach)) + 1)
        logs = s * log_poisson(x, rate)
        first += int(x[0])
        total = convolve(total, np.exp(logs - logs.max()))[: n - first + 1]
        log_scale += logs.max() + np.log(total.max())
        total /= total.max()
    return float(np.log(total[n - first]) + log_scale)
