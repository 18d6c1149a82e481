"""The integral of a product of two mixtures, and the divergences that follow from it."""

import numpy as np

from dualflat.comparison.overlaps import log_overlap_table
from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.families import Distribution, Gaussian
from dualflat.families.gaussian_forms import has_one_spread, is_gaussian, moments
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.numeric.arrays import Array, compact

_SIDE = 512


def log_overlaps_with(p: Distribution, m: Mixture) -> Array:
    """log ∫pᵢm for each member."""
    if is_gaussian(p.family) and len(p) > 32 and has_one_spread((own := moments(p))[1]):
        # That is the density at μᵢ of m widened by the shared covariance, which the engine gives.
        mean, spread = moments(m.components)
        wider = np.broadcast_to(compact(spread, spread.ndim - 1) + own[1][0], spread.shape)
        members = Distribution(Gaussian("full" if spread.ndim == 3 else "diag"), (mean, wider))
        return scorer(unchecked_mixture(m.weights, members)).log_densities(Rows(own[0]))
    return _by_mixture(p, m.components, m.log_weights, np.array([0]))[:, 0]


def log_overlap(m: Mixture, other: Mixture) -> float:
    """log ∫m·other"""
    if is_gaussian(m.family) and len(other) > len(m):
        m, other = other, m
    return float(log_sums((m.log_weights + log_overlaps_with(m.components, other))[None])[0, 0])


def log_gram(first: list[Mixture], second: list[Mixture]) -> Array:
    """log ∫m·m′ for all pairs, from one table of all their components."""
    if len(first) * len(second) <= 4 or max(map(len, first + second)) > _SIDE:
        return np.array([[log_overlap(m, other) for other in second] for m in first])
    q, log_weights, starts = _stacked(second)
    step = max(1, 128 // max(map(len, first)))

    def rows(start: int) -> Array:
        p, own, firsts = _stacked(first[start : start + step])
        return log_sums(_by_mixture(p, q, log_weights, starts).T + own, firsts).T

    return np.concatenate(gather(rows, range(0, len(first), step)))


def log_sums(table: Array, starts: Array | None = None) -> Array:
    """The log-sum-exp of each row's runs of columns, which begin at `starts`."""
    starts = np.array([0]) if starts is None else starts
    tops = np.nan_to_num(np.maximum.reduceat(table, starts, axis=1), posinf=0, neginf=0)
    with np.errstate(divide="ignore", over="ignore"):
        terms = np.exp(table - tops.repeat(np.diff(starts, append=table.shape[1]), axis=1))
        return np.log(np.add.reduceat(terms, starts, axis=1)) + tops


def _stacked(mixtures: list[Mixture]) -> tuple[Distribution, Array, Array]:
    starts = np.cumsum([0, *map(len, mixtures[:-1])])
    members = Distribution.concatenate([m.components for m in mixtures])
    return members, np.concatenate([m.log_weights for m in mixtures]), starts


def _by_mixture(p: Distribution, q: Distribution, log_weights: Array, starts: Array) -> Array:
    step = max(1, _SIDE**2 // len(q))

    def rows(start: int) -> Array:
        return log_sums(log_overlap_table(p[start : start + step], q) + log_weights, starts)

    return np.concatenate(gather(rows, range(0, len(p), step)))


# Each takes the logs of ∫m², ∫m·m′ and ∫m′².


def l2(own: Array, cross: Array, other: Array) -> Array:
    with np.errstate(all="ignore"):
        top = np.maximum(own, other)
        scaled = np.exp(own - top) + np.exp(other - top) - 2 * np.exp(cross - top)
        return np.where(top == np.inf, np.inf, np.exp(top + np.log(np.maximum(scaled, 0))))


def total_square_loss(own: Array, cross: Array, other: Array, norm: Array | None = None) -> Array:
    """L2 / √(1 + 4∫m′²), or with another integral's log as `norm`."""
    shift = np.logaddexp(0, np.log(4) + (other if norm is None else norm)) / 2
    return l2(own - shift, cross - shift, other - shift)


def cauchy_schwarz(own: Array, cross: Array, other: Array) -> Array:
    return np.maximum((own + other) / 2 - cross, 0)


def jensen_renyi(own: Array, cross: Array, other: Array) -> Array:
    middle = (own + other) / 2
    return np.log(4) - np.logaddexp(
        np.logaddexp(own - middle, other - middle), np.log(2) + cross - middle
    )
