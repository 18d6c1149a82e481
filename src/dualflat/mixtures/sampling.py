"""A weighted sample of a large table, on which many starts can be tried cheaply."""

import numpy as np

from dualflat.cluster.seeding import draw
from dualflat.engine import sweep
from dualflat.engine.rows import Rows
from dualflat.engine.threads import fold
from dualflat.mixtures.problem import Problem
from dualflat.numeric.arrays import Array


def search_size(problem: Problem) -> int:
    """Enough rows to tell good optima from bad: more where each column has more parameters."""
    return max(2000, problem.k * int(100 + 40 * statistics_per_column(problem)))


def statistics_per_column(problem: Problem) -> float:
    return problem.learner.lift(1).width / problem.rows.columns


def sampled(problem: Problem, size: int, rng: np.random.Generator) -> Problem:
    """The same problem on about `size` rows, or on all those that count if they are few."""
    rows, k = problem.rows, problem.k
    if len(rows) <= 2 * size:
        if rows.weights is None or rows.weights.all():
            return problem if rows.whole is None else Problem(problem.learner, rows.local, k)
        return Problem(problem.learner, rows.take(rows.counted()), k)

    if rows.weights is None:
        drawn = rng.choice(len(rows), size, replace=False)
    else:
        drawn = draw(rows.weights, size, rng)
    # A rare, distant group matters far beyond its size, and a plain sample would miss it.
    strays = _least_likely(problem, size // 50)
    stray_weights = np.ones(len(strays)) if rows.weights is None else rows.weights[strays]
    drawn, times = np.unique(drawn[~np.isin(drawn, strays)], return_counts=True)
    rest = max(rows.total_weight - float(stray_weights.sum()), 0) * times / max(int(times.sum()), 1)
    weights = np.concatenate([rest, stray_weights])
    sample = rows.take(np.concatenate([drawn, strays])[weights > 0], weights[weights > 0])
    return Problem(problem.learner, sample, k)


def _least_likely(problem: Problem, count: int) -> Array:
    """The rows that a single component fits worst."""
    rows, single = problem.rows, problem.maximise(problem.learner.pooled)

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

    positions, scores = fold(work, sweep.spans(rows, single.form.lift), merge)
    # Leave out all that tie with the last, so that rounding does not choose among them.
    edge = scores[np.isfinite(scores)].max(initial=-np.inf)
    return np.sort(positions[scores < edge - 1e-7])
