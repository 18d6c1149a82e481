"""k-MLE (Nielsen 2012): raise the complete log-likelihood Σ_i log w_z(i) p_z(i)(x_i).

Each form yields steps whose objective never falls, and ends when nothing can change.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import xlogy

from dualflat.engine import sweep
from dualflat.engine.summary import Summary
from dualflat.engine.threads import gather
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem, Step
from dualflat.numeric.arrays import Array

_ROUNDING = 1e-12  # a relative change below this is no change
_SETTLED = 0.1  # a step that gains under this share of its round ends the round


def lloyd(problem: Problem, mixture: Mixture) -> Iterator[Step]:
    """Relabel and refit with the weights held until that settles, then refresh the weights."""
    last = problem.step(mixture, hard=True)
    yield last._replace(can_stop=False)
    weights, refreshed, level = mixture.weights, False, last.objective
    while True:
        step = problem.step(Mixture.unchecked(weights, last.mixture.components), hard=True)
        gain = step.objective - last.objective
        if _gained(step.objective, last.objective):
            yield step._replace(can_stop=refreshed)
        elif refreshed:
            return
        last, refreshed = (
            step,
            gain <= _SETTLED * (step.objective - level)
            or not _gained(step.objective, last.objective),
        )
        if refreshed:
            weights, level = step.mixture.weights, step.objective


def hartigan(problem: Problem, mixture: Mixture) -> Iterator[Step]:
    """Move rows wherever that gains once both clusters are refitted, until no single move does.

    Trying one row at a time would crawl. All gainful moves are tried together, then the better
    half, and so on down to the single best, and a batch is kept only if it really gains.
    """
    labels = sweep.assign(problem.rows, problem.form(mixture)).astype(np.min_scalar_type(problem.k))
    step = _scored(problem, problem.summarise_labels(labels))
    while True:
        yield step
        rows, targets = _gainful_moves(problem, step.summary, labels)
        for batch in _batches(len(rows)):
            moved = labels.copy()
            moved[rows[batch]] = targets[batch]
            summary = problem.summarise_labels(moved)
            if _no_thinner(problem, summary, step.summary):
                trial = _scored(problem, summary)
                if _gained(trial.objective, step.objective):
                    labels, step = moved, trial
                    break
        else:
            return


def complete_log_likelihoods(problem: Problem, summary: Summary) -> Array:
    """Each cluster's share of the objective, up to terms that no labelling changes."""
    count = summary.count
    fits = problem.learner.log_likelihoods(problem.filled(summary))
    return fits + xlogy(count, count / problem.rows.total_weight)


def _scored(problem: Problem, summary: Summary) -> Step:
    total = complete_log_likelihoods(problem, summary).sum() + problem.carrier_total
    return Step(float(total / problem.rows.total_weight), summary, problem.maximise(summary))


def _gainful_moves(problem: Problem, summary: Summary, labels: Array) -> tuple[Array, Array]:
    """The rows that would gain by moving alone, best first, and where each should go."""
    count, filled = summary.count[:, None], problem.filled(summary)

    counted = labels if problem.rows.weights is None else labels[problem.rows.weights > 0]
    is_least = np.bincount(counted, minlength=problem.k)[:, None] <= problem.learner.least_rows

    def work(span: slice) -> tuple[Array, Array, Array]:
        weights, home = problem.rows.block_weights(span), labels[span]
        is_home = home == np.arange(problem.k)[:, None]
        # A cluster keeps the rows that its fit needs, and an empty one stays empty.
        blocked = (count == 0) | (is_home & is_least)
        change = np.where(blocked, 0, np.where(is_home, -weights, weights))
        with np.errstate(all="ignore"):  # a cluster that cannot spare a row gives NaN or inf
            gains = problem.learner.move_gains(filled, problem.rows, span, change)
        gains += xlogy(count + change, count + change) - xlogy(count, count)
        gains[blocked | ~np.isfinite(gains)] = -np.inf
        leaving = gains[home, np.arange(len(home))]
        gains[is_home] = -np.inf
        gain = gains.max(axis=0) + leaving
        found = np.flatnonzero(gain > 1e-9 * weights)
        return span.start + found, gains.argmax(axis=0)[found], gain[found]

    spans = problem.rows.spans(max(16, (1 << 18) // (problem.k + problem.rows.columns)))
    rows, targets, gains = map(np.concatenate, zip(*gather(work, spans), strict=True))
    order = np.argsort(-gains, kind="stable")
    return rows[order], targets[order]


def _batches(n: int) -> Iterator[slice]:
    """Ever shorter prefixes, then single moves, in case the best would collapse its cluster."""
    size = n
    while size > 1:
        yield slice(size)
        size //= 2
    yield from (slice(i, i + 1) for i in range(min(n, 64)))


def _no_thinner(problem: Problem, after: Summary, before: Summary) -> bool:
    if (after.count[before.count > 0] == 0).any():
        return False
    thin = [problem.learner.collapsed_directions(problem.filled(s)) for s in (after, before)]
    return bool((thin[0] <= thin[1]).all())


def _gained(after: float, before: float) -> bool:
    return after - before > _ROUNDING * max(1, abs(after))
