"""Whether a simpler mixture is within a KL budget of the original."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dualflat.mixtures.compare.integrals import kl_terms
from dualflat.mixtures.compare.sampling import Draws, kl_emphasis
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array


class Budget:
    """The original is costly to evaluate, so every candidate meets the same draws from it first.

    Given a `stand_in` that is close to it and cheaper, a few draws measure the difference.
    """

    def __init__(
        self, m: Mixture, max_kl: float, rng: np.random.Generator, stand_in: Mixture | None = None
    ) -> None:
        self._m, self._near, self._max_kl, self._rng = m, stand_in or m, max_kl, rng
        self._n = _affordable(self._near, 2e8, 1024, 16384)
        self._draws = Draws(self._near, self._n, rng)
        self._own = self._draws.logs(self._near)

    def may_hold(self, other: Mixture) -> bool:
        """A quick test, which misses light components, and mass where the original has none."""
        with np.errstate(all="ignore"):
            ratios = self._own - self._draws.logs(other)
            return self._is_within(ratios + np.expm1(-ratios)) or self._is_within(ratios)

    def holds(self, other: Mixture) -> bool:
        """Whether KL(original : other) is within the budget, by three standard errors."""
        if not self.may_hold(other):
            return False
        near, n, rng = self._near, self._n, self._rng
        sides = Draws(near, n, rng, kl_emphasis(near, other, rng)), Draws(other, n, rng)
        samples = [draws.values(kl_terms, draws.logs(near), draws.logs(other)) for draws in sides]
        if near is not self._m:
            draws, exact, close = self._checkpoints
            theirs = draws.logs(other) - exact
            samples.append(kl_terms(0 * exact, theirs) - kl_terms(close - exact, theirs))
        return self._is_within(*samples)

    @cached_property
    def _checkpoints(self) -> tuple[Draws, Array, Array]:
        draws = Draws(self._m, _affordable(self._m, 5e7, 256, 4096), self._rng)
        return draws, draws.logs(self._m), draws.logs(self._near)

    def _is_within(self, *samples: Array) -> bool:
        """Of the sum of their means."""
        with np.errstate(all="ignore"):
            variance = sum(terms.var() / len(terms) for terms in samples)
            return bool(sum(map(np.mean, samples)) + 3 * variance**0.5 <= self._max_kl)


def _affordable(m: Mixture, pairs: float, least: int, most: int) -> int:
    """A power of 2 of draws, which makes about this many pairs with the components."""
    return 1 << round(np.log2(np.clip(pairs / len(m) / (1 + m.n_columns / 8), least, most)))


def rising_sizes(most: int, growth: float) -> Iterator[int]:
    """1, 2, 3 and on by a factor, below `most`."""
    k = 1
    while k < most:
        yield k
        k = max(k + 1, int(k * growth))
