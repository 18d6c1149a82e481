"""The interface of an exponential family: p(x) = exp(⟨t(x), θ⟩ − F(θ) + k(x))."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from dualflat.engine.rows import Rows
from dualflat.families.distribution import Distribution
from dualflat.families.learner import Learner
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, namespace
from dualflat.numeric.domains import REAL, Domain

Params = tuple[Array, ...]
Size = tuple[int, ...]


@dataclass(frozen=True)
class Parameter:
    domain: Domain
    ndim: int = 0  # trailing axes that belong to one member; any others are batch axes


@dataclass(frozen=True)
class Family(ABC):
    """A manifold of distributions, given by formulas and no loops.

    Formulas broadcast over leading axes, and take a member's parameters in their declared
    order. t, θ and η are flat along their last axis, unless the statistic is a single number.
    """

    name: ClassVar[str]  # the class's name in snake case
    event_ndim: ClassVar[int] = 0  # axes of one observation
    scalar_statistic: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()

    # Members

    def at(self, **params: ArrayLike) -> Distribution:
        """The members with these parameters, which broadcast against each other."""
        return Distribution.from_params(self, params)

    def from_natural(self, natural: ArrayLike) -> Distribution:
        """The members with natural parameter θ."""
        return Distribution.from_coordinates(self, "natural", natural)

    def from_expectation(self, expectation: ArrayLike) -> Distribution:
        """The members with expectation parameter η = E[t(x)]."""
        return Distribution.from_coordinates(self, "expectation", expectation)

    def fit(self, x: ArrayLike, sample_weight: ArrayLike | None = None) -> Distribution:
        """The member of greatest weighted likelihood, for observations along the first axis.

        Data with no spread in some direction get a floored fit and a CollapseWarning.
        """
        family, rows = self.rows_to_fit(self.as_table(x), sample_weight, "x", x)
        return family.learner(rows).fit()

    # Formulas

    @property
    @abstractmethod
    def parameters(self) -> Mapping[str, Parameter]:
        """The usual parameters, by name."""

    @property
    def support(self) -> Domain:
        return REAL

    @property
    def identity_statistic(self) -> bool:
        """Whether t(x) = x, so that sparse rows can stay sparse."""
        return False

    @property
    def dimension(self) -> int | None:
        """The length of an observation, if the family fixes it rather than its members."""
        return None

    @property
    def factor(self) -> "Family":
        """The family of one column, if the columns are independent and alike."""
        return self

    @abstractmethod
    def statistic(self, x: Array) -> Array:
        """t(x)"""

    def carrier(self, x: Array) -> Array:
        """k(x)"""
        return namespace(x).zeros(x.shape[: x.ndim - self.event_ndim])

    @abstractmethod
    def log_normalizer(self, natural: Array) -> Array:
        """F(θ)"""

    @abstractmethod
    def natural(self, *params: Any, **_: Any) -> Array:
        """θ"""

    @abstractmethod
    def expectation(self, *params: Any, **_: Any) -> Array:
        """η = ∇F(θ)"""

    @abstractmethod
    def params_from_natural(self, natural: Array) -> Params: ...

    @abstractmethod
    def params_from_expectation(self, expectation: Array) -> Params: ...

    @abstractmethod
    def log_density(self, *x_and_params: Any, **_: Any) -> Array:
        """log p(x) for x in the support, in a form that does not cancel."""

    @abstractmethod
    def kl(self, p: Distribution, q: Distribution) -> Array:
        """KL(p : q)"""

    @abstractmethod
    def sample(self, *rng_shape_and_params: Any, **_: Any) -> Array:
        """Draws from a NumPy generator; the shape includes the batch and event axes."""

    @abstractmethod
    def mean(self, *params: Any, **_: Any) -> Array: ...

    @abstractmethod
    def variance(self, *params: Any, **_: Any) -> Array:
        """The variance of each coordinate."""

    def covariance_matrix(self, *params: Any, **_: Any) -> Array:
        variance = self.variance(*params)
        return variance[..., None] * np.eye(variance.shape[-1]) if self.event_ndim else variance

    # Fitting

    @property
    def learner_type(self) -> type[Learner]:
        return Learner

    def learner(self, rows: Rows) -> Learner:
        return self.learner_type(self, rows)

    def floored(self, expectation: Array, widths: Callable[[], Array]) -> Array:
        """The likeliest η that keeps clear of the boundary, where a member would degenerate.

        `widths()` measures the data's within-cluster scale of each entry of t(x).
        """
        return expectation

    def for_rows(self, rows: Rows) -> "Family":
        """The family of one row of this table: a scalar family repeats over several columns."""
        from dualflat.families.independent import Independent

        return (
            Independent(self, rows.columns) if self.event_ndim == 0 and rows.columns > 1 else self
        )

    def as_table(self, x: Any, name: str = "x") -> Any:
        """Observations along the first axis, as a checked table with one row each."""
        if np.ndim(x) <= 1:
            column = checks.as_numbers(x, name).reshape(-1, 1)
            return checks.as_table(column, name)
        return checks.as_table(x, name)

    def rows_to_fit(
        self, table: Any, sample_weight: Any, name: str, original: Any
    ) -> tuple["Family", Rows]:
        """Checked, weighted rows, and the family that describes one of them."""
        rows = Rows(table, checks.as_weights(sample_weight, table.shape[0]))
        if self.support is not REAL and not checks.all_inside(table, self.support):
            names = getattr(original, "columns", None)
            checks.check_table(table, self.support, self.name, name, names, rows.weights)
            rows = rows.take(rows.counted())  # only rows of weight 0 are outside
        if self.dimension not in (None, rows.columns):
            raise ValueError(
                f"{name} has {rows.columns} columns, but {self!r} needs {self.dimension}"
            )
        return self.for_rows(rows), rows
