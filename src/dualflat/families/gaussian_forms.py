"""One view of all the families whose members are Gaussians."""

import numpy as np

from dualflat.families.distribution import Distribution
from dualflat.families.family import Family
from dualflat.families.fixed_covariance import FixedCovarianceGaussian
from dualflat.families.gaussian import Gaussian
from dualflat.families.normal import Normal
from dualflat.families.scatter import ZeroMeanGaussian
from dualflat.families.student import StudentT, cores_of, is_low_rank
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array, compact

_FAMILIES = Gaussian, Normal, FixedCovarianceGaussian, ZeroMeanGaussian


def is_gaussian(family: Family) -> bool:
    return type(family.factor) in _FAMILIES


def moments(p: Distribution) -> tuple[Array, Array]:
    """The means, with a last axis even in one dimension, and variances like them or matrices.

    A matrix that the batch shares is still stored once.
    """
    family = p.family
    if isinstance(family, Gaussian):
        return p.values[0], family.structure.spread(p.arguments[1], *p.event_shape)
    if isinstance(family.factor, Normal):
        mean, sd = p.values if p.event_shape else (value[..., None] for value in p.values)
        return mean, sd * sd
    return np.asarray(family.mean(*p.arguments)), family.covariance_matrix(*p.arguments)


def as_full(p: Distribution) -> Distribution:
    """The same members, in the family of full covariances."""
    mean, spread = moments(p)
    if spread.ndim == mean.ndim:
        spread = spread[..., None] * np.eye(mean.shape[-1])
    return Distribution(Gaussian(), (mean, spread))


def untied(p: Distribution) -> Distribution:
    """The same members, in the form that has their structure and no constraint."""
    if isinstance(p.family, StudentT):
        return p.family.around(untied(cores_of(p)), p.arguments[1])
    if not isinstance(p.family, Gaussian) or p.family.covariance == p.family.structure.name:
        return p
    if p.family.is_low_rank:
        return as_full(p)
    return Distribution(Gaussian(p.family.structure.name), p.values, p.source)


def is_dense(family: Family) -> bool:
    """Whether `moments` costs nothing."""
    return is_gaussian(family) and not is_low_rank(family)


def has_one_spread(spread: Array) -> bool:
    return len(compact(spread, spread.ndim - 1)) == 1


def placed(p: Distribution, which: Array, z: Array) -> Array:
    """The points μ + Lz of some members, for standard normal z. `which` is sorted."""
    mean, spread = moments(p)
    if spread.ndim == 2:
        return mean[which] + np.sqrt(spread[which]) * z
    if has_one_spread(spread):
        return mean[which] + z @ np.linalg.cholesky(spread[0]).T
    starts = np.flatnonzero(np.diff(which, prepend=-1))
    roots, ends = np.linalg.cholesky(spread[which[starts]]), np.append(starts[1:], len(which))
    if z.size * z.shape[1] < 2000 * len(starts):  # less than a call for each member would cost
        return mean[which] + linalg.apply(roots.repeat(ends - starts, axis=0), z)
    points = mean.take(which, axis=0)
    for start, end, root in zip(starts, ends, roots, strict=True):
        points[start:end] += z[start:end] @ root.T
    return points
