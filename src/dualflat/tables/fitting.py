"""From a user's table to its groups. Every mixture estimator's `fit` is this call."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualflat.assignments.background import MOST_BACKGROUND
from dualflat.data.schema import Schema
from dualflat.emissions import observations
from dualflat.engine.checkpoint import journalled
from dualflat.engine.rows import Rows
from dualflat.engine.sources.reading import Training
from dualflat.engine.sources.source import Source
from dualflat.families import Family
from dualflat.fitting.em import EMStep
from dualflat.fitting.fit import Fit, Plan, best_run, concluded
from dualflat.fitting.progress import Progress
from dualflat.fitting.ranks import with_rank
from dualflat.fitting.run import Run
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Seed
from dualflat.numeric.messages import Message, Setting
from dualflat.numeric.warnings import CoefficientWarning, warn
from dualflat.tables.background import Background
from dualflat.tables.covariates import (
    Covariates,
    appended,
    gated,
    gated_plan,
    rows_without,
    without_gate,
)
from dualflat.tables.design import Design
from dualflat.tables.groups import FittedModel, ModelSpec, log_jacobians
from dualflat.tables.layout import Layout
from dualflat.tables.resampling import RetainedSample
from dualflat.tables.selection import Candidate, select, without_needless_background
from dualflat.tables.survey import sample_of


@dataclass(frozen=True)
class Request:
    family: Family | None  # None reads it from the columns
    sizes: range
    plan: Callable[[Rows], Plan]
    model: Callable[[Family], ModelSpec] = ModelSpec
    forms: Sequence[str] = ()  # of covariance, to choose among
    criterion: str = "bic"
    background: bool | str = False  # "auto" has one wherever the family allows
    column_families: Any = None
    weight_type: str = "auto"

    def em_step(self, family: Family, rows: Rows, k: int) -> EMStep:
        return self.model(family).em_step(rows, k)


class Result(NamedTuple):
    fit: Fit
    groups: FittedModel
    schema: Schema
    layout: Layout | None
    candidates: list[Candidate]
    at_limit: bool
    rivals: list[Mixture]
    rows: Rows
    log_likelihood: float
    run: Run
    covariates: Covariates | None = None  # then only they and the `run` know of the gate


class Beside(NamedTuple):
    """For a fit to more than X."""

    parts: Any  # `Parts`, or a source of them
    columns: Callable[[Any], Any]  # from those to what the components model
    width: int  # of that
    covariates: Design | None


def fit_table(
    training: Training,
    request: Request,
    checkpoint: Any,
    seed: Seed,
    progress: Progress,
    beside: Beside | None = None,
) -> Result:
    schema, layout, model, rows = _prepared(training, request, beside)
    rows, rng = journalled(rows, checkpoint, seed)
    design, sizes = beside and beside.covariates, request.sizes
    plan = (
        gated_plan(request.plan(rows_without(rows, design.width)), design.width)
        if design
        else request.plan(rows)
    )
    k = (sizes[0] + sizes[-1]) // 2
    if (
        family := with_rank(model.family, plan.start, rows, k, request.em_step, rng)
    ) is not model.family:
        model = replace(model, family=family)
    logged, shift = False if layout is None else layout.logged, 0.0
    if layout is not None and layout.logged.any():
        shift = rows.across(partial(_total_log_jacobian, logged), operator.add) / rows.full_weight
    if len(sizes) > 1 or request.forms:
        models: dict[str | None, ModelSpec] = {None: model}
        if request.forms:
            models = model.covariance_forms(rows.columns, request.forms)
        most = max(sizes[0], min(sizes[-1], len(rows.counted()), int(rows.size) // 2))
        run, model, candidates, rivals = select(
            models, rows, range(sizes[0], most + 1), request.criterion, plan, rng, progress, shift
        )
    else:
        run = best_run(model.em_step(rows, sizes[0]), plan, rng, progress)
        (run, model), candidates, rivals = without_needless_background(run, model, plan), [], []
    progress.finish(run.converged, run.trace)
    if at_limit := len(sizes) > 1 and run.em.k == sizes[-1]:
        reached = f"the search reached its limit of {run.em.k} components; raise "
        warn(Message(reached, Setting("max_components")), ConvergenceWarning)
    fit = concluded(run, plan, floors_are_expected=layout is not None)
    groups = FittedModel.of(model, fit.mixture, logged)
    total = rows.size * (run.log_likelihood() + shift)
    found = Result(fit, groups, schema, layout, candidates, at_limit, rivals, rows, total, run)
    return _gate_taken_off(found, design, request) if design else found


def _gate_taken_off(found: Result, design: Design, request: Request) -> Result:
    retained = RetainedSample.of(found.rows, request.weight_type)
    covariates, mixture = (
        Covariates.of(design, found.groups, retained),
        without_gate(found.groups.mixture),
    )
    if words := covariates.separation():
        warn(words, CoefficientWarning)
    model = replace(found.groups.model, family=mixture.family)
    return found._replace(
        fit=found.fit._replace(mixture=without_gate(found.fit.mixture)),
        groups=replace(found.groups, model=model, mixture=mixture),
        rivals=list(map(without_gate, found.rivals)),
        rows=rows_without(found.rows, design.width),
        covariates=covariates,
    )


def _prepared(
    training: Training, request: Request, beside: Beside | None
) -> tuple[Schema, Layout | None, ModelSpec, Rows]:
    schema, X, weights, aligned = training
    layout, rounding, family, encode = None, None, request.family, None
    if family is None:
        is_source = isinstance(X, Source)
        values, own = sample_of(X) if is_source else (X, weights)
        layout = Layout.of(values, own, request.weight_type, request.column_families or {})
        family, rounding, schema = layout.family(), layout.rounding(), layout.refined(values)
        encode = layout.encode
    q = beside.covariates.width if beside and beside.covariates else 0
    if beside is not None:
        X, encode = beside.parts, partial(_encoded, beside._replace(parts=None), encode)
        family = gated(family, len(layout.used) if layout else beside.width, q) if q else family
    family, rows = observations.rows_to_fit(family, X, weights, encode, request.sizes[-1], aligned)
    rows = rows.sized(request.weight_type)
    # Where much is censored, a background could take all the measured values for outliers.
    is_wanted = request.background is True or (
        request.background and _most_censored(rows) < MOST_BACKGROUND
    )
    background = Background.of(family, rows) if is_wanted else None
    if background is not None:
        rows = background.tamed(rows)
    elif request.background is True:
        raise ValueError(
            "a background needs dense, unbounded columns of scalar families or Gaussians"
        )
    return (
        schema,
        layout,
        replace(request.model(family), background=background, rounding=rounding),
        rows,
    )


def _encoded(beside: Beside, encode: Callable[[Any], Any] | None, parts: Any) -> Any:
    table = beside.columns(parts) if encode is None else encode(beside.columns(parts))
    if beside.covariates is None:
        return table
    return appended(table, beside.covariates(parts["covariates"], is_new=False))


def _most_censored(rows: Rows) -> float:
    """The largest share of any column."""
    if rows.bounds is None:
        return 0.0
    return float(np.average(~np.isnan(rows.bounds[..., 0]), 0, rows.weights).max())


def _total_log_jacobian(logged: Any, rows: Rows) -> float:
    return float(log_jacobians(rows, logged) @ rows.block_weights())
