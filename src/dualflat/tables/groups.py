"""What is to be fitted, and what has been: a mixture, perhaps with a background."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from dualflat.assignments.background import MOST_BACKGROUND, WithBackground
from dualflat.assignments.fixed import FixedWeights
from dualflat.assignments.labelled import LABELS, Labelled
from dualflat.assignments.weights import Assignment
from dualflat.emissions.dispatch import emission_for
from dualflat.emissions.fixed import Held, holding
from dualflat.engine.rows import Rows
from dualflat.families import Family, Gaussian, Product, StudentT
from dualflat.families.conditional import Gate
from dualflat.families.product import blocks
from dualflat.families.scale import Rounding
from dualflat.fitting.em import EMStep, plain
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.numeric.arrays import Array
from dualflat.tables.background import Background


@dataclass(frozen=True, eq=False)
class ModelSpec:
    family: Family
    background: Background | None = None
    rounding: Rounding | None = None  # of the first block, which is Gaussian
    ridge: float | None = None  # added to the variances of that block
    held: Held | None = None
    prior: Any = None  # on the components, as `emission_for` takes it
    weight_prior: Assignment | None = None
    most_background: float = MOST_BACKGROUND  # 0 holds the background's weight at its least

    def em_step(self, rows: Rows, k: int) -> EMStep:
        is_pooled = any(getattr(f, "covariance", "") == "pooled" for f, _ in blocks(self.family, 0))
        if has_gate(self.family) and (is_pooled or self.prior or self.held or self.weight_prior):
            raise ValueError("covariates cannot go with priors, pooled covariances or fixed values")
        emission = emission_for(
            self.family, rows, self.prior, rounding=self.rounding, ridge=self.ridge
        )
        if self.held is not None:
            emission = holding(emission, self.held.start.components, self.held.parameters)
        return EMStep(emission, rows, k, self.assignment(rows))

    def assignment(self, rows: Rows) -> Assignment:
        assignment = self.weight_prior or Assignment()
        if self.background is not None:
            assignment = WithBackground(self.background, rows.size, self.most_background)
        elif self.held is not None and self.held.weights.any():
            assignment = FixedWeights(self.held.start.weights, self.held.weights)
        return Labelled(assignment, rows) if LABELS in rows.aligned else assignment

    def covariance_forms(self, d: int, names: Sequence[str]) -> dict[str | None, Self]:
        """This model with each of some forms for a leading block of Gaussians or t."""
        (first, width), *rest = ((f, own.stop - own.start) for f, own in blocks(self.family, d))
        if not isinstance(first, Gaussian | StudentT):
            return {None: self}
        # In one column, a diagonal form is the same as its full twin.
        names = [name for name in names if width > 1 or name != "diag" or "full" not in names]
        forms = {name: replace(first, covariance=name) for name in names}
        return {
            form: replace(self, family=Product([(own, width), *rest]) if rest else own)
            for form, own in forms.items()
        }


@dataclass(frozen=True, eq=False)
class FittedModel:
    """It answers as a Mixture does for the criteria, with densities in the user's units."""

    model: ModelSpec
    mixture: Mixture
    background: float = 0.0  # the background's weight
    logged: Array | bool = False  # the columns that are logarithms of the user's

    @classmethod
    def of(cls, model: ModelSpec, fitted: Mixture, logged: Array | bool = False) -> Self:
        """From a run's mixture, whose weights leave out the background's."""
        if model.background is None:
            return cls(model, plain(fitted), 0.0, logged)
        whole = Mixture(fitted.weights, fitted.components)
        return cls(model, whole, float(1 - fitted.weights.sum()), logged)

    @property
    def start(self) -> Mixture:
        """As a run holds it, with weights that leave out the background's."""
        return unchecked_mixture(
            self.mixture.weights * (1 - self.background), self.mixture.components
        )

    @property
    def n_parameters(self) -> int:
        has_weight = bool(self.model.background and self.model.most_background)
        return self.mixture.n_parameters + has_weight

    def is_constrained(self, rows: Rows) -> bool:
        """Whether the fit to these rows was told more than their values."""
        return self.model.held is not None or LABELS in rows.aligned or has_gate(self.model.family)

    def log_densities(self, rows: Rows, hard: bool = False) -> Array:
        result = scorer(self.mixture).log_densities(rows, hard)
        if self.background:
            result = np.logaddexp(
                result + np.log1p(-self.background), self._background_scores(rows)
            )
        return result + log_jacobians(rows, self.logged) if np.any(self.logged) else result

    def background_probabilities(self, rows: Rows) -> Array:
        if not self.background:
            return np.zeros(len(rows))
        self.mixture.family.check_rows(rows)
        own, other = (
            scorer(self.mixture).log_densities(rows) + np.log1p(-self.background),
            self._background_scores(rows),
        )
        return np.exp(other - np.logaddexp(own, other))

    def _background_scores(self, rows: Rows) -> Array:
        assert self.model.background is not None
        inside = self.mixture.family.row_support.admits(rows.block(), 1)
        scores = self.model.background(rows.exact) + np.log(self.background)
        return np.where(inside, scores, -np.inf)


def has_gate(family: Family) -> bool:
    return isinstance(family, Product) and isinstance(family.factors[-1], Gate)


def log_jacobians(rows: Rows, logged: Array | bool) -> Array:
    return -np.nansum(rows.exact.table[:, np.flatnonzero(logged)], axis=1)
