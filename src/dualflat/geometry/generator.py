"""A convex function F, with its dual coordinates and its Bregman divergence."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from dualflat.numeric import checks, legendre
from dualflat.numeric.arrays import Array, dense, last_sums
from dualflat.numeric.domains import REAL, Domain


class Generator(ABC):
    """A strictly convex function F, which defines a Bregman divergence.

    A subclass needs only `value` and `gradient`, which must broadcast over leading axes. It can
    then be passed wherever the name of a divergence or a generator can.

    Attributes
    ----------
    ndim : int
        The number of axes of one point: 1 for vectors, and 2 for matrices.
    ignores_origin : bool
        Whether shifting both points leaves their divergence unchanged.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import divergence, geometry
    >>> class Quartic(geometry.Generator):
    ...     def value(self, x):
    ...         return np.sum(x**4, axis=-1)
    ...
    ...     def gradient(self, x):
    ...         return 4 * x**3
    >>> print(divergence([2], [1], Quartic()))
    11.0
    """

    ndim = 1
    ignores_origin = False

    @property
    def domain(self) -> Domain:
        return REAL

    @property
    def dual_domain(self) -> Domain:
        return REAL

    @abstractmethod
    def value(self, x: Array) -> Array:
        """F(x)"""

    @abstractmethod
    def gradient(self, x: Array) -> Array:
        """∇F(x)"""

    def inverse_gradient(self, y: Array) -> Array:
        """∇F*(y), by default by Newton's method."""
        y = np.asarray(y, dtype=float)
        shape = y.shape[y.ndim - self.ndim :]

        def value(x: Array) -> Array:
            points = x.reshape(-1, *shape)
            return np.where(self.domain.admits(points, self.ndim), self.value(points), np.nan)

        def gradient(x: Array) -> Array:
            return self.gradient(x.reshape(-1, *shape)).reshape(x.shape)

        flat = y.reshape(-1, int(np.prod(shape)))
        x = legendre.inverse_gradient(value, gradient, flat, self.inner_point(shape))
        if np.isnan(x).any():
            raise ValueError(f"{flat[np.isnan(x[:, 0]).argmax()]} is no gradient of {self!r}")
        return x.reshape(y.shape)

    def inner_point(self, shape: tuple[int, ...]) -> Array | None:
        """A flat point of the domain for Newton's method to start at; None has one guessed."""
        return None

    def bregman(self, p: Array, q: Array) -> Array:
        """B(p : q) = F(p) − F(q) − ⟨p − q, ∇F(q)⟩. This general form errs by 1e-16 of F."""
        with np.errstate(divide="ignore"):
            first, second, slope = self.value(p), self.value(q), self.inner(p - q, self.gradient(q))
        result = first - second - slope
        if (result < -1e-9 * (self.size(p) + self.size(q) + np.abs(slope) + 1)).any():
            raise ValueError(
                f"{self!r} gives a negative divergence: F is not convex, or its gradient is wrong"
            )
        return np.maximum(result, 0)

    def conjugate_at_gradient(self, x: Array) -> Array:
        """F*(∇F(x))"""
        return self.inner(x, self.gradient(x)) - self.value(x)

    def size(self, x: Array) -> Array:
        """The size of the terms that F(x) is summed from."""
        return np.abs(self.value(x)) + np.abs(x).sum(axis=tuple(range(-self.ndim, 0)))

    def inner(self, a: Array, b: Array) -> Array:
        """⟨a, b⟩, with 0 · ∞ as 0."""
        with np.errstate(invalid="ignore"):
            return np.where(a == 0, 0, a * b).sum(axis=tuple(range(-self.ndim, 0)))

    @property
    def edges(self) -> tuple[float, ...]:
        """The values in the domain at which ∇F is infinite."""
        return ()

    @property
    def plain(self) -> "Generator":
        """One with the same divergence, and no affine term for a small gradient to be lost in."""
        return self

    @property
    def whole(self) -> "Generator":
        """The same F, no longer confined to the simplex."""
        return self

    @property
    def conjugate(self) -> "Generator":
        """F*, a generator on the gradients of F."""
        return Conjugate(self)


class Separable(Generator):
    """A generator that is a sum over coordinates, F(x) = Σ f(x_c).

    A subclass gives `term` and `gradient`, which act on each entry of an array. Searches can then
    use a tree, and sparse rows can stay sparse.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import divergence, geometry
    >>> class Cosh(geometry.Separable):
    ...     def term(self, x):
    ...         return np.cosh(x)
    ...
    ...     def gradient(self, x):
    ...         return np.sinh(x)
    >>> print(divergence([1], [0], Cosh()).round(3))
    0.543
    """

    @abstractmethod
    def term(self, x: Array) -> Array:
        """f"""

    def bregman_term(self, p: Array, q: Array) -> Array:
        """f(p) − f(q) − (p − q)·f′(q). Override it with a form that does not cancel."""
        return np.maximum(self.term(p) - self.term(q) - (p - q) * self.gradient(q), 0)

    def value(self, x: Array) -> Array:
        return last_sums(self.term(np.atleast_1d(x)))

    def bregman(self, p: Array, q: Array) -> Array:
        return last_sums(np.atleast_1d(self.bregman_term(p, q)))

    def size(self, x: Array) -> Array:
        return last_sums(np.abs(self.term(x)) + np.abs(x))

    @property
    def is_level_at_zero(self) -> bool:
        """Whether f′(0) = 0, so that the gradient of a sparse row is sparse."""
        return (
            self.domain.low <= 0 <= self.domain.high
            and not self.edges
            and not self.gradient(np.zeros(1))
        )


@dataclass(frozen=True)
class Conjugate(Generator):
    primal: Generator

    def __post_init__(self) -> None:
        object.__setattr__(self, "ndim", self.primal.ndim)

    @property
    def domain(self) -> Domain:
        return self.primal.dual_domain

    @property
    def dual_domain(self) -> Domain:
        return self.primal.domain

    def value(self, y: Array) -> Array:
        x = self.primal.inverse_gradient(y)
        return self.inner(x, np.asarray(y)) - self.primal.value(x)

    def gradient(self, y: Array) -> Array:
        return self.primal.inverse_gradient(y)

    def inverse_gradient(self, x: Array) -> Array:
        return self.primal.gradient(x)

    def bregman(self, p: Array, q: Array) -> Array:
        return self.primal.bregman(self.gradient(q), self.gradient(p))

    @property
    def conjugate(self) -> Generator:
        return self.primal


@dataclass(frozen=True, eq=False, repr=False)
class CustomGenerator(Generator):
    """A generator that is made from two functions of points along the last axis.

    Parameters
    ----------
    function : callable
        F(x); or, if F is a sum over coordinates, its term for each coordinate.
    derivative : callable
        The gradient of F.
    support : Domain, optional
        One of `families.domains`. By default the domain is wherever F is finite.
    inside : array, optional
        A point of the domain, in case the numerical conjugate cannot guess one.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import centroid, geometry
    >>> cosh = geometry.CustomGenerator(np.cosh, np.sinh)
    >>> centroid([[0], [2]], cosh, side="left").round(3)
    array([1.357])
    """

    function: Callable[[Array], Array]
    derivative: Callable[[Array], Array]
    support: Domain = REAL
    inside: ArrayLike | None = None

    def __repr__(self) -> str:
        return f"CustomGenerator({getattr(self.function, '__name__', '…')})"

    @property
    def domain(self) -> Domain:
        if self.support is not REAL:
            return self.support
        return Domain(
            "points at which F is finite, as others are outside its domain", rule=self._is_finite
        )

    def _is_finite(self, x: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.isfinite(self.value(dense(x)))

    def value(self, x: Array) -> Array:
        x = np.atleast_1d(np.asarray(x, dtype=float))
        values = np.asarray(self.function(x))
        if values.shape not in (x.shape, x.shape[:-1]):
            raise ValueError(
                f"F gave shape {values.shape} for points of shape {x.shape}. It must work along "
                f"the last axis, as np.sum(…, axis=-1) does"
            )
        return values.sum(axis=-1) if values.shape == x.shape else values

    def gradient(self, x: Array) -> Array:
        return np.asarray(self.derivative(np.asarray(x, dtype=float)))

    def inverse_gradient(self, y: Array) -> Array:
        y = np.atleast_1d(checks.as_floats(y, "y"))
        with np.errstate(all="ignore"):
            is_separable = np.shape(self.function(y[None])) == (1, *y.shape)
            is_separable = is_separable and np.shape(self.function(np.ones((1, 1)))) == (1, 1)
        # One coordinate at a time costs d, where a whole Hessian would cost d³.
        return (
            super().inverse_gradient(y[..., None])[..., 0]
            if is_separable
            else super().inverse_gradient(y)
        )

    def inner_point(self, shape: tuple[int, ...]) -> Array | None:
        return None if self.inside is None else np.resize(np.asarray(self.inside, float), shape)
