"""Distributions as the rows of a table, which is what search and clustering work on."""

import itertools
import math
from typing import Any, Self

import numpy as np

from dualflat.comparison import pairs
from dualflat.comparison.log_normalizer import LogNormalizer
from dualflat.engine.sampling import even_positions
from dualflat.families import Distribution, information
from dualflat.families.gaussian_forms import as_full, is_gaussian, untied
from dualflat.families.product import block_members
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import POSITIVE, POSITIVE_DEFINITE

_SAMPLE = 1000  # members that a typical one is averaged from


def as_members(x: Any, name: str) -> Distribution:
    """A Distribution of any shape, from one or from a list of single members.

    Constraints that tie a mixture's components together are dropped, as centres do not obey them.
    """
    if isinstance(x, Distribution):
        return untied(x)
    items = list(x) if isinstance(x, list | tuple) and x else [x]
    for item in items:
        if not isinstance(item, Distribution):
            hint = ", whose Distributions are its `components`" * hasattr(item, "components")
            raise TypeError(
                f"{name} must be a Distribution or a list of them, but it "
                f"{'is' if item is x else 'holds'} a {type(item).__name__}{hint}"
            )
        if item.shape:
            raise ValueError(
                f"{name} must list single members, but holds a batch of shape {item.shape}; "
                f"Distribution.concatenate joins batches"
            )
    items = list(map(untied, items))
    if len(kinds := {p.family for p in items}) > 1 and all(map(is_gaussian, kinds)):
        items = list(map(as_full, items))
    for item in items:
        pairs.alike(items[0], item)
    return Distribution.concatenate([p[None] for p in items])


def as_batch(x: Any, name: str) -> Distribution:
    """Like `as_members`, for one or more members along one axis."""
    p = as_members(x, name)
    if len(p.shape) != 1 or not len(p):
        raise ValueError(f"{name} must be a batch with one axis, but has shape {p.shape}")
    return p


class MemberRows:
    """Each member is a row of its usual parameters, side by side.

    Far from the origin η loses a member's width, so η and θ are those of members that have been
    moved to put `typical` at 0. That changes no divergence.
    """

    def __init__(self, typical: Distribution) -> None:
        self.typical, self.family = typical, typical.family
        ends = itertools.pairwise([0, *itertools.accumulate(v.size for v in typical.values)])
        self._columns = list(itertools.starmap(slice, ends))
        self.width = self._columns[-1].stop
        self._origin = np.concatenate(
            [
                np.ravel(value) * (name == factor.family.location)
                for factor in block_members(typical)
                for name, value in factor.params.items()
            ]
        )

    @classmethod
    def of(cls, p: Distribution) -> Self:
        """For members like those of a batch."""
        some, first = p[even_positions(len(p), min(len(p), _SAMPLE))], cls(p[0])
        return cls(first.members(first.mean(first.flat(some))))

    def mean(self, rows: Array) -> Array:
        """A member amid these: the mean of their parameters, where that is valid."""
        mean = self.members(rows.mean(axis=0))
        values = []
        for kind, own, first in zip(
            self.family.parameters.values(), mean.values, self.members(rows[0]).values, strict=True
        ):
            value = own if kind.domain.admits(own, kind.ndim) else first
            values.append(kind.domain.tidy(value) if kind.domain.tidy else value)
        return self.flat(Distribution(self.family, tuple(values)))

    def checked(self, x: Any, name: str) -> Array:
        """The rows of a user's members, with any batch shape in front."""
        p = as_members(x, name)
        if p.family != self.family and is_gaussian(p.family) and self._is_full_gaussian:
            p = as_full(p)
        if p.family != self.family or p.event_shape != self.typical.event_shape:
            raise ValueError(
                f"{name} must be of {self.family!r} with observations of shape "
                f"{self.typical.event_shape}, but is of {p.family!r} with shape {p.event_shape}"
            )
        checks.check_memory(math.prod(p.shape) * self.width, "these members", "use fewer")
        _check_resolved(p, name)
        return self.flat(p)

    def flat(self, p: Distribution) -> Array:
        sizes = (own.stop - own.start for own in self._columns)
        parts = [v.reshape(*p.shape, size) for v, size in zip(p.values, sizes, strict=True)]
        return np.concatenate(parts, axis=-1)

    def members(self, rows: Array) -> Distribution:
        values = (
            rows[..., own].reshape(rows.shape[:-1] + like.shape)
            for own, like in zip(self._columns, self.typical.values, strict=True)
        )
        return Distribution(self.family, tuple(values))

    def centred(self, rows: Array) -> Distribution:
        return self.members(rows - self._origin)

    def coordinates(self, rows: Array, side: str) -> Array:
        """η for the right side, and θ for the left."""
        p = self.centred(rows)
        return information.flat(p, p.expectation if side == "right" else p.natural)

    def at(self, coordinates: Array, side: str) -> Array:
        """The inverse of `coordinates`, with a row of NaN where there is no such member."""
        u = coordinates.reshape(-1, coordinates.shape[-1])
        rows, generator = np.full((len(u), self.width), np.nan), LogNormalizer(self.family)
        with np.errstate(all="ignore"):
            if len(u) and side == "right":
                rows[:] = self.flat(generator.at_expectation(u))
            elif len(u) and (exists := generator.domain.admits(u, 1)).any():
                rows[exists] = self.flat(generator.at_natural(u[exists]))
            rows[~self.admits(rows)] = np.nan
            if side == "right" and len(kept := np.flatnonzero(~np.isnan(rows[:, 0]))):
                # Given an η that is outside, a solver may stop at some other member.
                back = information.flat(self.typical, self.members(rows[kept]).expectation)
                gaps, sizes = np.abs(back - u[kept]), np.abs(u[kept])
                rows[kept[~(gaps.max(axis=1) <= 1e-8 * sizes.max(axis=1))]] = np.nan
        return (rows + self._origin).reshape(*coordinates.shape[:-1], self.width)

    def admits(self, rows: Array) -> Array:
        """Whether each row of a table holds valid parameters."""
        valid = np.asarray(np.isfinite(rows).all(axis=1))
        for place, kind in enumerate(self.family.parameters.values()):
            if valid.any():
                valid[valid] = kind.domain.admits(
                    self.members(rows[valid]).values[place], kind.ndim
                )
        return valid

    @property
    def limits(self) -> tuple[Array, Array]:
        """The least and the greatest value of each column."""
        ends = [(kind.domain.low, kind.domain.high) for kind in self.family.parameters.values()]
        for place, kind in enumerate(self.family.parameters.values()):
            if kind.domain is POSITIVE_DEFINITE and self.typical.values[place].size == 1:
                ends[place] = POSITIVE.low, POSITIVE.high
        low, high = np.repeat(ends, [value.size for value in self.typical.values], axis=0).T
        return low, high

    def check_interior(self, rows: Array, name: str, job: str) -> None:
        """Refuse a member that rules out an outcome, such as a Poisson of rate 0."""
        if not any(factor.family.support.whole for factor in block_members(self.typical)):
            return
        if (on_boundary := ~np.isfinite(self.coordinates(rows, "left")).all(axis=-1)).any():
            where = f"{name}[{on_boundary.argmax()}]" if on_boundary.ndim else name
            raise ValueError(
                f"{job} needs members off the boundary of their family, but {where} gives some "
                f"outcome a probability of 0, and so is infinitely far from the others"
            )

    @property
    def _is_full_gaussian(self) -> bool:
        return is_gaussian(self.family) and as_full(self.typical).family == self.family


def _check_resolved(p: Distribution, name: str) -> None:
    """A probability cannot hold a logit of 40, as a member that was made from θ does."""
    for factor in block_members(p) if p.is_from("natural") else ():
        if factor.family.support.whole:
            rounded = Distribution(factor.family, factor.values).natural
            if not np.allclose(rounded, factor.natural, rtol=1e-7, atol=1e-7):
                raise ValueError(
                    f"{name} has natural parameters so extreme that the usual parameters of "
                    f"{factor.family.name} cannot hold them; `pairwise` compares such members"
                )
