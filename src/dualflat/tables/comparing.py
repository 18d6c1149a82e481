"""Divergences between two automatic fits, which may model one column on different scales."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from dualflat.data.words import loosely
from dualflat.engine.rows import Rows
from dualflat.mixtures.mixture import Mixture, scorer
from dualflat.numeric.arrays import Array
from dualflat.numeric.scales import log_jacobians
from dualflat.tables.columns import PILES, Column
from dualflat.tables.groups import FittedModel
from dualflat.tables.layout import Layout

_DRAWS = 10_000  # from each group

Fitted = tuple[FittedModel, Layout]


class Comparison(NamedTuple):
    kl: list[tuple[float, float]]  # each way, with its standard error
    jensen_shannon: float
    jeffreys: Array  # between each group of the first and each of the second


def by_draws(first: Fitted, second: Fitted, seed: int) -> Comparison:
    """From the densities of each one's draws, in the user's units."""
    _check_alike(first[1], second[1])
    rng, kl, shannon, tables = np.random.default_rng(seed), [], 0.0, []
    for ours, theirs in (first, second), (second, first):
        weights, ratios, table = ours[0].weights, [], []
        for j, group in enumerate(_groups(ours[0])):
            draws = np.reshape(group.sample(_DRAWS, rng), (_DRAWS, -1))
            own, other = (_log_densities(draws, ours[1], *fit) for fit in (ours, theirs))
            table.append((own[j] - other).mean(axis=1))
            ratios.append(_mixed(own, weights) - _mixed(other, theirs[0].weights))
        error = math.sqrt(weights**2 @ np.var(ratios, axis=1) / _DRAWS)
        kl.append((max(float(weights @ np.mean(ratios, axis=1)), 0.0), error))
        shannon += weights @ (math.log(2) + special.log_expit(ratios)).mean(axis=1) / 2
        tables.append(np.array(table))
    return Comparison(kl, max(float(shannon), 0.0), np.maximum(tables[0] + tables[1].T, 0))


def _groups(fit: FittedModel) -> list[Mixture]:
    return [fit.group(j) for j in range(len(fit.weights))]


def _mixed(logs: Array, weights: Array) -> Array:
    return special.logsumexp(logs, axis=0, b=weights[:, None])


def _log_densities(draws: Array, source: Layout, fit: FittedModel, layout: Layout) -> Array:
    """(groups, draws), for draws that are encoded as the source has them."""
    drawn = {column.title: (column, x) for column, x in zip(source.used, draws.T, strict=True)}
    table = np.column_stack([_recoded(*drawn[column.title], column) for column in layout.used])
    actual, places = table.copy(), {own.title: c for c, own in enumerate(layout.used)}
    for column in layout.columns:  # a value in a pile has no other coordinate
        is_piled = np.zeros(len(table), dtype=bool)
        for marker in column.markers:
            actual[is_piled, places[marker.title]] = np.nan
            is_piled |= table[:, places[marker.title]] == 1
            actual[is_piled, places[column.title]] = np.nan
    bounds = np.full((*table.shape, 2), np.nan)
    for c, column in enumerate(layout.used):
        if column.limits:
            bounds[:, c] = column.encode_bounds(column.limit_bounds(column.decode(table[:, c])))
    actual[~np.isnan(bounds[..., 0])] = np.nan
    rows = Rows(table, actual=actual, bounds=None if np.isnan(bounds).all() else bounds)
    logs = np.array([scorer(group).log_densities(rows) for group in _groups(fit)])
    return logs + log_jacobians(actual, fit.scales)


def _recoded(source: Column, x: Array, target: Column) -> Array:
    if not source.is_measured or source.scale == target.scale:
        return x
    with np.errstate(over="ignore"):
        x = x if source.scale is None else source.scale.inverse(x)
    return replace(target, piles=(), limits=()).encode(x.clip(-1e30, 1e30))


def _check_alike(first: Layout, second: Layout) -> None:
    ours, theirs = ({c.name: c for c in own.used if c.family != PILES} for own in (first, second))
    if set(ours) != set(theirs):
        raise ValueError(f"the models have different columns: {list(ours)} and {list(theirs)}")
    for name, a in ours.items():
        b = theirs[name]
        kinds = [
            "gaussian" if c.is_measured else getattr(c.family, "name", c.family) for c in (a, b)
        ]
        if kinds[0] != kinds[1] or (a.piles, a.limits) != (b.piles, b.limits):
            kinds[0] = "hurdle:log_normal" if 0 in a.tied + b.tied and a.low >= 0 else kinds[0]
            raise ValueError(
                f"{name!r} is {a.reason} in one model, and {b.reason} in the other; fit both with "
                f"--family '{name}={kinds[0]}'"
            )
        check_same_levels(name, a.levels, b.levels)


def check_same_levels(name: Any, ours: tuple[Any, ...], theirs: tuple[Any, ...]) -> None:
    if list(map(loosely, ours)) != list(map(loosely, theirs)):
        raise ValueError(
            f"{name!r} has the categories {ours} in one model and {theirs} in the other"
        )
