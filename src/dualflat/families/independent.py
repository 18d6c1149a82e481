"""One scalar family on several independent columns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.families.distribution import Distribution
from dualflat.families.family import Family, Parameter, Params, Size
from dualflat.families.registry import as_family
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import Domain
from dualflat.numeric.linalg import block_diagonal


@dataclass(frozen=True, init=False, repr=False)
class Independent(Family):
    """Several independent columns, each from the same scalar family.

    Each parameter ends in an axis of length d. t, θ and η list the first column's entries, then the
    second's, and so on. A mixture estimator makes this family by itself, when it is given a scalar
    family and several columns.

    Parameters
    ----------
    family : Family or str
        The family of one column.
    d : int
        The number of columns.

    Examples
    --------
    >>> from dualflat import families
    >>> print(families.Independent("poisson", 2).fit([[1, 10], [3, 20]]).params["rate"])
    [ 2. 15.]
    """

    base: Family
    d: int

    event_ndim = 1

    def __init__(self, family: Family | str, d: int) -> None:
        object.__setattr__(self, "base", as_family(family))
        object.__setattr__(self, "d", d)
        checks.check_number(d, "d", 1, whole=True)
        if self.base.event_ndim:
            raise ValueError(f"Independent needs a scalar family, and {self.base.name} is not one")
        object.__setattr__(self, "name", self.base.name)
        object.__setattr__(self, "location", self.base.location)

    def __repr__(self) -> str:
        return f"Independent({self.base!r}, {self.d})"

    @cached_property
    def parameters(self) -> Mapping[str, Parameter]:
        return {name: Parameter(p.domain, p.ndim + 1) for name, p in self.base.parameters.items()}

    @property
    def support(self) -> Domain:
        return self.base.support

    @property
    def identity_statistic(self) -> bool:
        return self.base.identity_statistic

    @property
    def dimension(self) -> int:
        return self.d

    @property
    def factor(self) -> Family:
        return self.base

    @property
    def has_carrier(self) -> bool:
        return self.base.has_carrier

    @property
    def is_exponential(self) -> bool:
        return self.base.is_exponential

    def statistic(self, x: Array) -> Array:
        return self._join(self.base.statistic(x))

    def carrier(self, x: Array) -> Array:
        return np.sum(self.base.carrier(x), axis=-1)

    def log_normalizer(self, natural: Array) -> Array:
        return self.base.log_normalizer(self._split(natural)).sum(axis=-1)

    def natural(self, *params: Array) -> Array:
        return self._join(self.base.natural(*params))

    def expectation(self, *params: Array) -> Array:
        return self._join(self.base.expectation(*params))

    def params_from_natural(self, natural: Array) -> Params:
        return self.base.params_from_natural(self._split(natural))

    def params_from_expectation(self, expectation: Array) -> Params:
        return self.base.params_from_expectation(self._split(expectation))

    def log_density(self, x: Array, *params: Array) -> Array:
        return self.base.log_density(x, *params).sum(axis=-1)

    def arguments(self, p: Distribution) -> Params:
        return self.columns(p).arguments

    def kl(self, p: Distribution, q: Distribution) -> Array:
        return self.base.kl(self.columns(p), self.columns(q)).sum(axis=-1)

    def entropy(self, p: Distribution) -> Array:
        return self.base.entropy(self.columns(p)).sum(axis=-1)

    def log_power_integral(self, p: Distribution, s: float) -> Array:
        return self.base.log_power_integral(self.columns(p), s).sum(axis=-1)

    def fisher(self, *params: Array) -> Array:
        blocks = self.base.fisher(*params)
        blocks = blocks[..., None, None] if self.base.scalar_statistic else blocks
        return block_diagonal(list(np.moveaxis(blocks, -3, 0)))

    def rao(self, p: Distribution, q: Distribution) -> Array | None:
        parts = self.base.rao(self.columns(p), self.columns(q))
        return None if parts is None else np.linalg.norm(parts, axis=-1)

    def has_natural(self, natural: Array) -> Array:
        return np.asarray(self.base.has_natural(self._split(natural)).all(axis=-1))

    def crowds_edge(self, p: Distribution) -> bool:
        return self.base.crowds_edge(self.columns(p))

    def sample_statistics(self, rng: np.random.Generator, p: Distribution) -> Array:
        return self._join(self.base.sample_statistics(rng, self.columns(p)))

    def split(self, p: Distribution) -> list[Distribution]:
        columns = self.columns(p)
        return [columns[..., c] for c in range(self.d)]

    def checked(self, values: Params) -> tuple[Family, Params]:
        for (name, parameter), value in zip(self.parameters.items(), values, strict=True):
            if value.shape[-parameter.ndim] != self.d:
                raise ValueError(f"{name} {value.shape} does not fit the dimension of {self!r}")
        base, values = self.base.checked(values)
        return Independent(base, self.d), values

    def event_shape(self, values: Params) -> Size:
        return (self.d,)

    def is_like(self, other: Family) -> bool:
        return self.base.is_like(other)

    def for_rows(self, rows: Rows) -> Family:
        return Independent(self.base.for_rows(rows), self.d)

    def columns(self, p: Distribution) -> Distribution:
        """The members of the base family, with the columns as their last batch axis."""
        return Distribution(
            self.base, p.values, p.source and (p.source[0], self._split(p.source[1]))
        )

    def sample(self, rng: np.random.Generator, size: Size, *params: Array) -> Array:
        return self.base.sample(rng, size, *params)

    def mean(self, *params: Array) -> Array:
        return self.base.mean(*params)

    def variance(self, *params: Array) -> Array:
        return self.base.variance(*params)

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        return self._join(
            self.base.floored(self._split(expectation), lambda: self._split(widths()))
        )

    def _split(self, flat: Array) -> Array:
        return flat if self.base.scalar_statistic else flat.reshape(*flat.shape[:-1], self.d, -1)

    def _join(self, parts: Array) -> Array:
        return parts if self.base.scalar_statistic else parts.reshape(*parts.shape[:-2], -1)
