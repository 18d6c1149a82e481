"""Whether a simpler mixture is within a KL budget of the original."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.mixtures.compare.integrals import kl_terms, per_draw
from dualflat.mixtures.draws import even_draws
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
        self._rows = self._draws(self._near, self._n)
        self._own = self._near.log_densities(self._rows)

    def may_hold(self, other: Mixture) -> bool:
        """A quick test, which misses mass that the candidate puts where the original has none."""
        theirs = other.log_densities(self._rows)
        with np.errstate(all="ignore"):
            ratios = self._own - theirs
            return self._is_within(ratios + np.expm1(-ratios)) or self._is_within(ratios)

    def holds(self, other: Mixture) -> bool:
        """Whether KL(original : other) is within the budget, by three standard errors."""
        if not self.may_hold(other):
            return False
        more = self._draws(other, self._n)
        terms = per_draw(kl_terms, self._own, other.log_densities(self._rows))
        terms += per_draw(kl_terms, self._near.log_densities(more), other.log_densities(more))
        if self._near is self._m:
            return self._is_within(terms)
        rows, exact, near = self._checkpoints
        theirs = other.log_densities(rows)
        difference = kl_terms(exact - exact, theirs - exact) - kl_terms(
            near - exact, theirs - exact
        )
        return self._is_within(terms, difference)

    @cached_property
    def _checkpoints(self) -> tuple[Rows, Array, Array]:
        rows = self._draws(self._m, _affordable(self._m, 5e7, 256, 4096))
        return rows, self._m.log_densities(rows), self._near.log_densities(rows)

    def _draws(self, m: Mixture, n: int) -> Rows:
        return Rows(even_draws(m.components, m.weights, n, self._rng)[0])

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
