"""From a user's table to its groups."""

import operator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from dualflat.data.schema import Schema
from dualflat.engine.journal import journalled
from dualflat.engine.rows import Rows
from dualflat.engine.sources.reading import Training
from dualflat.engine.sources.source import Source
from dualflat.families import Family, gaps
from dualflat.mixtures.fit import Fit, Plan, best_run, concluded
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.progress import Progress
from dualflat.numeric.arrays import Seed
from dualflat.numeric.messages import Message, Setting
from dualflat.numeric.warnings import warn
from dualflat.tables.groups import Groups, Model, log_jacobians
from dualflat.tables.layout import Layout
from dualflat.tables.resampling import Evidence
from dualflat.tables.selection import Candidate, select, without_needless_strays
from dualflat.tables.strays import Background
from dualflat.tables.survey import sample_of


@dataclass(frozen=True)
class Request:
    family: Family | None  # None reads it from the columns
    sizes: range
    chooses_covariance: bool
    criterion: str
    background: bool | str  # "auto" has one wherever the family allows
    column_families: Any
    weight_type: str
    checkpoint: Any


@dataclass(frozen=True)
class Result:
    fit: Fit
    groups: Groups
    schema: Schema
    layout: Layout | None
    evidence: Evidence
    candidates: list[Candidate]
    at_limit: bool
    rivals: list[Mixture]
    rows: Rows


def fit_table(
    training: Training, request: Request, plan: Plan, seed: Seed, progress: Progress
) -> Result:
    schema, layout, model, rows = _prepared(training, request)
    rows, rng = journalled(rows, request.checkpoint, seed)
    logged, candidates = False if layout is None else layout.logged, list[Candidate]()
    rivals: list[Mixture] = []
    is_counted = (
        rows.is_counted if request.weight_type == "auto" else request.weight_type == "frequency"
    )
    if len(request.sizes) > 1 or request.chooses_covariance:
        models: dict[str | None, Model] = {None: model}
        if request.chooses_covariance:
            models = model.covariance_forms(rows.columns)
        shift = 0.0
        if np.any(logged):
            shift = (
                rows.across(partial(_total_log_jacobian, logged), operator.add) / rows.whole_weight
            )
        most = max(
            request.sizes[0], min(request.sizes[-1], len(rows.counted()), int(rows.size) // 2)
        )
        sizes = range(request.sizes[0], most + 1)
        run, model, candidates, rivals = select(
            models, rows, sizes, request.criterion, plan, rng, progress, shift
        )
        plan = replace(plan, k=run.problem.k)
    else:
        run = best_run(model.learner(rows), plan, rng, progress)
        run, model = without_needless_strays(run, model, plan)
    progress.finish(run.converged, run.trace)
    if at_limit := len(request.sizes) > 1 and plan.k == request.sizes[-1]:
        warn(
            Message(
                f"the search reached its limit of {plan.k} components; raise ",
                Setting("max_components"),
            ),
            ConvergenceWarning,
        )
    fit = concluded(run, plan, floors_are_expected=layout is not None)
    groups = Groups.of(model, fit.mixture, logged)
    return Result(
        fit,
        groups,
        schema,
        layout,
        Evidence.of(rows, is_counted),
        candidates,
        at_limit,
        rivals,
        rows,
    )


def _prepared(training: Training, request: Request) -> tuple[Schema, Layout | None, Model, Rows]:
    schema, X, weights = training
    layout, rounding, family, encode = None, None, request.family, None
    if family is None:
        is_source = isinstance(X, Source)
        values, own = sample_of(X) if is_source else (X, weights)
        layout = Layout.of(values, own, request.weight_type, request.column_families or {})
        family, rounding, schema = layout.family(), layout.rounding(), layout.refined(values)
        X, encode = (X, layout.encode) if is_source else (layout.encode(values), None)
    family, rows = gaps.rows_to_fit(family, X, weights, encode, request.sizes[-1])
    rows = rows.sized(request.weight_type)
    background = Background.of(family, rows) if request.background else None
    if background is not None:
        rows = background.tamed(rows)
    elif request.background is True:
        raise ValueError(
            "a background needs dense, unbounded columns of scalar families or Gaussians"
        )
    return schema, layout, Model(family, background, rounding), rows


def _total_log_jacobian(logged: Any, rows: Rows) -> float:
    return float(log_jacobians(rows, logged) @ rows.block_weights())
