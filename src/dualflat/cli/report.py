"""One HTML page on a fit, which needs no other file and runs no script."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import jinja2
import numpy as np
from sklearn.base import clone

import dualflat
from dualflat.cli import figures, messages
from dualflat.cli.chosen import Chosen
from dualflat.data.schema import Values
from dualflat.data.tables import as_table
from dualflat.engine.extremes import without_extremes
from dualflat.engine.rows import Rows
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.estimators.regressor import MixtureRegressor
from dualflat.io.atomic import replacing
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import row_number
from dualflat.numeric.warnings import muted
from dualflat.tables import contrasts
from dualflat.tables.coefficients import RegressionSummary
from dualflat.tables.columns import Column
from dualflat.tables.features import Features, spread_out
from dualflat.tables.summary import STABLE, Estimate, Summary, as_rows, odds_table

_ROWS, _DRAWS, _PICTURES, _UNUSUAL, _WIDEST = 10_000, 100_000, 36, 10, 40
_PREDICTORS = 7  # pictures of a response
_NOTABLE = 0.4  # standard deviations


def write(
    path: Path, contents: Callable[..., dict[str, Any]], chosen: Chosen, model: Any, *more: Any
) -> None:
    """A page names no identifier, and has no row's cells unless it `shows_rows`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dualflat.cli", "pages"),
        autoescape=True,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    with messages.working("drawing"):
        found = contents(chosen, model, *more)
        found["columns"] = [row for row in found["columns"] if not _is_private(*row[1:])]
        page = environment.get_template(found.pop("template")).render(
            name=Path(chosen.sheet.name).name,
            version=dualflat.__version__,
            seed=model.random_state,
            colour=figures.colour,
            **found,
        )
    with replacing(path) as file:
        file.write(page.encode(errors="replace"))


def of_regressions(
    chosen: Chosen,
    model: MixtureRegressor,
    summary: RegressionSummary,
    columns: list[list[str]],
    shows_rows: bool,
) -> dict[str, Any]:
    kept = Rows(np.empty((len(chosen.values), 0)), chosen.sample_weight).spread(_ROWS)
    X, (response,) = chosen.values.take(kept), chosen.roles["response"]
    posteriors, means = model.posterior(X), model.predict_components(X)
    labels = posteriors.argmax(axis=1)
    across = {f.name: X[f.name] for f in model.schema_.used if not f.levels}
    across = {"its group's prediction": means[np.arange(len(X)), labels]} | across
    pictures = []
    for name, x in list(across.items())[:_PREDICTORS]:
        points = _blurred(np.column_stack([x, X[response]]), shows_rows)[0]
        picture = figures.scatter(points, labels, posteriors.max(axis=1), [name, response])
        pictures.append((f"{response} against {name}", picture))
    return {
        "template": "regressions.html",
        "summary": summary,
        "columns": columns,
        "pictures": pictures,
        "criterion": model.candidates_
        and figures.criterion(model.candidates_, model.n_components_),
    }


def of_groups(
    chosen: Chosen,
    model: MixtureModel,
    summary: Summary,
    described: dict[Any, Estimate],
    columns: list[list[str]],
    shows_rows: bool,
) -> dict[str, Any]:
    view = _View(chosen, model)
    return {
        "template": "groups.html",
        "summary": summary,
        "stable": STABLE,
        "traits": view.traits(),
        "odds": odds_table(summary.covariates),
        "described": as_rows(described),
        "columns": columns,
        "pictures": view.pictures(),
        "n_columns": len(view.features.columns),
        "sampled": len(view.X) if len(view.X) < chosen.sheet.n_rows else None,
        "map": view.map(shows_rows),
        "criterion": figures.criterion(view.candidates(), model.n_components_),
        "unusual": _unusual(chosen, model, shows_rows),
    }


def _blurred(x: Array, is_exact: bool) -> tuple[Array, bool]:
    """Points to draw, and whether they were so tied that they are shaken apart. On its own axes, an
    exact dot would give its row away."""
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, (len(x), 2))
    if len(np.unique(x, axis=0)) < len(x) / 2:
        return x + jitter * x.std(axis=0) * 0.25, True
    side = np.maximum(x.std(axis=0), 1e-100) / 6
    return x if is_exact else side * (np.round(x / side) + jitter / 0.6), False


def _is_private(family: str, reason: str) -> bool:
    return family == "left out" and reason.startswith(("an identifier", "an index", "not "))


class _View:
    """An even sample of the rows, and their shares in the groups."""

    def __init__(self, chosen: Chosen, model: MixtureModel) -> None:
        everyone = Rows(np.empty((len(chosen.values), 0)), chosen.sample_weight)
        kept = everyone.spread(_ROWS)
        self.model, self.X = model, chosen.values.select(chosen.used).take(kept)
        self._read, self._covariates = self.X, chosen.roles.get("covariates")
        self.weights = everyone.block_weights()[kept]
        self.posteriors = model.predict_proba(self.X)
        self.grouped = 1 - model.background_probability(self.X)
        if self.X.bounds is not None:  # a censored value is drawn at its expected place
            X, filled = self.X, model._completed(self.X)
            arrays = [X[name] for name in X.columns]
            for place in np.flatnonzero(~np.isnan(self.X.bounds).all(axis=(0, 2))):
                name = X.columns[place]
                arrays[place] = np.where(np.isnan(X.bounds_in(name)[:, 0]), X[name], filled[name])
            self.X = replace(X, arrays=arrays, bounds=None)
        self.shares = self.posteriors * (self.weights * self.grouped)[:, None]
        fitted = [c for c in model.columns_ if c.family is not None]
        self.logged = {c.name for c in fitted if c.family == "log_gaussian"}
        plain = [c if c.levels else Column(c.name, "gaussian", "") for c in fitted]
        self.features = Features.of(
            plain or [Column(n, "gaussian", "") for n in chosen.columns], self.X
        )
        self.own, self.others, self.gaps = contrasts.standings(
            self.features.with_gaps(self.X), self.shares
        )

    def traits(self) -> list[list[dict[str, Any]]]:
        """For each group, the few columns in which it differs most from the other rows."""
        owners = [c for c in self.features.columns for _ in c.levels or [0]]
        titles, found = self.features.titles, []
        for own, others, gaps in zip(self.own, self.others, self.gaps, strict=True):
            traits: dict[Any, dict[str, Any]] = {}
            # What a group has says more than the category that it lacks.
            strengths = np.where([bool(c.levels) for c in owners], gaps, np.abs(gaps))
            for i in np.argsort(-strengths):
                if strengths[i] > _NOTABLE and owners[i].name not in traits:
                    form = ".0%" if owners[i].levels else ",.0f" if abs(own[i]) >= 1000 else ".4g"
                    values = {"own": format(own[i], form), "others": format(others[i], form)}
                    traits[owners[i].name] = {"title": titles[i], "is_high": gaps[i] > 0} | values
            found.append(list(traits.values())[:4])
        return found

    def pictures(self) -> list[tuple[str, str]]:
        """Of the columns that part the groups most, if there are too many for all."""
        columns, mixture = self.features.columns, self.model.mixture_
        starts = np.cumsum([0, *(len(c.levels) or 1 for c in columns)])[:-1]
        strengths = np.maximum.reduceat(np.abs(self.gaps).max(axis=0), starts)
        n = min(_DRAWS, 40 * _DRAWS // mixture.n_columns)
        draws, labels = self.model.sample(n)
        drawn, found = self._as_values(draws), []
        for place in np.sort(np.argsort(-strengths)[:_PICTURES]):
            c = columns[place]
            x, y = (
                spread_out(c, self.X),
                spread_out(c, drawn),
            )
            if c.levels:
                seen = self.weights @ np.nan_to_num(x)
                fitted = (labels == np.arange(len(mixture))[:, None]) @ y / n
                picture = figures.bars(c.levels, seen / seen.sum(), fitted)
            else:
                picture = figures.histogram(
                    x[:, 0], self.weights, y[:, 0], labels, c.name in self.logged
                )
            found.append((c.name, picture))
        return found

    def _as_values(self, draws: Any) -> Values:
        return self.model.schema_.values(as_table(draws))

    def map(self, is_exact: bool) -> dict[str, Any]:
        columns = [
            replace(c, family="log_gaussian") if c.name in self.logged else c
            for c in self.features.columns
        ]
        x, titles = self.features(self.X), self.features.titles
        labels, is_plain = self.posteriors.argmax(axis=1), len(titles) <= 2
        if len(titles) == 1:
            jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(x))
            x, titles = np.column_stack([x, labels + jitter]), [*titles, "group"]
        elif not is_plain:
            x = without_extremes(Features.of(columns, self.X)(self.X))
            x = contrasts.best_view(x, self.shares)
            titles = ["first direction", "second direction"]
        x, is_tied = _blurred(x, is_exact or not is_plain)
        picture = figures.scatter(x, labels, self.posteriors.max(axis=1) * self.grouped, titles)
        return {"picture": picture, "is_plain": is_plain, "is_tied": is_tied}

    def candidates(self) -> list[Any]:
        """Those of the fit, or if its size was given, of a search on these rows."""
        if self.model.n_components == "auto":
            return self.model.candidates_
        most = max(self.model.max_components, self.model.n_components_ + 2)
        search = clone(self.model).set_params(n_components="auto", max_components=most)
        with muted(Warning):
            return search.fit(
                self._read, sample_weight=self.weights, covariates=self._covariates
            ).candidates_


def _unusual(chosen: Chosen, model: MixtureModel, shows_rows: bool) -> dict[str, Any]:
    """The least likely rows, and in each the column that counts most."""
    schema, names = (
        chosen.values.schema.select(chosen.used),
        [name for name in model.mixture_columns_ if name in chosen.columns],
    )
    shown = [name for name in chosen.sheet.names if name in (*names, *chosen.described)]
    shown = shown[: _WIDEST * shows_rows]
    found, start = list[_Unusual](), 0
    for piece, values, weights in chosen.pieces(schema):
        tails = model.tail_probability(values)
        tails = tails if weights is None else np.where(weights == 0, 1, tails)
        first = start if chosen.sheet.file.parts else piece.rows
        for i in np.argsort(tails, kind="stable")[:_UNUSUAL]:
            found.append(
                _Unusual(tails[i], row_number(first, i), start + i, values.take(np.array([i])))
            )
        found, start = sorted(found, key=lambda row: row[:2])[:_UNUSUAL], start + len(values)
    X = Values.joined([row.values for row in found])
    culprits = _culprits(model, X, names) if 1 < len(names) <= _WIDEST else [None] * len(X)
    cells = _cells(chosen, shown, [row.position for row in found])
    rows = zip(found, model.predict(X), culprits, cells, strict=True)
    return {"names": shown, "rows": [(row.number + 1, row.tail, *rest) for row, *rest in rows]}


class _Unusual(NamedTuple):
    tail: float
    number: int  # in the table
    position: int  # among the rows that are not empty
    values: Values


def _cells(chosen: Chosen, names: list[str], positions: list[int]) -> list[dict[str, Any]]:
    """Some rows as they were written."""
    rows: dict[int, dict[str, Any]] = {position: {} for position in positions}
    start = 0
    for table, *_ in chosen.sheet.filled_pieces(names) if names else ():
        for position in (own for own in positions if 0 <= own - start < table.n_rows):
            for name in names:
                cell = table.native[name][position - start].as_py()
                rows[position][name] = next(iter(cell.values())) if isinstance(cell, dict) else cell
        start += table.n_rows
    return list(rows.values())


def _culprits(model: MixtureModel, X: Values, names: list[str]) -> list[str | None]:
    def without(name: str) -> Array:
        arrays = [X[own] * (np.nan if own == name else 1) for own in X.columns]
        return model.tail_probability(replace(X, arrays=arrays))

    try:
        return [names[i] for i in np.argmax([without(name) for name in names], axis=0)]
    except ValueError:  # the family takes no gaps
        return [None] * len(X)
