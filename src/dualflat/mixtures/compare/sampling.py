"""Draws for comparing two mixtures, and the terms that they give."""

from collections.abc import Callable

import numpy as np
from scipy.special import entr

from dualflat.engine import sweep
from dualflat.engine.forms import Affine
from dualflat.engine.rows import Rows
from dualflat.engine.sampling import positions_at
from dualflat.families import information
from dualflat.mixtures.draws import draw_from, even_draws, even_sources
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.numeric.arrays import Array

Terms = Callable[[Array, Array], Array]  # an integrand of degree 1, from two log-masses


class Draws:
    """Independent sets of n even draws from a mixture, some components more often than is due."""

    def __init__(
        self,
        m: Mixture,
        n: int,
        rng: np.random.Generator,
        emphasis: Array | float = 1.0,
        replicates: int = 1,
    ) -> None:
        p, chances = m.components, m.weights * emphasis
        self._are_statistics = m.family.is_exponential and m.family.crowds_edge(p)
        if self._are_statistics:
            which = even_sources(chances, n, rng, replicates)
            x = m.family.sample_statistics(rng, p[which]).reshape(len(which), -1)
        else:
            x, which = even_draws(p, chances, n, rng, replicates)
        self._rows, self._weights = Rows(x), (m.weights / chances)[which] * chances.sum()

    def logs(self, m: Mixture) -> Array:
        """log m(x), but for a term that is the same for every mixture."""
        if not self._are_statistics:
            return scorer(m).log_densities(self._rows)
        return sweep.log_totals(self._rows, _of_statistics(m))

    def doubts(self, m: Mixture) -> Array:
        """The entropy of each draw's posterior over the components, weighted."""
        form = _of_statistics(m) if self._are_statistics else scorer(m).form_for(self._rows)
        doubts = np.empty(len(self._rows))

        def keep(span: slice, table: Array) -> None:
            doubts[span] = entr(table).sum(axis=0)

        sweep.each_posterior(self._rows, form, keep)
        return doubts * self._weights

    def values(self, terms: Terms, a: Array, b: Array) -> Array:
        """`per_draw`, weighted. The means for both mixtures' draws add up to the integral."""
        return per_draw(terms, a, b) * self._weights


def _of_statistics(m: Mixture) -> Affine:
    theta = m.components.natural
    bias = m.log_weights - m.family.log_normalizer(theta)
    return Affine(information.flat(m.components, theta), bias)


def per_draw(terms: Terms, a: Array, b: Array) -> Array:
    """The integrand over the sum of both densities.

    Unlike a ratio to one density, that is bounded wherever the second mixture is the denser.
    """
    both = np.logaddexp(a, b)
    with np.errstate(invalid="ignore"):
        return np.where(both > -np.inf, terms(a - both, b - both), 0)


def kl_emphasis(m: Mixture, other: Mixture, rng: np.random.Generator) -> Array:
    """How much more than its weight each component of m is worth drawing for KL(m : other).

    One draw from each tells how large log(m / other) is there. Without this, a light component
    far from the other mixture could hold most of the KL, and never be drawn.
    """
    most = max(500, 200_000_000 // len(m))
    if len(other) > most:  # a thinner one can only add emphasis
        kept = np.unique(positions_at(other.weights, (np.arange(most) + 0.5) / most))
        other = unchecked_mixture(other.weights[kept], other.components[kept])
    x = draw_from(m.components, np.arange(len(m)), rng)
    with np.errstate(all="ignore"):
        theirs = scorer(other).log_densities(Rows(x.reshape(len(m), -1)))
        sizes = np.nan_to_num(m.log_weights + m.components.logpdf(x) - theirs).clip(0, 1e30)
    return 1 + sizes / (m.weights @ sizes + 0.01)
