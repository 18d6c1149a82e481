"""Divergences between distributions, as the losses that search and k-means take."""

from typing import Any

import numpy as np

from dualflat.comparison import centroids, divergences
from dualflat.comparison.centroids import Centre
from dualflat.comparison.divergences import Compute
from dualflat.comparison.member_rows import MemberRows
from dualflat.engine.groups import Groups
from dualflat.engine.rows import Rows
from dualflat.families import Binomial, Family, FixedCovarianceGaussian, Poisson
from dualflat.families.simplex import Simplex
from dualflat.geometry.divergences import Measure
from dualflat.geometry.generator import Generator
from dualflat.geometry.losses import Bregman, Divergence
from dualflat.geometry.simplex import OnSimplex
from dualflat.geometry.spaces import OTHER_SIDE
from dualflat.geometry.vector_generators import KullbackLeibler, Logistic, Mahalanobis
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array, Matrix
from dualflat.numeric.domains import REAL


class MemberLoss(Divergence):
    """`compute` compares a point with a centre, in that order."""

    members: MemberRows

    def __init__(self, members: MemberRows, compute: Compute, centre: Centre | None) -> None:
        formula: Any = compute  # of pairs of members, where other measures take pairs of arrays
        super().__init__(Measure(formula, REAL), "right")
        self.members, self._compute, self._centre = members, compute, centre
        self.has_centroid = centre is not None

    def between(self, x: Array, c: Array) -> Array:
        return divergences.between(self.members.members(x), self.members.members(c), self._compute)

    def table(self, x: Matrix, c: Matrix) -> Array:
        return divergences.table(self.members.members(x), self.members.members(c), self._compute)

    def typical(self, points: Array) -> Array:
        return self.members.mean(points)

    def improved(self, rows: Rows, groups: Groups, centres: Array) -> Array:
        if not isinstance(self._centre, centroids.Iterated):
            return self.centroids(rows, groups)
        p, start = self.members.members(rows.table), self.members.members(centres)
        return self.members.flat(self._centre.step(p, groups, start)[0])

    def centroids(
        self, rows: Rows, groups: Groups, start: Array | None = None, tol: float = 0
    ) -> Array:
        assert self._centre is not None
        filled = groups.totals() > 0
        kept = slice(None) if filled.all() else filled[groups.labels]
        weights = None if groups.weights is None else groups.weights[kept]
        used = Groups((filled.cumsum() - 1)[groups.labels[kept]], weights, int(filled.sum()))
        found = np.zeros((groups.k, rows.columns))
        found[filled] = self.members.flat(
            self._centre(self.members.members(rows.table[kept]), used)
        )
        return found


class MemberKL(MemberLoss):
    """KL(p : q) = F*(η_p) + F(θ_q) − ⟨η_p, θ_q⟩, so that one matrix product bounds all pairs."""

    is_affine = True
    accuracy = 1e-9  # which the families' formulas are held to

    def __init__(self, members: MemberRows, side: str) -> None:
        super().__init__(members, divergences.on_side(divergences.kl, side), centroids.kl(side))
        self._sides = ["right", "left"] if side == "symmetric" else [side]

    def of_points(self, x: Array) -> Array:
        return np.hstack([self.members.coordinates(x, side) for side in self._sides])

    def of_centres(self, c: Array) -> Array:
        return np.hstack([self.members.coordinates(c, OTHER_SIDE[side]) for side in self._sides])


def kl_loss(members: MemberRows, side: str) -> Divergence:
    """KL with the centre on one side, by the fastest loss that the family allows."""
    family = members.family
    generator, multiple = generator_of_parameters(family) or (None, 0)
    if generator is not None and multiple == 1:
        loss = Bregman(generator, side)
        loss.members = members
        return loss
    if family.is_exponential:
        return MemberKL(members, side)
    if not family.has_exact_kl:
        raise ValueError(
            f"KL between members of {family!r} is only sampled, so it cannot rank them exactly; "
            f"`pairwise` estimates their table"
        )
    return MemberLoss(members, divergences.on_side(divergences.kl, side), None)


def check_exponential(family: Family, what: str) -> None:
    if not family.is_exponential:
        raise ValueError(f"{family!r} is no exponential family, and has no {what} here")


def generator_of_parameters(family: Family) -> tuple[Generator, int] | None:
    """Where KL is a multiple of a divergence between the usual parameters, its generator and that
    multiple. The code for arrays then applies, which knows what to do with zeros."""
    if isinstance(family, Simplex):
        return OnSimplex(KullbackLeibler()), family.unit
    if isinstance(family, FixedCovarianceGaussian):
        return Mahalanobis(linalg.inverse(np.array(family.cov)) / 2), 1
    if isinstance(family.factor, Binomial):
        return Logistic(), family.factor.trials
    return (KullbackLeibler(), 1) if isinstance(family.factor, Poisson) else None
