"""Centroids of distributions, k groups at once.

KL(p : q) is the Bregman divergence B(θ_q : θ_p) of the log-normaliser. So the right centroid is
the mean of η, the left one the mean of θ, and the others come from the same code as for arrays.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import softmax

from dualflat.comparison.divergences import total_norm
from dualflat.comparison.log_normalizer import LogNormalizer
from dualflat.comparison.pairs import skew_jensen
from dualflat.engine.groups import Groups, Which
from dualflat.families import Distribution, Gaussian, Independent, Product
from dualflat.families.simplex import Simplex
from dualflat.geometry import centroids as of_arrays
from dualflat.geometry.spaces import OTHER_SIDE
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array

Centre = Callable[[Distribution, Groups], Distribution]  # each group's centroid; none is empty

# Each function below takes a side and a divergence's options, and returns its `Centre`.


def kl(side: str) -> Centre:
    return partial(centroids, how=side)


def reverse_kl(side: str) -> Centre:
    return kl(OTHER_SIDE.get(side, side))


def jeffreys(side: str) -> Centre:
    return kl("symmetric")


def jensen(side: str, alpha: float = 0.5) -> Centre:
    return Iterated(_power_of_centre(side, alpha), is_alpha=False)


def bhattacharyya(side: str) -> Centre:
    return jensen(side)


def alpha_divergence(side: str, alpha: float = 0.5) -> Centre:
    return Iterated(_power_of_centre(side, alpha), is_alpha=True)


def squared_hellinger(side: str) -> Centre:
    return alpha_divergence(side)


def total_kl(side: str) -> Centre:
    if side != "left":
        raise ValueError("total_kl has a centroid here on side='left' alone")
    return _t_centres


def centroids(p: Distribution, groups: Groups, how: str | float) -> Distribution:
    """Each group's centroid under KL on a side, or if `how` is a number the skew Jensen one in
    which the centre has that power. No group may be empty."""
    family = p.family
    if not family.is_exponential:
        raise ValueError(f"{family!r} is no exponential family, and has no centroids here")
    if isinstance(family, Product):
        return Product.of(*(centroids(factor, groups, how) for factor in family.split(p)))
    if isinstance(family, Independent):  # each column is a problem of its own
        return Distribution(family, centroids(family.columns(p), groups, how).values)
    if isinstance(family, Simplex) and how in ("right", "left"):  # η and θ lose a tiny first share
        with np.errstate(invalid="ignore"):
            mean = groups.means(p.arguments[how == "left"])
            shares = mean if how == "right" else softmax(mean, axis=-1)
        if how == "right" or (np.isfinite(shares).all() and not np.isfinite(p.natural).all()):
            return Distribution(family, (shares,))
    # Far from the origin, both kinds of coordinate lose the members' widths.
    origins = groups.means(np.asarray(p.params[family.location])) if family.location else None

    def members(which: Which) -> Distribution:
        return p[which] if origins is None else p[which].shifted(-origins[groups.labels[which]])

    found = Distribution.at_expectation(family, groups.means(lambda i: members(i).expectation))
    found = _widened(found)
    if how != "right":
        found = _other_centroids(members(slice(None)), groups, how, found)
    return found if origins is None else found.shifted(origins)


def _widened(p: Distribution) -> Distribution:
    """Members that are 1e8 widths apart leave float64 no room for their width across the gap."""
    if p.family != Gaussian() or linalg.has_cholesky(p.values[1]).all():
        return p
    mean, cov = p.values
    d = mean.shape[-1]
    return Distribution(p.family, (mean, cov * (1 + 1e-15 * d * np.eye(d))))


def _other_centroids(
    p: Distribution, groups: Groups, how: str | float, right: Distribution
) -> Distribution:
    family = p.family
    with np.errstate(invalid="ignore"):
        natural = groups.means(p.natural)
    if how == "left" and not np.isnan(natural).any() and family.has_natural(natural).all():
        return Distribution.at_natural(family, natural)
    if isinstance(how, float):
        return _skew_jensen(p, groups, how, right)
    if not np.isfinite(natural).all():
        raise ValueError(
            "some members are on their family's boundary, infinitely far from a centroid"
        )
    if isinstance(family, Gaussian) and family.structure.ndim == 2:
        return _gaussian_jeffreys(Distribution.at_natural(family, natural), right)
    theta, eta = (x.reshape(math.prod(right.shape), -1) for x in (natural, right.expectation))
    found = of_arrays.symmetric(LogNormalizer(family), theta, eta)
    return Distribution.at_natural(family, found.reshape(natural.shape))


def _skew_jensen(
    p: Distribution, groups: Groups, share: float, start: Distribution
) -> Distribution:
    """η ← the mean η of the members ∝ c^share·p^(1 − share)."""
    family = p.family

    def step(eta: Array) -> Array:
        centres = Distribution.at_expectation(family, eta)[groups.labels]
        with np.errstate(all="ignore"):
            mixed, exists = family.geometric_mean(centres, p, np.full(p.shape, share))
        if not exists.all():
            raise ValueError("some members have no outcome in common with their centroid")
        return groups.means(mixed.expectation)

    eta = of_arrays.fixed_point(step, start.expectation, of_arrays.PRECISE * (1 - share))
    return Distribution.at_expectation(family, eta)


@dataclass(frozen=True)
class Iterated:
    """The centroid under the skew Jensen divergence J, in which it has the power `share`; or under
    an alpha divergence, which is 1 − e^(−J) to scale, and so multiplies the weights by e^(−J)."""

    share: float
    is_alpha: bool

    def __call__(self, p: Distribution, groups: Groups) -> Distribution:
        found = [centroids(p, groups, self.share)]

        def step(_: Array) -> Array:
            found[0], losses = self.step(p, groups, found[0])
            return 1 + np.log1p(np.minimum(losses, 1e300))[None]

        if self.is_alpha:
            of_arrays.fixed_point(step, np.zeros((1, len(p))), 1e-12)
        return found[0]

    def step(
        self, p: Distribution, groups: Groups, centres: Distribution
    ) -> tuple[Distribution, Array]:
        """Better centres, and each member's J from its old one."""
        own, least = centres[groups.labels], np.full(groups.k, np.inf)
        losses = skew_jensen(own, p, self.share)
        if self.is_alpha:
            counted = losses if groups.weights is None else np.where(groups.weights, losses, np.inf)
            np.minimum.at(least, groups.labels, counted)
            groups = _reweighted(groups, np.exp(least[groups.labels] - counted))
        return centroids(_geometric_means(own, p, self.share), groups, "right"), losses


def _geometric_means(c: Distribution, p: Distribution, share: float) -> Distribution:
    """The members ∝ c^share·p^(1 − share), factor by factor."""
    family = p.family
    if isinstance(family, Product):
        factors = zip(family.split(c), family.split(p), strict=True)
        return Product.of(*(_geometric_means(a, b, share) for a, b in factors))
    if isinstance(family, Independent):
        columns = _geometric_means(family.columns(c), family.columns(p), share)
        return Distribution(family, columns.values)
    with np.errstate(all="ignore"):
        return family.geometric_mean(c, p, np.full(p.shape, share))[0]


def _t_centres(p: Distribution, groups: Groups) -> Distribution:
    return centroids(p, _reweighted(groups, 1 / total_norm(p)), "left")


def _power_of_centre(side: str, alpha: float) -> float:
    checks.check_number(alpha, "alpha", 0, exclusive=True, below=1)
    if side == "symmetric" and alpha != 0.5:
        raise ValueError(f"with alpha={alpha}, this centroid takes side='left' or 'right'")
    return float(alpha if side == "left" else 1 - alpha)


def _reweighted(groups: Groups, factors: Array) -> Groups:
    weights = factors if groups.weights is None else groups.weights * factors
    return Groups(groups.labels, weights, groups.k)


def _gaussian_jeffreys(left: Distribution, right: Distribution) -> Distribution:
    """The best covariance for a mean is in closed form, and the best mean for a covariance."""
    (narrow_mean, narrow), (wide_mean, wide) = left.values, right.values
    precision = linalg.inverse(narrow)

    def covariance(mean: Array) -> Array:
        return linalg.geometric_mean(
            wide + linalg.outer(mean - wide_mean, mean - wide_mean), precision
        )

    def step(mean: Array) -> Array:
        own = linalg.inverse(covariance(mean))
        pull = linalg.apply(precision, narrow_mean) + linalg.apply(own, wide_mean)
        return np.linalg.solve(precision + own, pull[..., None])[..., 0]

    width = np.sqrt(linalg.diagonal(narrow))  # a step is small or large next to this
    mean = of_arrays.fixed_point(
        lambda z: step((z - 1) * width) / width + 1, narrow_mean / width + 1, 1e-13
    )
    mean = (mean - 1) * width
    return Distribution(left.family, (mean, covariance(mean)))
