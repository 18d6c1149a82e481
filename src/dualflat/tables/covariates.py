"""Weights that depend on covariates: into a fit as a `Gate`, and out of it as coefficients."""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from dualflat.data.fields import Field
from dualflat.data.intervals import bounds_of, exact_values
from dualflat.data.schema import Schema, Values
from dualflat.emissions.gate import GateEmission
from dualflat.emissions.product import ProductEmission
from dualflat.engine import effort, grams
from dualflat.engine.rows import Rows
from dualflat.families import Distribution, Family, Product
from dualflat.families.conditional import Gate, log_softmax
from dualflat.families.product import blocks
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.em import EMStep
from dualflat.fitting.fit import Plan, Recipe
from dualflat.fitting.run import SOFT, Run
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.linalg import spectral
from dualflat.tables.cells import Estimate
from dualflat.tables.design import Design
from dualflat.tables.groups import FittedModel
from dualflat.tables.resampling import RetainedSample

_TILT = 0.1  # moves a coefficient by about this many of its standard errors


def gated(family: Family, d: int, q: int) -> Product:
    """The family of d columns, with q covariates after them."""
    if family.event_ndim > 1:
        raise ValueError(
            f"covariates need rows of numbers, and those of {family.name} are matrices"
        )
    factors = [(own, columns.stop - columns.start) for own, columns in blocks(family, d)]
    return Product([*factors, (Gate(q), q)])


def with_gate(mixture: Mixture, logits: Array) -> Mixture:
    family = gated(mixture.family, mixture.n_columns, logits.shape[1] - 1)
    members = Distribution(family, (*mixture.components.values, logits))
    return unchecked_mixture(mixture.weights, members)


def without_gate(mixture: Mixture) -> Mixture:
    """The mixture of a row whose covariates are unknown."""
    *own, _ = mixture.family.split(mixture.components)
    return unchecked_mixture(mixture.weights, own[0] if len(own) == 1 else Product.of(*own))


def appended(table: Any, z: Array) -> Values:
    """A table of numbers, with its names and its bounds, and then covariates."""
    x, names, bounds = (
        checks.as_numbers(exact_values(table), "X"),
        checks.names_of(table),
        bounds_of(table),
    )
    checks.check_shape(x.shape, "X")
    fields = [*map(Field, range(x.shape[1]) if names is None else names), *[Field("")] * z.shape[1]]
    return Values(Schema(tuple(fields)), np.hstack([x, z]).T, bounds=_widened(bounds, z))


def rows_with(rows: Rows, z: Array | None) -> Rows:
    if z is None:
        return rows
    actual = None if rows.actual is None else np.hstack([rows.actual, z])
    table = np.hstack([rows.block(), z])
    return replace(rows, table=table, actual=actual, bounds=_widened(rows.bounds, z))


def rows_without(rows: Rows, q: int) -> Rows:
    own = rows.part(slice(rows.columns - q))
    return replace(own, observations=rows.size, aligned=rows.aligned)


def _widened(bounds: Array | None, z: Array) -> Array | None:
    return None if bounds is None else np.hstack([bounds, np.full((*z.shape, 2), np.nan)])


def gated_plan(plan: Plan, q: int) -> Plan:
    """Its starts begin with covariates that have no effect."""
    if plan.algorithm not in SOFT:
        raise ValueError("covariates need algorithm='em'")
    if isinstance(start := plan.start, Mixture):
        return replace(plan, start=with_gate(start, np.zeros((len(start), 1 + q))))
    return plan if start is None else replace(plan, start=partial(_gated_start, start, q))


def _gated_start(recipe: Recipe, q: int, em: EMStep, rng: np.random.Generator) -> Mixture:
    emission: Any = em.emission
    own = replace(em, emission=emission.parts[0], rows=rows_without(em.rows, q))
    return with_gate(recipe(own, rng), np.zeros((em.k, 1 + q)))


@dataclass(frozen=True, eq=False)
class Covariates:
    """A fitted multinomial logit of the components, against the first."""

    design: Design
    logits: Array  # (k, 1 + design.width), for whitened covariates
    # The fit and some of its rows, with the gate. They are never saved or pickled.
    fit: tuple[FittedModel, RetainedSample] | None = None

    @classmethod
    def of(cls, design: Design, groups: FittedModel, retained: RetainedSample) -> Self:
        return cls(design, _whole_logits(groups.mixture), (groups, retained))

    def with_covariances(self, covariances: Array) -> Self:
        """For a fit that has found them by itself, and so needs no rows."""
        found = replace(self, fit=None)
        vars(found)["covariances"] = covariances  # where `cached_property` keeps them
        return found

    def given(self, mixture: Mixture) -> Mixture:
        """The mixture for rows that have their covariates after them."""
        logits = np.array(self.logits)
        logits[:, 0] -= finite_log_weights(mixture)
        return with_gate(mixture, logits)

    def weights(self, z: Array) -> Array:
        """(rows, k)"""
        return np.exp(log_softmax(self.logits, z)).T

    @property
    def coefficients(self) -> Array:
        """The intercepts, and then the slopes of the terms."""
        return self.logits @ self.design.to_terms.T

    @property
    def errors(self) -> Array:
        return self.design.errors(self.covariances)

    def estimates(self) -> dict[str, Estimate]:
        return self.design.estimates(self.logits, self.covariances)

    def separation(self) -> str | None:
        """Words on the covariates that settle some row's component by themselves."""
        return self.design.unsettled(self._least_covariances, "the components")

    @cached_property
    def covariances(self) -> Array:
        """Of each component's logits, by the observed information.

        Adding ε·θ to a log-likelihood moves its maximum by ε times the covariance of θ. That takes
        only refits, and so serves every family.
        """
        assert self.fit is not None
        (groups, retained), (k, m) = self.fit, self.logits.shape
        em, least = groups.model.em_step(retained.rows, k), self._least_covariances
        emission: Any = em.emission
        *others, gate = emission.parts

        def moved(tilt: Array) -> Array:
            parts = [*others, GateEmission(gate.family, gate.rows, tilt)]
            tilted = replace(em, emission=ProductEmission(emission.family, emission.rows, parts))
            run = Run(tilted, groups.start, accelerated_em)
            return _whole_logits(run.advance(*effort.TILTED.per_row(retained.rows.size)).mixture)

        found, rows = np.zeros((k, m, m)), retained.rows
        for j, a in np.ndindex(k - 1, m):
            tilt = np.zeros((k, m))
            # One over the coefficient's standard error in the sample, on the scale of its weights.
            size = (
                _TILT
                * rows.total_weight
                / np.sqrt(least[j + 1, a, a] * retained.size * rows.size + 1e-100)
            )
            tilt[0, a], tilt[j + 1, a] = -size, size
            found[j + 1, a] = (moved(tilt) - moved(-tilt))[j + 1] / (2 * size)
        # Not knowing the components can only add to it, whatever a refit that has stalled says.
        excess = (found + found.mT) / 2 * (rows.total_weight / retained.size) - least
        return least + spectral(np.abs, excess)

    @cached_property
    def _least_covariances(self) -> Array:
        """Those that the logits would have, were the rows' components known."""
        assert self.fit is not None
        (groups, retained), (k, m) = self.fit, self.logits.shape
        rows, size = retained.rows, retained.size
        z, weights = rows.block()[:, 1 - m :], rows.block_weights() * (size / rows.total_weight)
        curvature = grams.softmax_curvature(z, self.weights(z).T, weights)
        found, others = np.zeros((k, m, m)), np.flatnonzero(groups.mixture.weights)[1:]
        if count := len(others):
            own = curvature[others][:, :, others].reshape(count * m, -1)
            found[others] = grams.inverse(own).reshape(count, m, count, m)[
                range(count), :, range(count)
            ]
        return found

    def __getstate__(self) -> dict[str, Any]:
        return {"design": self.design, "logits": self.logits, "covariances": self.covariances}


def finite_log_weights(mixture: Mixture) -> Array:
    return np.maximum(mixture.log_weights, -700)


def _whole_logits(mixture: Mixture) -> Array:
    logits = np.array(mixture.components.values[-1])
    logits[:, 0] += finite_log_weights(mixture)
    return logits - logits[0]
