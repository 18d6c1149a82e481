"""One HTML page on a fit, which needs no other file and runs no script."""

from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
import pyarrow as pa
from sklearn.base import clone

import dualflat
from dualflat.cli import figures
from dualflat.cli.inputs import Chosen
from dualflat.engine.extremes import without_extremes
from dualflat.engine.rows import Rows
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.numeric.arrays import Array
from dualflat.numeric.warnings import muted
from dualflat.tables import contrasts, frames
from dualflat.tables.columns import Column
from dualflat.tables.features import Features, spread_out
from dualflat.tables.summary import STABLE, Estimate, Summary, as_rows

_ROWS, _DRAWS, _PICTURES, _UNUSUAL, _WIDEST = 10_000, 100_000, 36, 10, 40
_NOTABLE = 0.4  # standard deviations


def page(
    chosen: Chosen,
    model: MixtureModel,
    summary: Summary,
    described: dict[Any, Estimate],
    columns: list[list[str]],
) -> str:
    view = _View(chosen, model)
    source = resources.files("dualflat.cli").joinpath("report.html").read_text(encoding="utf-8")
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    return environment.from_string(source).render(
        name=Path(chosen.sheet.name).name,
        version=dualflat.__version__,
        seed=model.random_state,
        summary=summary,
        stable=STABLE,
        colour=figures.colour,
        traits=view.traits(),
        described=as_rows(described),
        columns=columns,
        pictures=view.pictures(),
        n_columns=len(view.features.columns),
        sampled=len(view.X) if len(view.X) < chosen.sheet.n_rows else None,
        map=view.map(),
        criterion=figures.criterion(view.candidates(), model.n_components_),
        unusual=_unusual(chosen, model),
    )


class _View:
    """An even sample of the rows, and their shares in the groups."""

    def __init__(self, chosen: Chosen, model: MixtureModel) -> None:
        everyone = Rows(np.empty((len(chosen.table), 0)), chosen.sample_weight)
        kept = everyone.spread(_ROWS)
        self.model, self.X = model, chosen.table.select(chosen.columns).take(kept)
        self.weights, self.cells = everyone.block_weights()[kept], frames.read(self.X)
        self.posteriors = model.predict_proba(self.X)
        self.grouped = 1 - model.background_probability(self.X)
        self.shares = self.posteriors * (self.weights * self.grouped)[:, None]
        fitted = [c for c in model.columns_ if c.family is not None]
        self.logged = {c.name for c in fitted if c.family == "log_gaussian"}
        plain = [c if c.levels else Column(c.name, "gaussian", "") for c in fitted]
        self.features = Features.of(
            plain or [Column(n, "gaussian", "") for n in chosen.columns], self.cells
        )
        self.own, self.others, self.gaps = contrasts.standings(
            self.features.with_gaps(self.cells), self.shares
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
        drawn, found = frames.read(draws), []
        for place in np.sort(np.argsort(-strengths)[:_PICTURES]):
            c = columns[place]
            x, y = (
                spread_out(c, self.cells[c.name]),
                spread_out(c, drawn.get(c.name) or drawn[place]),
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

    def map(self) -> dict[str, Any]:
        columns = [
            replace(c, family="log_gaussian") if c.name in self.logged else c
            for c in self.features.columns
        ]
        x, titles = self.features(self.cells), self.features.titles
        labels, is_plain = self.posteriors.argmax(axis=1), len(titles) <= 2
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, (len(x), 2))
        if len(titles) == 1:
            x, titles = np.column_stack([x, labels + jitter[:, 0]]), [*titles, "group"]
        elif not is_plain:
            x = without_extremes(Features.of(columns, self.cells)(self.cells))
            x = contrasts.best_view(x, self.shares)
            titles = ["first direction", "second direction"]
        is_tied = len(np.unique(x, axis=0)) < len(x) / 2
        x = x + jitter * x.std(axis=0) * 0.25 * is_tied
        picture = figures.scatter(x, labels, self.posteriors.max(axis=1) * self.grouped, titles)
        return {"picture": picture, "is_plain": is_plain, "is_tied": is_tied}

    def candidates(self) -> list[Any]:
        """Those of the fit, or if its size was given, of a search on these rows."""
        if self.model.n_components == "auto":
            return self.model.candidates_
        most = max(self.model.max_components, self.model.n_components_ + 2)
        search = clone(self.model).set_params(n_components="auto", max_components=most)
        with muted(Warning):
            return search.fit(self.X, sample_weight=self.weights).candidates_


def _unusual(chosen: Chosen, model: MixtureModel) -> dict[str, Any] | None:
    """The least likely rows as they were written, and in each the cell that counts most."""
    sheet, names = chosen.sheet, [n for n in chosen.columns if n in list(model.mixture_columns_)]
    tails, numbers, written = np.empty(0), np.empty(0, dtype=np.intp), None
    for piece in sheet:
        own = model.tail_probability(sheet.values(piece.cells, chosen.columns))
        if chosen.weights is not None:
            own[sheet.values(piece.cells, [chosen.weights])[0].to_numpy() == 0] = 1
        cells = pa.table(piece.cells)
        written = cells if written is None else pa.concat_tables([written, cells])
        tails, numbers = np.append(tails, own), np.append(numbers, piece.row + np.arange(len(own)))
        kept = np.argsort(tails, kind="stable")[:_UNUSUAL]
        tails, numbers, written = tails[kept], numbers[kept], written.take(kept)
    assert written is not None
    X = sheet.values(written.combine_chunks().to_batches()[0], chosen.columns)
    shown = sheet.names[:_WIDEST]
    culprits = _culprits(model, X, names) if 1 < len(names) <= _WIDEST else [None] * len(X)
    rows = zip(
        numbers + 1,
        tails,
        model.predict(X),
        culprits,
        written.select(shown).to_pylist(),
        strict=True,
    )
    return {"names": shown, "rows": list(rows)}


def _culprits(model: MixtureModel, X: pa.Table, names: list[str]) -> list[str | None]:
    def without(name: str) -> Array:
        place = X.schema.get_field_index(name)
        return model.tail_probability(X.set_column(place, name, pa.nulls(len(X), X[name].type)))

    try:
        return [names[i] for i in np.argmax([without(name) for name in names], axis=0)]
    except ValueError:  # the family takes no gaps
        return [None] * len(X)
