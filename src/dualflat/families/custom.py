"""A family of your own, from four formulas."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from dualflat.families import integration
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.numeric import legendre
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import LARGEST, REAL
from dualflat.numeric.limits import jacobian


class CustomFamily(Family):
    """The base class for an exponential family of your own.

    The density is p(x) = exp(⟨t(x), θ⟩ − F(θ) + k(x)). A subclass defines `statistic` t,
    `log_normalizer` F and its `gradient`, and `carrier` k unless that is 0. F must be NaN or
    infinite outside its domain. The family's one parameter is `natural`, which is θ.

    Attributes
    ----------
    support : one of `families.domains`
        The values that an observation can take. By default they are all real numbers.
    event_ndim : int
        Set it to 1 if an observation is a vector.
    inside : array, optional
        A valid θ, from which Newton's method starts if it cannot guess one.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import families
    >>> class Waiting(families.CustomFamily):  # the exponential distribution, with θ = −rate
    ...     support = families.domains.POSITIVE
    ...
    ...     def statistic(self, x):
    ...         return x
    ...
    ...     def log_normalizer(self, theta):
    ...         return -np.log(-theta)
    ...
    ...     def gradient(self, theta):
    ...         return -1 / theta
    >>> print(Waiting().fit([1, 2, 3]).natural.round(3))
    -0.5
    """

    inside: ClassVar[ArrayLike | None] = None  # a θ in the domain, if the usual guesses fail

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(f'{n}={v!r}' for n, v in self._fixed().items())})"

    def __eq__(self, other: object) -> bool:
        if self is other or type(other) is not type(self):
            return self is other
        mine, theirs = self._fixed(), other._fixed()
        return mine.keys() == theirs.keys() and all(
            np.array_equal(mine[n], theirs[n]) for n in mine
        )

    def _fixed(self) -> dict[str, Any]:
        """A subclass may keep its arguments as plain attributes, which a dataclass would miss."""
        kept = vars(self).items()
        return {n: v for n, v in kept if not isinstance(getattr(type(self), n, 0), cached_property)}

    def __hash__(self) -> int:
        return hash(type(self))

    @abstractmethod
    def gradient(self, natural: Array) -> Array:
        """∇F(θ)"""

    @cached_property
    def scalar_statistic(self) -> bool:
        low, high = self.interval
        probe = low + 1 if low > -LARGEST else min(high - 1, 0)
        with np.errstate(all="ignore"):
            return not self.event_ndim and np.ndim(self.statistic(np.array([float(probe)]))) == 1

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        return {"natural": Parameter(REAL, 0 if self.scalar_statistic else 1)}

    def checked(self, values: Params) -> tuple[Family, Params]:
        if not self.has_natural(values[0]).all():
            raise ValueError(f"the log-normaliser of {self.name} is not finite at {values[0]}")
        return self, values

    def event_shape(self, values: Params) -> Size:
        return (self.dimension or values[0].shape[-1],) if self.event_ndim else ()

    def has_natural(self, natural: Array) -> Array:
        with np.errstate(all="ignore"):
            return np.asarray(np.isfinite(self.log_normalizer(natural)))

    def natural(self, natural: Array) -> Array:
        return natural

    def expectation(self, natural: Array) -> Array:
        return self.gradient(natural)

    def params_from_natural(self, natural: Array) -> Params:
        return (natural,)

    def params_from_expectation(self, expectation: Array) -> Params:
        flat = np.reshape(expectation, (-1, 1 if self.scalar_statistic else expectation.shape[-1]))
        start = None if self.inside is None else np.ravel(self.inside)
        found = legendre.inverse_gradient(self._flat(self.log_normalizer), self._slope, flat, start)
        return (found.reshape(np.shape(expectation)),)

    def log_density(self, x: Array, natural: Array) -> Array:
        return (
            self._inner(self.statistic(x), natural) - self.log_normalizer(natural) + self.carrier(x)
        )

    def kl(self, p: Distribution, q: Distribution) -> Array:
        rise = self.log_normalizer(q.natural) - self.log_normalizer(p.natural)
        return np.maximum(rise - self._inner(q.natural - p.natural, p.expectation), 0)

    def fisher(self, natural: Array) -> Array:
        def slope(flat: Array) -> Array:
            return np.where(
                self._flat(self.has_natural)(flat)[..., None], self._slope(flat), np.nan
            )

        matrices = jacobian(slope, natural[..., None] if self.scalar_statistic else natural)
        return matrices[..., 0, 0] if self.scalar_statistic else (matrices + matrices.mT) / 2

    def sample(self, rng: np.random.Generator, size: Size, natural: Array) -> Array:
        members, levels = self._scalar_members(natural, "sample"), rng.random(size)
        result = np.empty(size, dtype=np.int64 if self.support.whole else float)
        for index in np.ndindex(members.shape):
            result[..., *index] = integration.quantiles(members[index], levels[..., *index])
        return result

    def mean(self, natural: Array) -> Array:
        members = self._scalar_members(natural, "mean")
        return integration.for_each(lambda p: integration.expected(p, lambda x: x), members)

    def variance(self, natural: Array) -> Array:
        def one(p: Distribution) -> float:
            mean = p.mean()
            return integration.expected(p, lambda x: (x - mean) ** 2)

        return integration.for_each(one, self._scalar_members(natural, "variance"))

    def likeliest(self, x: Array) -> None:
        return None

    def _scalar_members(self, natural: Array, formula: str) -> Distribution:
        if self.event_ndim:
            raise NotImplementedError(
                f"{self.name} is a family of vectors, so it must define `{formula}`"
            )
        return Distribution(self, (natural,))

    def _inner(self, a: Array, b: Array) -> Array:
        return a * b if self.scalar_statistic else np.vecdot(a, b)

    def _flat(self, function: Callable[[Array], Array]) -> Callable[[Array], Array]:
        return (lambda flat: function(flat[..., 0])) if self.scalar_statistic else function

    def _slope(self, flat: Array) -> Array:
        return (
            self.gradient(flat[..., 0])[..., None] if self.scalar_statistic else self.gradient(flat)
        )
