"""Components with some parameters held at the values that they start with."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np

from dualflat.emissions.dispatch import scoring_for
from dualflat.emissions.emission import Emission, Estimate, Wrapper
from dualflat.emissions.product import ProductEmission
from dualflat.engine.summary import Summary
from dualflat.families import Distribution, Gaussian, Normal
from dualflat.families.forms import FORMS
from dualflat.families.student import core_family, cores_of, is_low_rank
from dualflat.numeric import linalg
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import POSITIVE_DEFINITE, SPHERE

_ZOOMS, _GRID = 9, np.linspace(-1, 1, 33)  # each grid spans two cells of the one before
_REACH = 40.0  # of the first, in the logarithm of a parameter


class Held(NamedTuple):
    """For each component: whether its weight is held, and whether each of its parameters is."""

    start: Any  # the Mixture that has their values
    weights: Array
    parameters: Array  # (parameters, k)

    @classmethod
    def of(cls, fixed: Any, start: Any) -> Self:
        """From a name, a component's number, a list of those, or a dict from numbers to names."""
        k, names = len(start), ["weights", *start.family.parameters]
        is_held = np.zeros((len(names), k), dtype=bool)
        if isinstance(fixed, Mapping):
            pairs = [(j, name) for j, own in fixed.items() for name in _listed(own)]
        else:
            pairs = [(None, x) if isinstance(x, str) else (x, None) for x in _listed(fixed)]
        for j, name in pairs:
            is_number = isinstance(j, Integral) and not isinstance(j, bool) and 0 <= int(j) < k
            if not is_number and (j is not None or name is None):
                raise ValueError(f"fixed has {j!r}, and the components are numbered 0 to {k - 1}")
            if (name := "weights" if name == "weight" else name) not in (None, *names):
                free = ", ".join(map(repr, names))
                raise ValueError(
                    f"fixed has {name!r}, and what {start.family!r} leaves free is {free}"
                )
            is_held[
                slice(1, None) if name is None else names.index(name),
                slice(None) if j is None else j,
            ] = True
        return cls(start, is_held[0], is_held[1:])


def holding(emission: Emission, members: Distribution, is_held: Array) -> Emission:
    if isinstance(emission, ProductEmission):
        factors = members.family.split(members)
        masks = np.split(is_held, np.cumsum([len(p.values) for p in factors])[:-1])
        parts = list(map(holding, emission.parts, factors, masks))
        return ProductEmission(emission.family, emission.rows, parts)
    return Fixed(emission, members, is_held) if is_held.any() else emission


class Fixed(Wrapper):
    """The free parameters are the likeliest that go with the held ones."""

    def __init__(self, inner: Emission, members: Distribution, is_held: Array) -> None:
        super().__init__(inner)
        self._members, self._is_held, self.is_iterative = members, is_held.copy(), True
        # Whether the parameters are a location and a spread, and then any others.
        self._is_centred = inner.pooled.spread is not None and isinstance(
            core_family(self.family).factor, Gaussian | Normal
        )
        form = getattr(core_family(self.family), "form", FORMS["full"])
        if form.is_shared:  # one component's covariance is that of them all
            self._is_held[1] = is_held[1].any()
        spreads = self._is_held[1 : 2 + is_low_rank(self.family)]
        is_divisible = form.is_free and not is_low_rank(self.family)
        if inner.has_prior:
            raise ValueError("of pooled components, fixed can hold only the weights")
        if not (is_divisible or spreads.all() or not spreads.any()):
            raise ValueError(f"of {self.family!r}, fixed holds all the covariances or none")
        self._is_partly = is_held.any(axis=0) & ~is_held.all(axis=0)
        if self._is_partly.any() and not (self._is_centred or self.family.is_exponential):
            raise ValueError(
                f"fixed holds all of a component of {self.family!r}, or none of it. To hold its "
                f"size or shape, give that to the family"
            )

    def update(self, summary: Summary, previous: Estimate | None = None) -> Estimate:
        estimate = self.inner.update(self._about_held_means(summary), previous)
        free = estimate.members
        pairs = zip(self._is_held, self._members.values, free.values, strict=True)
        values = [
            _chosen(is_held, np.reshape(held, own.shape), own) for is_held, held, own in pairs
        ]
        if self._is_partly.any() and not self._is_centred:
            values = self._projected(free, values)
        # A component cannot collapse once its spread, or in most families anything, is held.
        is_safe = self._is_held[1] if self._is_centred else self._is_held.any(axis=0)
        return Estimate(
            Distribution(free.family, tuple(values)), lambda: estimate.collapsed() * ~is_safe
        )

    def n_parameters(self, components: Distribution) -> int:
        total, kinds = self.inner.n_parameters(components), self.family.parameters.values()
        if len(kinds) == 1:
            return total * int(np.count_nonzero(~self._is_held)) // len(components)
        counts = self._is_held.sum(axis=1)
        if isinstance(cores := core_family(components.family), Gaussian) and counts[1] == len(
            components
        ):
            k, d = components.values[0].shape  # the form says what its covariances cost together
            total -= scoring_for(cores).n_parameters(cores_of(components)) - k * d
            counts[1 : len(cores.parameters)] = 0
        for count, kind, value in zip(counts, kinds, components.values, strict=True):
            own = linalg.pack(value[0]) if kind.domain is POSITIVE_DEFINITE else value[0]
            total -= int(count) * (np.size(own) - (kind.domain is SPHERE))
        return total

    def move_gains(self, *_: Any) -> Array:
        raise ValueError("algorithm='hartigan' cannot hold parameters; use 'em' or 'kmle'")

    def _about_held_means(self, summary: Summary) -> Summary:
        if summary.spread is None or not self._is_held[0].any():
            return summary
        held = np.zeros(summary.mean.shape)  # the means of any latent factors are held at 0
        held[:, : self.rows.columns] = self._members.values[0].reshape(len(held), -1)
        mean = _chosen(self._is_held[0], held, summary.mean)
        squares = summary.squares(summary.mean - mean)
        return replace(summary, mean=mean, spread=summary.spread + squares)

    def _projected(self, free: Distribution, values: list[Array]) -> list[Array]:
        """In an exponential family the likeliest member of any subset has the least KL from the
        free estimate. That is convex along a positive parameter, and a direction stays."""
        base = self.family.factor
        for place, kind in enumerate(base.parameters.values()):
            which = self._is_partly & ~self._is_held[place]
            if kind.ndim or kind.domain.low < 0 or not which.any():
                continue
            target, own = Distribution(base, free[which].values), [v[which] for v in values]
            grid, best = (
                _GRID.reshape(-1, *[1] * len(target.shape)) * _REACH,
                np.log(own[place] + 1e-300),
            )
            for zoom in range(_ZOOMS):
                logs = best + grid / 16**zoom
                tried = [np.broadcast_to(v, (len(logs), *v.shape)) for v in own]
                tried[place] = np.exp(logs)
                with np.errstate(all="ignore"):
                    losses = np.fmin(base.kl(target, Distribution(base, tuple(tried))), np.inf)
                best = np.take_along_axis(logs, losses.argmin(axis=0)[None], 0)[0]
            values[place] = np.array(values[place])
            values[place][which] = np.exp(best)
        return values


def _chosen(is_held: Array, held: Array, free: Array) -> Array:
    """A value that all components share is still stored once."""
    return held if is_held.all() else np.where(is_held, held.T, free.T).T if is_held.any() else free


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | set | range | np.ndarray) else [given]
