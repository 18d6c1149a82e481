"""k-MLE (Nielsen 2012): raise the complete log-likelihood Σ_i log w_z(i) p_z(i)(x_i).

Each form yields steps whose objective never falls, and ends when nothing can change.
"""

from collections.abc import Iterator

import numpy as np
from scipy.special import xlogy

from dualflat.engine import effort, sweep
from dualflat.engine.summary import Summary
from dualflat.engine.threads import gather
from dualflat.fitting.em import EMStep, Step
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric.arrays import Array


def hard_em(em: EMStep, mixture: Mixture) -> Iterator[Step]:
    """Lloyd's form, as EM with hard labels. The weights are refreshed only once those settle."""
    last = em.step(mixture, hard=True)
    yield last._replace(can_stop=False)
    weights, refreshed, level = mixture.weights, False, last.objective
    while True:
        step = em.step(unchecked_mixture(weights, last.mixture.components), hard=True)
        gain = step.objective - last.objective
        if _gained(step.objective, last.objective):
            yield step._replace(can_stop=refreshed)
        elif refreshed:
            return
        last, refreshed = (
            step,
            gain <= effort.HARD_ROUND * (step.objective - level)
            or not _gained(step.objective, last.objective),
        )
        if refreshed:
            weights, level = step.mixture.weights, step.objective


def hartigan(em: EMStep, mixture: Mixture) -> Iterator[Step]:
    """Move rows wherever that gains once both clusters are refitted, until no single move does.

    Trying one row at a time would crawl. All gainful moves are tried together, then the better
    half, and so on down to the single best, and a batch is kept only if it really gains.
    """
    labels = sweep.assign(em.rows, em.form(mixture)).astype(np.min_scalar_type(em.k))
    step = _scored(em, em.summarise_labels(labels))
    while True:
        yield step
        rows, targets = _gainful_moves(em, step.summary, labels)
        for batch in _batches(len(rows)):
            moved = labels.copy()
            moved[rows[batch]] = targets[batch]
            summary = em.summarise_labels(moved)
            if _no_thinner(em, summary, step.summary):
                trial = _scored(em, summary)
                if _gained(trial.objective, step.objective):
                    labels, step = moved, trial
                    break
        else:
            return


def complete_log_likelihoods(em: EMStep, summary: Summary) -> Array:
    """Each cluster's share of the objective, up to terms that no labelling changes."""
    count = summary.count
    fits = em.emission.log_likelihoods(em.filled(summary))
    return fits + xlogy(count, count / em.rows.total_weight)


def _scored(em: EMStep, summary: Summary) -> Step:
    total = complete_log_likelihoods(em, summary).sum() + em.carrier_total
    return Step(float(total / em.rows.total_weight), summary, em.maximise(summary))


def _gainful_moves(em: EMStep, summary: Summary, labels: Array) -> tuple[Array, Array]:
    """The rows that would gain by moving alone, best first, and where each should go."""
    count, filled = summary.count[:, None], em.filled(summary)

    counted = labels if em.rows.weights is None else labels[em.rows.weights > 0]
    is_least = np.bincount(counted, minlength=em.k)[:, None] <= em.emission.least_rows

    def work(span: slice) -> tuple[Array, Array, Array]:
        weights, home = em.rows.block_weights(span), labels[span]
        is_home = home == np.arange(em.k)[:, None]
        # A cluster keeps the rows that its fit needs, and an empty one stays empty.
        blocked = (count == 0) | (is_home & is_least)
        change = np.where(blocked, 0, np.where(is_home, -weights, weights))
        with np.errstate(all="ignore"):  # a cluster that cannot spare a row gives NaN or inf
            gains = em.emission.move_gains(filled, em.rows, span, change)
        gains += xlogy(count + change, count + change) - xlogy(count, count)
        gains[blocked | ~np.isfinite(gains)] = -np.inf
        leaving = gains[home, np.arange(len(home))]
        gains[is_home] = -np.inf
        gain = gains.max(axis=0) + leaving
        found = np.flatnonzero(gain > 1e-9 * weights)
        return span.start + found, gains.argmax(axis=0)[found], gain[found]

    spans = em.rows.spans(max(16, (1 << 18) // (em.k + em.rows.columns)))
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


def _no_thinner(em: EMStep, after: Summary, before: Summary) -> bool:
    if (after.count[before.count > 0] == 0).any():
        return False
    thin = [em.emission.update(em.filled(s)).collapsed() for s in (after, before)]
    return bool((thin[0] <= thin[1]).all())


def _gained(after: float, before: float) -> bool:
    return after - before > effort.HARD_ROUNDING * max(1, abs(after))
