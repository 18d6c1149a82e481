"""An immutable batch of members of one family."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.families import entropies, information, probability
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng, compact, read_only

if TYPE_CHECKING:
    from dualflat.families.family import Family

Coordinates = Literal["natural", "expectation"]
_BLOCK = 1 << 16  # numbers; more are taken in blocks, on threads


class Distribution:
    """One distribution of a family, or a batch of them.

    Get one from a family's `at`, `fit`, `from_natural` or `from_expectation`, and not from this
    constructor, which checks nothing. It cannot be changed. A batch indexes and broadcasts like an
    array of shape `shape`. It keeps the coordinates that it was built from, so that a value which
    is exact in them stays exact.

    Parameters
    ----------
    family : Family
    values : tuple of arrays
        Valid values of the usual parameters, in the family's order and of one batch shape.
    source : ("natural" or "expectation", array), optional
        The coordinates from which those values were worked out.

    Attributes
    ----------
    params : dict of arrays
        The usual parameters, by name.
    natural, expectation : array
        The natural parameter θ, and the expectation parameter η = E[t(x)].
    shape, event_shape : tuple of int
        The shape of the batch, and that of one observation.

    Examples
    --------
    >>> from dualflat import families
    >>> p = families.Poisson().at(rate=[1, 4])
    >>> print(p.shape, p.pdf(0).round(3))
    (2,) [0.368 0.018]
    >>> p[1]
    Poisson().at(rate=4.)
    """

    _shape: tuple[int, ...] | None = None
    _arguments: tuple[Array, ...] | None = None
    _density: Callable[[Array], Array] | None = None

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
        return cls(*_checked(family, values))

    @classmethod
    def from_coordinates(cls, family: Family, kind: Coordinates, given: ArrayLike) -> Distribution:
        point = _copy(checks.as_floats(given, kind))
        convert = (
            family.params_from_natural if kind == "natural" else family.params_from_expectation
        )
        try:
            with np.errstate(all="ignore"):
                family, values = _checked(family, [np.asarray(value) for value in convert(point)])
        except (ValueError, IndexError) as error:
            shown = np.array2string(point, threshold=8, separator=", ")
            raise ValueError(
                f"no {family.name} has the {kind} parameter {shown}: {error}"
            ) from None
        return cls(family, values, (kind, point))

    @classmethod
    def at_natural(cls, family: Family, natural: Array) -> Distribution:
        """The members at a θ that is known to be valid."""
        return cls(family, family.params_from_natural(natural), ("natural", natural))

    @classmethod
    def at_expectation(cls, family: Family, expectation: Array) -> Distribution:
        """The members at an η that is known to be valid."""
        params = family.params_from_expectation(expectation)
        return cls(family, params, ("expectation", expectation))

    @property
    def source(self) -> tuple[Coordinates, Array] | None:
        """The coordinates that this was built from, unless it was its usual parameters."""
        return self._source

    def is_from(self, kind: Coordinates) -> bool:
        return self._source is not None and self._source[0] == kind

    @property
    def arguments(self) -> tuple[Array, ...]:
        """What the family's formulas take."""
        if self._arguments is None:
            self._arguments = self._family.arguments(self)
        return self._arguments

    @property
    def family(self) -> Family:
        """The family that these distributions belong to."""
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
        """The natural parameter θ."""
        return self._coordinates("natural")

    @property
    def expectation(self) -> Array:
        """The expectation parameter η = E[t(x)], the mean of the sufficient statistic."""
        return self._coordinates("expectation")

    @property
    def shape(self) -> tuple[int, ...]:
        """The batch shape, which is () for a single distribution."""
        if self._shape is None:
            first, parameter = self._values[0], next(iter(self.family.parameters.values()))
            self._shape = first.shape[: first.ndim - parameter.ndim]
        return self._shape

    @property
    def event_shape(self) -> tuple[int, ...]:
        """The shape of one observation."""
        return self.family.event_shape(self._values)

    def logpdf(self, x: ArrayLike) -> Array:
        """The log-density, or for counts the log-probability.

        Parameters
        ----------
        x : array
            Observations, whose leading axes broadcast against the batch.

        Returns
        -------
        array
            It is −inf outside the support.

        Examples
        --------
        >>> from dualflat import families
        >>> print(families.Exponential().at(rate=1).logpdf([2, -1]))
        [ -2. -inf]
        """
        if (
            not isinstance(x, np.ndarray | float)
            and sparse.issparse(x)
            and np.ndim(x) == 2
            and np.shape(x)[0] > 1
            and self.event_shape
            and not self.shape
        ):
            rows = Rows(sparse.csr_array(x))
            spans = rows.spans(max(1, 4 * _BLOCK // rows.columns))
            return np.concatenate(gather(lambda span: self.logpdf(rows.block(span)), spans))
        family, x = self.family, checks.as_floats(x, "x")
        if x.shape[x.ndim - family.event_ndim :] != self.event_shape:
            raise ValueError(f"x has shape {x.shape}, but must end in {self.event_shape}")
        if x.size <= _BLOCK or x.ndim <= family.event_ndim + len(self.shape):
            return self._logpdf(x)[()]
        return np.concatenate(gather(lambda span: self._logpdf(x[span]), _spans(x.shape)))

    def pdf(self, x: ArrayLike) -> Array:
        """The density, or for counts the probability."""
        return np.exp(self.logpdf(x))

    def log_probability(self, lower: ArrayLike = -np.inf, upper: ArrayLike = np.inf) -> Array:
        """log P(lower ≤ x ≤ upper) for a scalar family, accurate far into either tail.

        Parameters
        ----------
        lower, upper : array, optional
            The ends, which are both included. They broadcast against the batch.

        Returns
        -------
        array

        Examples
        --------
        >>> from dualflat import families
        >>> print(families.Normal().at(mean=0, sd=1).log_probability(lower=30).round(2))
        -454.32
        """
        if self.event_shape:
            raise ValueError(f"log_probability needs a family of one number, not {self.family!r}")
        ends = checks.as_floats(lower, "lower"), checks.as_floats(upper, "upper")
        if (ends[0] > ends[1]).any():
            raise ValueError("lower must not be above upper")
        first, last = (np.atleast_1d(x) for x in np.broadcast_arrays(*ends))
        shape = np.broadcast_shapes(*(x.shape for x in ends), self.shape)
        return probability.log_probability(self, first, last).reshape(shape)[()]

    def sample(self, n: int | None = None, random_state: Seed = None) -> Array:
        """Draw observations.

        Parameters
        ----------
        n : int, optional
            The number of draws from each distribution. By default there is one, with no axis for
            it.
        random_state : int or Generator, optional

        Returns
        -------
        array of shape (n, ...)
            The axes after the first are `shape` and then `event_shape`.

        Examples
        --------
        >>> from dualflat import families
        >>> families.Poisson().at(rate=[1, 4]).sample(100, random_state=0).shape
        (100, 2)
        """
        if n is not None and not (type(n) is int and n >= 0):
            checks.check_number(n, "n", 0, whole=True)
        shape = (() if n is None else (n,)) + self.shape + self.event_shape
        checks.check_memory(2 * math.prod(shape), "this sample", "draw it in batches")
        rng, draw, arguments = as_rng(random_state), self._draw, self.arguments
        if n is None or math.prod(shape) <= _BLOCK:
            return draw(rng, shape, *arguments)[()]
        # Each block has a stream of its own, so that threads cannot change the result.
        spans = _spans(shape)
        jobs = list(zip(spans, rng.integers(2**63, size=len(spans)), strict=True))

        def block(job: tuple[slice, int]) -> Array:
            return draw(as_rng(job[1]), (job[0].stop - job[0].start, *shape[1:]), *arguments)

        return np.concatenate(gather(block, jobs))

    def mean(self) -> Array:
        """The mean of each distribution."""
        return self._moment(self.family.mean)

    def var(self) -> Array:
        """The variance of each coordinate."""
        return self._moment(self.family.variance)

    def cov(self) -> Array:
        """The covariance matrix of a vector; for a number or a matrix, the same as `var`."""
        return self._moment(self.family.covariance_matrix)

    def entropy(self, alpha: float = 1.0, beta: float = 1.0) -> Array:
        """The entropy in nats: Shannon's, Rényi's, Tsallis's, or Sharma and Mittal's.

        Parameters
        ----------
        alpha : float, default 1
            The order. Any other than 1 gives Rényi's entropy, which is infinite if ∫p^α diverges.
        beta : float, default 1
            Any other than 1 gives Sharma and Mittal's entropy, which is Tsallis's if `beta` equals
            `alpha`.

        Returns
        -------
        array

        Examples
        --------
        >>> from dualflat import families
        >>> print(families.Bernoulli().at(p=0.5).entropy().round(3))
        0.693
        """
        return np.asarray(entropies.entropy(self, alpha, beta))[()]

    def fisher_information(self, coordinates: str = "natural") -> Array:
        """The Fisher information of one observation.

        Parameters
        ----------
        coordinates : {"natural", "expectation", "params"}, default "natural"
            θ, η or the usual parameters.

        Returns
        -------
        array
            A matrix for each distribution, or a number if the family has one parameter.

        Examples
        --------
        >>> from dualflat import families
        >>> print(families.Poisson().at(rate=4).fisher_information("params").round(3))
        0.25
        """
        return information.fisher_information(self, coordinates)[()]

    def cramer_rao(self, n: float = 1, coordinates: str = "params") -> Array:
        """The Cramér-Rao bound: the least covariance that an unbiased estimate can have.

        Parameters
        ----------
        n : float, default 1
            The number of observations.
        coordinates : {"natural", "expectation", "params"}, default "params"
            θ, η or the usual parameters.

        Returns
        -------
        array

        Examples
        --------
        >>> from dualflat import families
        >>> print(families.Poisson().at(rate=4).cramer_rao(100).round(3))
        0.04
        """
        return information.cramer_rao(self, n, coordinates)[()]

    def amari_chentsov(self) -> Array:
        """The tensor ∂_i ∂_j ∂_k F(θ), which is the third central moment of t(x)."""
        return information.amari_chentsov(self)[()]

    def to_scipy(self) -> Any:
        """The same distribution, as a frozen one of scipy.stats."""
        from dualflat.families.scipy_bridge import to_scipy

        return to_scipy(self)

    @staticmethod
    def from_scipy(frozen: Any) -> Distribution:
        """Convert a frozen distribution of `scipy.stats`.

        Parameters
        ----------
        frozen : frozen distribution
            One that is shifted out of its family, such as `gamma(2, loc=1)`, is refused.

        Returns
        -------
        Distribution

        Examples
        --------
        >>> from dualflat import Distribution
        >>> from scipy import stats
        >>> Distribution.from_scipy(stats.gamma(2, scale=4))
        Gamma().at(shape=2., rate=0.25)
        """
        from dualflat.families.scipy_bridge import from_scipy

        return from_scipy(frozen)

    def broadcast_to(self, shape: tuple[int, ...]) -> Distribution:
        """The same distributions, repeated to fill a batch of this shape."""

        def spread(value: Array) -> Array:
            return np.broadcast_to(value, shape + value.shape[len(self.shape) :])

        source = self._source and (self._source[0], spread(self._source[1]))
        return Distribution(self.family, tuple(map(spread, self._values)), source)

    @staticmethod
    def concatenate(batches: Sequence[Distribution]) -> Distribution:
        """Batches of one family, joined along their first axis."""
        first = batches[0]
        if other := [p.family for p in batches if not first.family.is_like(p.family)]:
            raise ValueError(f"members of {first.family!r} and {other[0]!r} cannot share a batch")
        values = tuple(map(_joined, zip(*(batch.values for batch in batches), strict=True)))
        if not any(batch.is_from("natural") for batch in batches):
            return Distribution(first.family, values)
        return Distribution(
            first.family, values, ("natural", np.concatenate([p.natural for p in batches]))
        )

    def shifted(self, offset: Array) -> Distribution:
        """The members with `offset` added to the family's location parameter."""
        if self.family.location is None:
            raise ValueError(f"{self.family!r} has no location parameter")
        moved = (v + offset if n == self.family.location else v for n, v in self.params.items())
        return Distribution(self.family, tuple(moved))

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
            and (
                not (self.is_from("natural") and other.is_from("natural"))
                or np.array_equal(self.natural, other.natural)
            )
        )

    def stored(self) -> dict[str, Any]:
        """The arguments of `restored`. A value that the batch shares is in them once."""
        values = [compact(value, value.ndim - len(self.shape)) for value in self._values]
        params = dict(zip(self.family.parameters, values, strict=True))
        return {"family": self.family, "shape": self.shape, "params": params, "source": self.source}

    @staticmethod
    def restored(family: Family, shape: Any, params: dict[str, Array], source: Any) -> Distribution:
        """The same members to the last bit, if they pass the usual checks."""
        found = Distribution.from_params(family, params)
        values = [np.asarray(params[name], dtype=float) for name in family.parameters]
        if found.family != family or len(found.shape) != len(shape):
            raise ValueError(f"these parameters are not of {family!r} and shape {shape}")
        if source is not None:
            checks.check_choice(source[0], "the coordinates", ("natural", "expectation"))
            if np.shape(source[1]) != (*shape, *np.shape(found.natural)[len(shape) :]):
                raise ValueError(f"the {source[0]} parameter does not fit the others")
        return _unpickled(family, [(v, shape + v.shape[len(shape) :]) for v in values], source)

    def __reduce__(self) -> tuple[Any, ...]:
        stored = [(compact(value), value.shape) for value in self._values]
        return _unpickled, (self.family, stored, self._source)

    def __repr__(self) -> str:
        shown = (
            f"{name}={np.array2string(value, precision=6, threshold=20, separator=', ')}"
            for name, value in zip(self.family.parameters, self._values, strict=True)
        )
        return f"{self.family!r}.at({', '.join(' '.join(text.split()) for text in shown)})"

    @staticmethod
    def _space(points: Any) -> Any:
        """How `dualflat.geometry`, which knows no family, works on a batch or a list of members."""
        from dualflat.comparison.manifold import Manifold

        return Manifold(points)

    def _draw(self, *arguments: Any) -> Array:
        try:
            return self.family.sample(*arguments)
        except (ValueError, OverflowError):
            if not np.abs(self.mean()).max() > 1e12:
                raise
            raise ValueError(
                f"draws from this {self.family.name} would not fit in 64 bits"
            ) from None

    def _moment(self, formula: Callable[..., Array]) -> Array:
        with np.errstate(over="ignore"):
            return np.array(formula(*self.arguments))[()]

    def _logpdf(self, x: Array) -> Array:
        family = self._family
        with np.errstate(all="ignore"):
            if self._density is None:
                self._density = family.density(*self.arguments)
            result = self._density(x)
            if x.size and checks.is_inside(x, family.support):
                return result
            return np.where(family.support.admits(x, family.event_ndim), result, -np.inf)

    def _coordinates(self, kind: Coordinates) -> Array:
        if self._source is not None and self._source[0] == kind:
            return read_only(self._source[1])[()]
        with np.errstate(divide="ignore"):  # θ is infinite on the boundary
            return read_only(np.asarray(getattr(self.family, kind)(*self.arguments)))[()]


def _unpickled(family: Family, stored: list[tuple[Array, Any]], source: Any) -> Distribution:
    return Distribution(family, tuple(np.broadcast_to(*value) for value in stored), source)


def _joined(values: tuple[Array, ...]) -> Array:
    """A value that all members share is still stored once."""
    if all(not v.strides[0] and np.array_equal(v[:1], values[0][:1]) for v in values):
        return np.broadcast_to(values[0][:1], (sum(map(len, values)), *values[0].shape[1:]))
    return np.concatenate(values)


def _spans(shape: tuple[int, ...]) -> list[slice]:
    step = max(256, _BLOCK // math.prod(shape[1:]))
    return [slice(start, min(start + step, shape[0])) for start in range(0, shape[0], step)]


def _copy(array: Array) -> Array:
    """A private copy, in which a broadcast value is still stored once."""
    stored = compact(array)
    return (
        np.array(stored)
        if stored.shape == array.shape
        else np.broadcast_to(stored.copy(), array.shape)
    )


def _checked(family: Family, values: list[Array]) -> tuple[Family, tuple[Array, ...]]:
    """The family and its parameter values, checked and broadcast to one batch shape."""
    declared = list(zip(family.parameters.items(), values, strict=True))
    for (name, parameter), value in declared:
        if value.ndim < parameter.ndim:
            raise ValueError(
                f"{family!r} needs {parameter.ndim} or more axes in {name}, "
                f"which has shape {value.shape}"
            )
    cuts = [value.ndim - parameter.ndim for (_, parameter), value in declared]
    try:
        batch = np.broadcast_shapes(*(v.shape[:cut] for v, cut in zip(values, cuts, strict=True)))
    except ValueError:
        shapes = " and ".join(f"{name} {value.shape}" for (name, _), value in declared)
        raise ValueError(f"the batch axes of {shapes} do not broadcast") from None
    family, valid = family.checked(tuple(values))
    return family, tuple(
        v if v.shape[:cut] == batch else np.broadcast_to(v, batch + v.shape[cut:])
        for v, cut in zip(valid, cuts, strict=True)
    )
