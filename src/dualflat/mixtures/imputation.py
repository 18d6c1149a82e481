"""Filling missing values with what a mixture expects of them."""

from typing import Any

import numpy as np

from dualflat.engine.censored import truncated_moments
from dualflat.engine.missing import conditional_moments
from dualflat.engine.rows import Rows
from dualflat.families import Categorical, Distribution, Gaussian, VonMises
from dualflat.families.probability import truncated_mean
from dualflat.families.product import block_members, blocks
from dualflat.families.student import cores_of
from dualflat.families.zeros import WithZeros
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric.arrays import Array
from dualflat.numeric.linalg import inverse
from dualflat.numeric.scales import Scales


def impute(mixture: Mixture, rows: Rows, scales: Scales = ()) -> Array:
    """The rows, with the conditional mean of each missing or censored value: rounded for a count,
    and the mode for a category.

    Where a Gaussian column has one of the `scales`, the mean is taken in the user's units.
    """
    result = np.array(rows.exact.block())
    which, mixture = np.flatnonzero(np.isnan(result).any(axis=1)), mixture.without_zeros()
    if not len(which):
        return result
    bounds = (
        np.full((len(which), rows.columns, 2), np.nan)
        if rows.bounds is None
        else rows.bounds[which]
    )
    shares, x = scorer(mixture).posteriors(rows)[which], result[which]
    found = x.copy()
    places = [columns for _, columns in blocks(mixture.family, rows.columns)]
    for p, columns in zip(block_members(mixture.components), places, strict=True):
        own = x[:, columns], bounds[:, columns], scales[columns]
        if np.isnan(own[0]).any():
            found[:, columns] = _expected(cores_of(p), shares, *own)
    result[which] = np.where(
        np.isnan(x), np.fmin(np.fmax(found, bounds[..., 0]), bounds[..., 1]), x
    )
    return result


def _expected(p: Distribution, shares: Array, x: Array, bounds: Array, scales: Scales) -> Array:
    k, d, is_censored = len(p), x.shape[1], ~np.isnan(bounds[..., 0])
    if isinstance(p.family.factor, Categorical):
        chances = p.params["p"].reshape(k, d, -1)
        if not is_censored.any():
            return np.tensordot(shares, chances, 1).argmax(axis=2)
        codes = np.arange(chances.shape[2])
        is_allowed = ~((codes < bounds[..., :1]) | (codes > bounds[..., 1:]))
        totals = np.maximum(np.einsum("ncl,kcl->nkc", is_allowed, chances), 1e-300)
        return (np.einsum("nkc,kcl->ncl", shares[..., None] / totals, chances) * is_allowed).argmax(
            2
        )
    if isinstance(p.family.factor, VonMises):  # the mean of angles is that of their vectors
        resultants = p.family.from_expectation(shares @ p.expectation)
        return resultants.mean().reshape(-1, d)
    if not isinstance(p.family, Gaussian):
        means = shares @ p.mean().reshape(k, d)
        for c in np.flatnonzero(is_censored.any(axis=0)):
            own, members = is_censored[:, c], p.family.split(p)[c] if p.event_shape else p
            each = [_mean_within(member, *bounds[own, c].T) for member in members]
            means[own, c] = np.vecdot(shares[own], np.transpose(each))
        return means.round() if p.family.support.whole and not p.family.factor.event_ndim else means
    return _of_gaussians(p, shares, x, bounds, scales)


def _of_gaussians(p: Distribution, shares: Array, x: Array, bounds: Array, scales: Scales) -> Array:
    means, scaled = np.zeros(x.shape), [(c, scale) for c, scale in enumerate(scales) if scale]
    moments: Any
    family: Any = p.family
    for member, share in zip(p, shares.T[..., None], strict=True):
        if not np.isnan(bounds).all():
            moments = truncated_moments(x, bounds, member.mean(), inverse(member.cov()))
        elif family.structure.ndim == 2:
            moments = conditional_moments(x, member.mean(), inverse(member.cov()))
        else:
            moments = member.mean(), member.var()
        mean, variance = (np.broadcast_to(own, x.shape).copy() for own in moments)
        for c, scale in scaled:
            gaps = np.isnan(x[:, c])
            mean[gaps, c] = scale.mean(mean[gaps, c], variance[gaps, c])
        means += share * mean
    for c, scale in scaled:
        gaps = np.isnan(x[:, c])
        means[gaps, c] = scale.forward(means[gaps, c])
    return means


def _mean_within(p: Distribution, lower: Array, upper: Array) -> Array:
    if not isinstance(p.family, WithZeros) or p.family.support.whole:
        return truncated_mean(p, lower, upper)
    inner, log_rest = p.family.inner(p), p.arguments[1]
    log_share = log_rest + inner.log_probability(lower, upper) - p.log_probability(lower, upper)
    return np.exp(np.fmin(log_share, 0)) * truncated_mean(inner, lower, upper)
