"""Centroids of distributions, k groups at once.

KL(p : q) is the Bregman divergence B(θ_q : θ_p) of the log-normaliser. So the right centroid is
the mean of η, the left one the mean of θ, and the others come from the same code as for arrays.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from dualflat.comparison.divergences import named, total_norm
from dualflat.comparison.pairs import skew_jensen
from dualflat.engine.groups import Groups, Which
from dualflat.families import Distribution, Gaussian, Independent, Product
from dualflat.families.gaussian_forms import untied
from dualflat.families.simplex import Simplex
from dualflat.families.student import is_low_rank
from dualflat.geometry import centroids as of_arrays
from dualflat.geometry.generator import Generator
from dualflat.numeric import checks, linalg
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import Domain

KINDS = (
    "kl",
    "reverse_kl",
    "jeffreys",
    "bhattacharyya",
    "jensen",
    "alpha",
    "squared_hellinger",
    "total_kl",
)


def centroid_of(
    p: Distribution, weights: Array | None, kind: Any, side: str, options: dict[str, Any]
) -> Distribution:
    """The centroid of a batch of members, under a divergence by name."""
    kind = named(kind)
    checks.check_choice(kind, "the divergence for a centroid of distributions", KINDS)
    share = options.pop("alpha", 0.5) if kind in ("jensen", "alpha") else 0.5
    checks.check_number(share, "alpha", 0, exclusive=True, below=1)
    if options:
        raise ValueError(f"{kind} takes no argument {' or '.join(options)}")
    groups, p = Groups.single(len(p), weights), untied(p) if is_low_rank(p.family) else p
    if kind == "total_kl":
        if side not in ("auto", "left"):
            raise ValueError("total_kl has a centroid here on side='left' alone")
        scaled = (1 if weights is None else weights) / total_norm(p)
        return centroids(p, Groups.single(len(p), scaled), "left")[0]
    if kind in ("bhattacharyya", "jensen", "alpha", "squared_hellinger"):
        if side == "symmetric" and share != 0.5:
            raise ValueError(f"a centroid under {kind} takes side='left' or 'right'")
        share = float(share if side == "left" else 1 - share)
        centre = centroids(p, groups, share)[0]
        return centre if kind in ("bhattacharyya", "jensen") else _alpha(p, weights, share, centre)
    if kind == "jeffreys" or side == "symmetric":
        return centroids(p, groups, "symmetric")[0]
    return centroids(p, groups, "left" if (side == "left") == (kind == "kl") else "right")[0]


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
    if how != "right":
        found = _other_centroids(members(slice(None)), groups, how, found)
    return found if origins is None else found.shifted(origins)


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
    found = of_arrays.symmetric(_LogNormalizer(family), theta, eta)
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


def _alpha(
    p: Distribution, weights: Array | None, share: float, start: Distribution
) -> Distribution:
    """An alpha divergence is 1 − e^(−J) to scale, so its centroid is the skew Jensen one under
    weights that are multiplied by e^(−J)."""
    found = [start]

    def step(_: Array) -> Array:
        losses = skew_jensen(found[0], p, share)
        shares = np.exp(losses.min() - losses) * (1 if weights is None else weights)
        found[0] = centroids(p, Groups.single(len(p), shares), share)[0]
        return 1 + shares[None] / shares.sum()

    of_arrays.fixed_point(step, np.ones((1, len(p))), 1e-11)
    return found[0]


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


@dataclass(frozen=True)
class _LogNormalizer(Generator):
    family: Any

    @property
    def domain(self) -> Domain:
        return Domain("natural parameters", rule=lambda x: self.family.has_natural(self._own(x)))

    def value(self, x: Array) -> Array:
        return self.family.log_normalizer(self._own(x))

    def gradient(self, x: Array) -> Array:
        return self._member(x).expectation.reshape(x.shape)

    def inverse_gradient(self, y: Array) -> Array:
        return Distribution.at_expectation(self.family, self._own(y)).natural.reshape(y.shape)

    def bregman(self, p: Array, q: Array) -> Array:
        return self.family.kl(self._member(q), self._member(p))

    def _own(self, x: Array) -> Array:
        return x[..., 0] if self.family.scalar_statistic else x

    def _member(self, x: Array) -> Distribution:
        return Distribution.at_natural(self.family, self._own(x))
