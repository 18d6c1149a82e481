"""An immutable batch of members of one family."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, compact, generator, read_only

if TYPE_CHECKING:
    from dualflat.families.family import Family

Coordinates = Literal["natural", "expectation"]


class Distribution:
    """Members of a family, made by its `at`, `from_natural`, `from_expectation` or `fit`.

    It indexes and broadcasts like an array of shape `shape`, and keeps the coordinates that it
    was built from, so that a value which is exact in them stays exact.
    """

    def __init__(
        self,
        family: Family,
        values: tuple[Array, ...],
        source: tuple[Coordinates, Array] | None = None,
    ) -> None:
        """Wrap valid parameter values of one batch shape. Nothing is checked or copied."""
        self._family, self._source = family, source
        self._values = tuple(read_only(np.asarray(value)) for value in values)

    @classmethod
    def from_params(cls, family: Family, params: Mapping[str, ArrayLike]) -> Distribution:
        if params.keys() != family.parameters.keys():
            raise ValueError(
                f"{family.name} takes {' and '.join(family.parameters)}, "
                f"but was given {' and '.join(params) or 'nothing'}"
            )
        values = [_copy(checks.as_floats(params[name], name)) for name in family.parameters]
        return cls(family, _checked(family, values))

    @classmethod
    def from_coordinates(cls, family: Family, kind: Coordinates, given: ArrayLike) -> Distribution:
        point = _copy(checks.as_floats(given, kind))
        convert = (
            family.params_from_natural if kind == "natural" else family.params_from_expectation
        )
        try:
            with np.errstate(all="ignore"):
                values = _checked(family, [np.asarray(value) for value in convert(point)])
        except (ValueError, IndexError) as error:
            raise ValueError(f"no {family.name} has this {kind} parameter: {error}") from None
        return cls(family, values, (kind, point))

    @property
    def family(self) -> Family:
        return self._family

    @property
    def values(self) -> tuple[Array, ...]:
        """The usual parameters, in the family's order."""
        return self._values

    @property
    def params(self) -> dict[str, Array]:
        """The usual parameters, by name."""
        return {name: v[()] for name, v in zip(self.family.parameters, self._values, strict=True)}

    @property
    def natural(self) -> Array:
        """θ"""
        return self._coordinates("natural")

    @property
    def expectation(self) -> Array:
        """η = E[t(x)]"""
        return self._coordinates("expectation")

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch shape: () for a single member."""
        first, parameter = self._values[0], next(iter(self.family.parameters.values()))
        return first.shape[: first.ndim - parameter.ndim]

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one observation."""
        return self._values[0].shape[-1:] * self.family.event_ndim

    def logpdf(self, x: ArrayLike) -> Array:
        """The log-density or log-probability, −inf outside the support.

        The leading axes of `x` broadcast against the batch.
        """
        family, x = self.family, checks.as_floats(x, "x")
        if x.shape[x.ndim - family.event_ndim :] != self.event_shape:
            raise ValueError(f"x has shape {x.shape}, but must end in {self.event_shape}")
        with np.errstate(all="ignore"):
            result = family.log_density(x, *self._values)
            inside = family.support.admits(x, family.event_ndim)
        return (result if inside.all() else np.where(inside, result, -np.inf))[()]

    def pdf(self, x: ArrayLike) -> Array:
        return np.exp(self.logpdf(x))

    def sample(self, n: int | None = None, random_state: Seed = None) -> Array:
        """Draws of shape (n, *shape, *event_shape); with no `n`, one draw from each member."""
        if n is not None:
            checks.check_number(n, "n", 0, whole=True)
        shape = (() if n is None else (n,)) + self.shape + self.event_shape
        return self.family.sample(generator(random_state), shape, *self._values)[()]

    def mean(self) -> Array:
        return np.array(self.family.mean(*self._values))[()]

    def var(self) -> Array:
        """The variance of each coordinate."""
        return np.array(self.family.variance(*self._values))[()]

    def cov(self) -> Array:
        """The covariance matrix; for a scalar family, the variance."""
        return np.array(self.family.covariance_matrix(*self._values))[()]

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a single distribution has no length")
        return self.shape[0]

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Distribution]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, index: Any) -> Distribution:
        index = index if isinstance(index, tuple) else (index,)
        batch_ndim = len(self.shape)

        def select(value: Array) -> Array:
            event = value.shape[batch_ndim:]
            if value.size and event and not any(value.strides[:batch_ndim]):
                # One matrix that the whole batch shares is still stored once.
                batch = np.broadcast_to(0, self.shape)[index].shape
                return np.broadcast_to(value[(0,) * batch_ndim], batch + event)
            return np.asarray(value[(*index, *[slice(None)] * len(event))])

        source = self._source and (self._source[0], select(self._source[1]))
        return Distribution(self.family, tuple(map(select, self._values)), source)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Distribution)
            and self.family == other.family
            and all(map(np.array_equal, self._values, other._values))
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Distribution, (self.family, self._values, self._source)

    def __repr__(self) -> str:
        shown = (
            f"{name}={np.array2string(value, precision=6, threshold=20, separator=', ')}"
            for name, value in zip(self.family.parameters, self._values, strict=True)
        )
        return f"{self.family!r}.at({', '.join(' '.join(text.split()) for text in shown)})"

    def _coordinates(self, kind: Coordinates) -> Array:
        if self._source is not None and self._source[0] == kind:
            return read_only(self._source[1])[()]
        with np.errstate(divide="ignore"):  # θ is infinite on the boundary
            return read_only(np.asarray(getattr(self.family, kind)(*self._values)))[()]


def _copy(array: Array) -> Array:
    """A private copy, in which a broadcast value is still stored once."""
    stored = compact(array)
    return (
        np.array(stored)
        if stored.shape == array.shape
        else np.broadcast_to(stored.copy(), array.shape)
    )


def _checked(family: Family, values: list[Array]) -> tuple[Array, ...]:
    """Parameter values, checked against their domains and broadcast to one batch shape."""
    declared = list(family.parameters.items())
    shapes = " and ".join(
        f"{name} {v.shape}" for (name, _), v in zip(declared, values, strict=True)
    )
    cuts = [v.ndim - parameter.ndim for (_, parameter), v in zip(declared, values, strict=True)]
    for (name, parameter), cut in zip(declared, cuts, strict=True):
        if cut < 0:
            raise ValueError(f"{family!r} needs {parameter.ndim} or more axes in {name}: {shapes}")
    sizes = {size for v, cut in zip(values, cuts, strict=True) for size in v.shape[cut:]}
    if len(sizes) > 1 or 0 in sizes or (family.dimension and sizes != {family.dimension}):
        raise ValueError(f"the shapes {shapes} do not fit the dimension of {family!r}")
    try:
        batch = np.broadcast_shapes(*(v.shape[:cut] for v, cut in zip(values, cuts, strict=True)))
    except ValueError:
        raise ValueError(f"the batch axes of {shapes} do not broadcast") from None
    for i, (name, parameter) in enumerate(declared):
        checks.check_values(values[i], parameter.domain, parameter.ndim, family.name, name)
        if parameter.domain.tidy:
            values[i] = parameter.domain.tidy(values[i])
    return tuple(
        v if v.shape[:cut] == batch else np.broadcast_to(v, batch + v.shape[cut:])
        for v, cut in zip(values, cuts, strict=True)
    )
