"""What is to be fitted, and what has been: a mixture, perhaps with a background."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.families import Family, Gaussian, Product, gaps
from dualflat.families.learner import MOST_STRAY, Learner
from dualflat.families.scale import Rounding
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.tables.strays import Background


@dataclass(frozen=True, eq=False)
class Model:
    family: Family
    background: Background | None = None
    rounding: Rounding | None = None  # of the first block, which is Gaussian
    most_stray: float = MOST_STRAY  # 0 holds the background's weight at its least

    def learner(self, rows: Rows) -> Learner:
        learner = self.family.learner(rows)
        learner.background, learner.most_stray = self.background, self.most_stray
        if self.rounding is not None:
            first: Any = getattr(learner, "parts", [learner])[0]
            first.rounding = self.rounding
        return learner

    def covariance_forms(self, d: int) -> dict[str | None, Self]:
        """This model with each form for a leading Gaussian block that does not depend on units."""
        (first, width), *rest = (
            (f, own.stop - own.start) for f, own in gaps.blocks(self.family, d)
        )
        if not isinstance(first, Gaussian):
            return {None: self}
        return {
            form: replace(
                self, family=Product([(Gaussian(form), width), *rest]) if rest else Gaussian(form)
            )
            for form in ("full", "tied", "diag")[: 2 + (width > 1)]
        }


@dataclass(frozen=True, eq=False)
class Groups:
    """It answers as a Mixture does for the criteria, with densities in the user's units."""

    model: Model
    mixture: Mixture
    stray: float = 0.0  # the background's weight
    logged: Array | bool = False  # the columns that are logarithms of the user's

    @classmethod
    def of(cls, model: Model, fitted: Mixture, logged: Array | bool = False) -> Self:
        """From a run's mixture, whose weights leave out the background's."""
        if model.background is None:
            return cls(model, fitted, 0.0, logged)
        whole = Mixture(fitted.weights, fitted.components)
        return cls(model, whole, float(1 - fitted.weights.sum()), logged)

    @property
    def start(self) -> Mixture:
        """The way back."""
        return Mixture.unchecked(self.mixture.weights * (1 - self.stray), self.mixture.components)

    @property
    def n_parameters(self) -> int:
        return self.mixture.n_parameters + bool(self.model.background and self.model.most_stray)

    def log_densities(self, rows: Rows, hard: bool = False) -> Array:
        result = self.mixture.log_densities(rows, hard)
        if self.stray:
            result = np.logaddexp(result + np.log1p(-self.stray), self._strays(rows))
        return result + log_jacobians(rows, self.logged) if np.any(self.logged) else result

    def stray_probabilities(self, rows: Rows) -> Array:
        if not self.stray:
            return np.zeros(len(rows))
        self.mixture.family.check_rows(rows)
        own, other = self.mixture.log_densities(rows) + np.log1p(-self.stray), self._strays(rows)
        return np.exp(other - np.logaddexp(own, other))

    def _strays(self, rows: Rows) -> Array:
        assert self.model.background is not None
        inside = self.mixture.family.row_support.admits(rows.block(), 1)
        scores = self.model.background(rows.exact.block()) + np.log(self.stray)
        return np.where(inside, scores, -np.inf)


def log_jacobians(rows: Rows, logged: Array | bool) -> Array:
    return -np.nansum(rows.exact.table[:, logged], axis=1)
