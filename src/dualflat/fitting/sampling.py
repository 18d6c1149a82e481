"""A weighted sample of a large table, on which many starts can be tried cheaply."""

from functools import partial

import numpy as np

from dualflat.engine import effort, sweep
from dualflat.engine.rows import Rows
from dualflat.engine.sampling import draw
from dualflat.engine.threads import fold
from dualflat.fitting.em import EMStep
from dualflat.mixtures.scorer import MixtureScorer
from dualflat.numeric.arrays import Array

_ONE_IN = 50  # of a sample's rows is one of the least likely


def search_size(em: EMStep) -> int:
    """Enough rows to tell good optima from bad: more where each column has more parameters."""
    return max(effort.SEARCH_ROWS, em.k * int(100 + 40 * statistics_per_column(em)))


def statistics_per_column(em: EMStep) -> float:
    return em.emission.lift(1).width / em.rows.columns


def sampled(em: EMStep, size: int, rng: np.random.Generator) -> EMStep:
    """The same step on about `size` rows, or on all those that count if they are few."""
    rows = em.rows
    if len(rows) <= 2 * size:
        if rows.weights is None or rows.weights.all():
            return em if rows.full is None else em.on(rows.local)
        return em.on(rows.take(rows.counted()))

    if rows.weights is None:
        drawn = rng.choice(len(rows), size, replace=False)
    else:
        drawn = draw(rows.weights, size, rng)
    # A rare, distant group matters far beyond its size, and a plain sample would miss it.
    chosen = np.union1d(_least_likely(em, size // _ONE_IN), em.assignment.required(rows))
    own_weights = np.ones(len(chosen)) if rows.weights is None else rows.weights[chosen]
    drawn, times = np.unique(drawn[~np.isin(drawn, chosen)], return_counts=True)
    rest = max(rows.total_weight - float(own_weights.sum()), 0) * times / max(int(times.sum()), 1)
    weights = np.concatenate([rest, own_weights])
    sample = rows.take(np.concatenate([drawn, chosen])[weights > 0], weights[weights > 0])
    return em.on(sample)


def _least_likely(em: EMStep, count: int) -> Array:
    """The rows that a single component fits worst. One pass serves a search's two samples."""
    most = max(count, effort.CHECK_SAMPLE * search_size(em) // _ONE_IN)
    positions, scores = em.rows.once(("worst", em.emission.family, most), partial(_worst, em, most))
    # Leave out all that tie with the last, so that rounding does not choose among them.
    worst = np.sort(scores)[:count]
    return np.sort(positions[scores < worst[np.isfinite(worst)].max(initial=-np.inf) - 1e-7])


def _worst(em: EMStep, count: int, rows: Rows) -> tuple[Array, Array]:
    single = MixtureScorer(np.zeros(1), em.emission.update(em.emission.pooled).members)

    def worst(positions: Array, scores: Array) -> tuple[Array, Array]:
        kept = np.argpartition(scores, count)[:count] if len(scores) > count else slice(None)
        return positions[kept], scores[kept]

    def work(span: slice) -> tuple[Array, Array]:
        scores = single.log_densities(Rows(rows.table[span]))
        if rows.weights is not None:
            scores[rows.weights[span] == 0] = np.inf
        return worst(np.arange(span.start, span.stop), scores)

    def merge(a: tuple[Array, Array], b: tuple[Array, Array]) -> tuple[Array, Array]:
        return worst(np.concatenate([a[0], b[0]]), np.concatenate([a[1], b[1]]))

    return fold(work, sweep.spans(rows, single.form.lift), merge)
