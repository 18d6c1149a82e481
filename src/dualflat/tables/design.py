"""Predictors or covariates as a fit takes them: centred, whitened, and with none redundant."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from scipy.linalg import solve_triangular

from dualflat.data.inference import ANY, TERM
from dualflat.data.learning import Wanted
from dualflat.data.schema import Schema
from dualflat.data.terms import SEVERAL, Terms, as_columns
from dualflat.engine import sweep
from dualflat.engine.kernels.expanded import PRODUCTS
from dualflat.engine.lift import Lift
from dualflat.engine.rows import Rows
from dualflat.engine.sources import reading
from dualflat.engine.sources.full_data import weights_of
from dualflat.engine.sources.parts import Parted
from dualflat.engine.sources.source import Chunk, Source
from dualflat.engine.summary import Summary
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import Message, Place
from dualflat.numeric.warnings import CoefficientWarning, warn
from dualflat.tables.cells import Estimate

_ALIASED = 1e-11  # the share of a term's variance that the earlier ones must leave unexplained
_UNSETTLED = 20.0  # a standard error on the scale of a logit or a logarithm


def terms_of(parted: Parted, role: str, weights: Any) -> tuple[Terms, Any]:
    """Also gives their Values, or a source of those."""
    table = parted[role]
    if not isinstance(table, Source):
        table = as_columns(table, role)
    elif table.schema is None:
        table = table.paired({}, partial(_as_columns, role))
    first = table.first() if isinstance(table, Source) and table.schema is None else table
    if not len(getattr(first, "columns", [0])):  # a regression on an intercept alone
        return Terms(role, Schema(), False), None
    wanted = (
        Wanted()
        if getattr(first, "is_numeric", False)
        else Wanted(TERM if role in SEVERAL else ANY)
    )
    training = reading.read(table, weights, wanted)
    (terms := Terms(role, training.schema, parted.is_named(role))).check()
    return terms, training.X


def _as_columns(role: str, data: Any, _: Any) -> Any:
    return as_columns(data, role)


@dataclass(frozen=True, eq=False)
class Design:
    terms: Terms
    centre: Array
    whitener: Array  # (terms, columns), with a row of zeros for a term that earlier ones determine
    units: Array  # a change in each term that is large, but not unusual

    @classmethod
    def of(cls, parted: Parted, role: str, weights: Any) -> Self:
        terms, values = terms_of(parted, role, weights)
        if not terms.titles:
            return cls(terms, np.empty(0), np.empty((0, 0)), np.empty(0))
        work = partial(_moments, terms)
        found: Any
        if isinstance(values, Source):
            found = values.fold(work, Summary.merge)
        else:
            found = work(Chunk(values, checks.as_weights(weights, len(values)), 0))
        centre, sd = found.mean[0], np.sqrt(np.maximum(found.variances[0], 0))
        scales = np.divide(1, sd, out=np.zeros(len(sd)), where=sd > 1e-14 * np.abs(centre))
        whitener = _whitener(found.spread[0] * scales * scales[:, None], terms) * scales[:, None]
        is_dummy = np.abs(sd**2 - centre * (1 - centre)) < 1e-9 * sd**2
        return cls(terms, centre, whitener, np.where(is_dummy, 1, sd))

    @property
    def width(self) -> int:
        return self.whitener.shape[1]

    def __call__(self, table: Any, is_new: bool = True) -> Array:
        if not len(self.centre):
            return np.empty((np.shape(table)[0], 0))
        return (self.terms(table, is_new) - self.centre) @ self.whitener

    @property
    def to_terms(self) -> Array:
        """The matrix that takes a fit's coefficients to the intercept and those of the terms."""
        matrix = np.zeros((1 + len(self.centre), 1 + self.width))
        matrix[0], matrix[1:, 1:] = np.append(1, -self.centre @ self.whitener), self.whitener
        return matrix

    def errors(self, covariances: Array) -> Array:
        """Those of the intercept and the terms. A term that has no coefficient has NaN."""
        matrix = self.to_terms
        variances = np.vecdot(matrix @ covariances, matrix)
        return np.where(matrix.any(axis=1), np.sqrt(np.maximum(variances, 0)), np.nan)

    def estimates(self, coef: Array, covariances: Array) -> dict[str, Estimate]:
        """By term, from each component's coefficients as a fit has them."""
        found = map(Estimate, (coef @ self.to_terms.T).T, self.errors(covariances).T)
        return dict(zip(["intercept", *self.terms.titles], found, strict=True))

    def unsettled(self, covariances: Array, outcome: str) -> str | None:
        """Words on the terms whose coefficients are left open in some component."""
        is_open = self.errors(covariances)[..., 1:] * self.units > _UNSETTLED
        if not len(places := np.flatnonzero(is_open.any(axis=0))):
            return None
        return (
            f"{_listed(self.terms.titles, places)} separate(s) {outcome}, or nearly repeat(s) "
            f"other terms, so the size of those coefficients means nothing"
        )


def _moments(terms: Terms, chunk: Chunk) -> Summary | None:
    weights, counts = weights_of(chunk.data, chunk.weights)
    if not counts:
        return None
    rows = Rows(terms(chunk.data), weights)
    origin = rows.block(rows.spread(1))
    return sweep.summarise(rows, Lift(origin, origin[0], PRODUCTS))


def _whitener(correlations: Array, terms: Terms) -> Array:
    """By Cholesky's method, which passes over a term that adds nothing to the earlier ones."""
    p = len(correlations)
    lower, kept, reasons = np.zeros((p, p)), list[int](), list[str]()
    for c in range(p):
        column = correlations[c:, c] - lower[c:, :c] @ lower[c, :c]
        if column[0] > _ALIASED:
            lower[c:, c] = column / np.sqrt(column[0])
            kept.append(c)
        elif len(reasons) < 10:
            slopes = solve_triangular(lower[np.ix_(kept, kept)].T, lower[c, kept])
            others = np.array(kept, int)[np.abs(slopes) > 1e-4]
            why = f"follows from {_listed(terms.titles, others)}" if len(others) else "is constant"
            reasons.append(f"{terms.titles[c]!r} {why}")
    if reasons:
        found = f" has {p - len(kept):,} collinear term(s), which get a coefficient of 0: "
        warn(Message(Place(terms.role), found, "; ".join(reasons)), CoefficientWarning)
    whitener = np.zeros((p, len(kept)))
    whitener[kept] = solve_triangular(lower[np.ix_(kept, kept)].T, np.eye(len(kept)))
    return whitener


def _listed(titles: list[str], places: Array) -> str:
    rest = f" and {len(places) - 10} more" * (len(places) > 10)
    return ", ".join(repr(titles[place]) for place in places[:10]) + rest
