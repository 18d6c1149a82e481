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
from dualflat.emissions.product import ProductEmission, Unseeded
from dualflat.engine.rows import Rows
from dualflat.families import Family, Gaussian, Product, StudentT
from dualflat.families.conditional import Gate
from dualflat.families.product import blocks
from dualflat.families.scale import Rounding
from dualflat.fitting.em import EMStep, plain
from dualflat.mixtures.mixture import Mixture, scorer, unchecked_mixture
from dualflat.numeric.arrays import Array
from dualflat.numeric.scales import Scales, log_jacobians
from dualflat.tables.background import Background
from dualflat.tables.shapes import Shape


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
    marker_block: int | None = None  # a factor that only marks piles, by which no start parts rows

    def em_step(self, rows: Rows, k: int) -> EMStep:
        is_pooled = any(getattr(f, "covariance", "") == "pooled" for f, _ in blocks(self.family, 0))
        if has_gate(self.family) and (is_pooled or self.prior or self.held or self.weight_prior):
            raise ValueError("covariates cannot go with priors, pooled covariances or fixed values")
        emission = emission_for(
            self.family, rows, self.prior, rounding=self.rounding, ridge=self.ridge
        )
        if self.marker_block is not None and isinstance(emission, ProductEmission):
            emission.parts[self.marker_block] = Unseeded(emission.parts[self.marker_block])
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

    def shapes(self, d: int, wanted: Sequence[Shape]) -> dict[Shape, Self]:
        """This model with each of some shapes for a leading block of Gaussians or t."""
        (first, width), *rest = ((f, own.stop - own.start) for f, own in blocks(self.family, d))
        if not isinstance(first, Gaussian | StudentT) or not wanted:
            return {Shape(): self}
        # In one column, a diagonal form is the same as its full twin.
        has_twin = width == 1 and Shape("full") in wanted
        found = {}
        for form, has_tails in (s for s in wanted if not has_twin or s.covariance != "diag"):
            own = StudentT(str(form)) if has_tails else replace(first, covariance=str(form))
            family = Product([(own, width), *rest]) if rest else own
            found[Shape(form, isinstance(own, StudentT))] = replace(self, family=family)
        return found


@dataclass(frozen=True, eq=False)
class FittedModel:
    """It answers as a Mixture does for the criteria, with densities in the user's units."""

    model: ModelSpec
    mixture: Mixture
    background: float = 0.0  # the background's weight
    scales: Scales = ()  # on which the leading columns are modelled
    component_groups: Array | None = None  # None if each component is a group

    @classmethod
    def of(cls, model: ModelSpec, fitted: Mixture, scales: Scales = ()) -> Self:
        """From a run's mixture, whose weights leave out the background's."""
        if model.background is None:
            return cls(model, plain(fitted), 0.0, scales)
        whole = Mixture(fitted.weights, fitted.components)
        return cls(model, whole, float(1 - fitted.weights.sum()), scales)

    def grouped(self, groups: Array) -> Self:
        """With each component in the given group. Groups that have several come heaviest first,
        or in one column by their first components."""
        if len(names := np.unique(groups)) == len(groups):
            return replace(self, component_groups=None)
        if self.mixture.n_columns > 1:
            order = np.argsort(-np.bincount(groups, self.mixture.weights), kind="stable")
        else:
            order = np.argsort([np.argmax(groups == name) for name in names])
        return replace(self, component_groups=np.argsort(order)[groups])

    @property
    def groups(self) -> Array:
        """Each component's group."""
        given = self.component_groups
        return np.arange(len(self.mixture)) if given is None else given

    @property
    def weights(self) -> Array:
        """Each group's share."""
        return np.bincount(self.groups, self.mixture.weights)

    def group(self, j: int) -> Mixture:
        """The mixture of one group's components."""
        own = np.flatnonzero(self.groups == j)
        weights = self.mixture.weights[own] + 1e-300
        return Mixture(weights / weights.sum(), self.mixture.components[own])

    def posteriors(self, rows: Rows) -> Array:
        """Each group's probability given each row."""
        own = scorer(self.mixture).posteriors(rows)
        return (
            own if self.component_groups is None else own @ np.eye(len(self.weights))[self.groups]
        )

    def labels(self, rows: Rows) -> Array:
        if self.component_groups is None:
            return scorer(self.mixture).labels(rows)
        return self.posteriors(rows).argmax(axis=1)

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
        return result + log_jacobians(rows.exact.table, self.scales) if any(self.scales) else result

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
