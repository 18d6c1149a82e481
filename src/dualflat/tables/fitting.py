"""From a user's table to its groups. Every mixture estimator's `fit` is this call."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualflat.assignments.background import MOST_BACKGROUND
from dualflat.assignments.labelled import LABELS
from dualflat.data.schema import Schema
from dualflat.emissions import observations
from dualflat.engine.backend import Device
from dualflat.engine.checkpoint import journalled
from dualflat.engine.rows import Rows
from dualflat.engine.sources.reading import Training
from dualflat.engine.sources.source import Source
from dualflat.families import Family
from dualflat.fitting.em import EMStep, plain
from dualflat.fitting.fit import Fit, Plan, best_run, concluded
from dualflat.fitting.progress import Progress
from dualflat.fitting.ranks import with_rank
from dualflat.fitting.run import Run
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Seed
from dualflat.numeric.messages import Message, Setting
from dualflat.numeric.scales import Scales, log_jacobians
from dualflat.numeric.warnings import CoefficientWarning, IdentificationWarning, warn
from dualflat.tables import weighting
from dualflat.tables.background import Background
from dualflat.tables.candidates import Candidate, field_of
from dualflat.tables.covariates import (
    Covariates,
    appended,
    gated,
    gated_plan,
    rows_without,
    without_gate,
)
from dualflat.tables.design import Design
from dualflat.tables.grouping import Grouping
from dualflat.tables.groups import FittedModel, ModelSpec
from dualflat.tables.identification import why_unidentified
from dualflat.tables.layout import Layout
from dualflat.tables.resampling import RetainedSample
from dualflat.tables.selection import Selection, SizeFit, SizeSearch, without_needless_background
from dualflat.tables.shapes import Shape, automatic_shapes
from dualflat.tables.survey import sample_of


@dataclass(frozen=True)
class Request:
    family: Family | None  # None reads it from the columns
    sizes: range
    plan: Callable[[Rows], Plan]
    model: Callable[[Family], ModelSpec] = ModelSpec
    shapes: Sequence[Shape] | None = ()  # to choose among; None leaves that to `automatic_shapes`
    criterion: str = "bic"
    background: bool | str = False  # "auto" has one wherever the family allows
    column_families: Any = None
    weight_type: str = "auto"
    device: Device | None = None
    layout: Layout | None = None  # the columns' families, if other rows have settled them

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
    sizes: list[SizeFit]
    is_survey: bool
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
    schema, layout, model, rows, is_survey = _prepared(training, request, beside)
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
    scales, shift = layout.scales if layout else (), 0.0
    if any(scales):
        shift = rows.across(partial(_total_log_jacobian, scales), operator.add) / rows.full_weight
    if len(sizes) > 1 or request.shapes is None or request.shapes:
        shapes, last = (
            (request.shapes, [])
            if request.shapes is not None
            else automatic_shapes(rows, len(scales), request.criterion == "auto" and not design)
        )
        told = design is not None or LABELS in rows.aligned  # which speak of components
        is_grouped = request.criterion == "auto" and len(sizes) > 1 and not told
        most = max(sizes[0], min(sizes[-1], len(rows.counted()), int(rows.size) // 2))
        choice = SizeSearch(
            models=model.shapes(rows.columns, shapes),
            last_models=model.shapes(rows.columns, last) if last else {},
            rows=rows.sized("sampling") if is_survey else rows,
            sizes=range(sizes[0], most + 1),
            criterion=field_of(request.criterion),
            plan=plan,
            rng=rng,
            progress=progress,
            shift=shift,
            observations=rows.size,
            grouping=Grouping.of(rows, layout.used) if layout and is_grouped else None,
        )()
    else:
        run = best_run(model.em_step(rows, sizes[0]), plan, rng, progress)
        choice = Selection(*without_needless_background(run, model, plan), [], [], [])
    run, model, candidates, rivals, tried = choice
    merged = next(
        (own.groups for c, own in tried if c.n_components == run.em.k), np.arange(run.em.k)
    )
    if is_survey:
        weighting.tell_of_survey_weights(rows)
        run = Run(model.em_step(rows, run.em.k), plain(run.mixture), plan.algorithm)
        run.advance(plan.max_iter, plan.tol)
    total = rows.size * (run.log_likelihood() + shift)
    if is_survey:
        candidates, tried = choice.with_likelihood(total)
    progress.finish(run.converged, run.trace)
    if at_limit := len(sizes) > 1 and run.em.k == sizes[-1]:
        reached = f"the search reached its limit of {run.em.k} components; raise "
        warn(Message(reached, Setting("max_components")), ConvergenceWarning)
    fit = concluded(run, plan, floors_are_expected=layout is not None)
    groups = FittedModel.of(model, fit.mixture, scales).grouped(merged[fit.order])
    if layout and not groups.is_constrained(rows) and (why := why_unidentified(groups.mixture)):
        warn(why, IdentificationWarning)
    found = Result(
        fit,
        groups,
        schema,
        layout,
        candidates,
        at_limit,
        rivals,
        rows if rows.device is None else replace(rows, device=None),  # a model may keep them
        total,
        run,
        tried,
        is_survey,
    )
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
) -> tuple[Schema, Layout | None, ModelSpec, Rows, bool]:
    """The last says whether the weights seem to be a survey's, though they are whole."""
    schema, X, weights, aligned = training
    layout, rounding, family, encode = None, None, request.family, None
    doubts_weights = request.criterion == request.weight_type == "auto" and len(request.sizes) > 1
    is_survey = False
    if family is None:
        is_source = isinstance(X, Source)
        values, own = sample_of(X) if is_source else (X, weights)
        own = checks.as_weights(own, len(values))
        is_survey = (
            doubts_weights
            and own is not None
            and weighting.are_survey_weights(np.asarray(values), own)
        )
        weight_type = "sampling" if is_survey else request.weight_type
        if (layout := request.layout) is None:
            layout = Layout.of(values, own, weight_type, request.column_families or {})
            schema = layout.refined(values)
        family, rounding, encode = layout.family(), layout.rounding(), layout.encode
    q = beside.covariates.width if beside and beside.covariates else 0
    if beside is not None:
        X, encode = beside.parts, partial(_encoded, beside._replace(parts=None), encode)
        family = gated(family, len(layout.used) if layout else beside.width, q) if q else family
    family, rows = observations.rows_to_fit(family, X, weights, encode, request.sizes[-1], aligned)
    rows = rows.sized(request.weight_type).on(request.device)
    if request.weight_type == "auto":
        weighting.tell_of_fractions(rows)
    if doubts_weights and layout is None and not (rows.is_sparse or family.support.whole):
        is_survey = weighting.are_survey_weights(rows.table, rows.weights)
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
        replace(
            request.model(family),
            background=background,
            rounding=rounding,
            marker_block=layout.marker_block if layout else None,
        ),
        rows,
        is_survey,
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


def _total_log_jacobian(scales: Scales, rows: Rows) -> float:
    return float(log_jacobians(rows.table, scales) @ rows.block_weights())
