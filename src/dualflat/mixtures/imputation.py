"""Filling missing values with what a mixture expects of them."""

import numpy as np

from dualflat.engine.missing import conditional_moments
from dualflat.engine.rows import Rows
from dualflat.families import Categorical, Distribution, Gaussian, VonMises
from dualflat.families.product import block_members, blocks
from dualflat.families.student import cores_of
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric.arrays import Array


def impute(mixture: Mixture, rows: Rows, logged: Array | bool = False) -> Array:
    """The rows, with each NaN's conditional mean: rounded for a count, and the mode for a category.

    Where a Gaussian column is `logged`, it is the logarithm of the mean of its exponential.
    """
    result = np.array(rows.exact.block())
    which, mixture = np.flatnonzero(np.isnan(result).any(axis=1)), mixture.without_zeros()
    if not len(which):
        return result
    shares, x = scorer(mixture).posteriors(rows)[which], result[which]
    logged, found = np.broadcast_to(logged, rows.columns), np.empty(x.shape)
    places = [columns for _, columns in blocks(mixture.family, rows.columns)]
    for p, columns in zip(block_members(mixture.components), places, strict=True):
        found[:, columns] = _expected(cores_of(p), shares, x[:, columns], logged[columns])
    result[which] = np.where(np.isnan(x), found, x)
    return result


def _expected(p: Distribution, shares: Array, x: Array, logged: Array) -> Array:
    k, d = len(p), x.shape[1]
    if isinstance(p.family.factor, Categorical):
        return np.tensordot(shares, p.params["p"].reshape(k, d, -1), 1).argmax(axis=2)
    if isinstance(p.family.factor, VonMises):  # the mean of angles is that of their vectors
        resultants = p.family.from_expectation(shares @ p.expectation)
        return resultants.mean().reshape(-1, d)
    if not isinstance(p.family, Gaussian):
        means = shares @ p.mean().reshape(k, d)
        return means.round() if p.family.support.whole and not p.family.factor.event_ndim else means
    plain, logs = np.zeros(x.shape), np.full(x.shape, -np.inf)
    for member, share in zip(p, shares.T[..., None], strict=True):
        mean, variance = (
            conditional_moments(x, member.mean(), p.family.structure.inverse(member.cov()))
            if p.family.structure.ndim == 2
            else (member.mean(), member.var())
        )
        plain += share * mean
        logs = np.logaddexp(logs, np.log(share + 1e-300) + mean + variance / 2)
    return np.where(logged, logs, plain)
