"""The pictures of a report that show rows."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone

from dualflat.cli import figures
from dualflat.cli.chosen import Chosen
from dualflat.cli.report import MOST_ROWS, blurred
from dualflat.data.schema import Values
from dualflat.data.tables import as_table
from dualflat.engine.extremes import without_extremes
from dualflat.engine.rows import Rows
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.numeric.warnings import muted
from dualflat.tables import contrasts
from dualflat.tables.candidates import field_of
from dualflat.tables.columns import Column
from dualflat.tables.features import Features, spread_out
from dualflat.tables.size_table import SizeTable

_DRAWS = 100_000


class RowView:
    """An even sample of the rows, and their shares in the groups."""

    def __init__(self, chosen: Chosen, model: MixtureModel) -> None:
        everyone = Rows(np.empty((len(chosen.values), 0)), chosen.sample_weight)
        kept = everyone.spread(MOST_ROWS)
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
        self.scaled = {c.name: c for c in fitted if c.scale or c.tied}
        plain = [c if c.levels else Column(c.name, "gaussian", "") for c in fitted]
        self.features = Features.of(
            plain or [Column(n, "gaussian", "") for n in chosen.columns], self.X
        )

    def pictures(self, names: Collection[Any]) -> list[tuple[str, str]]:
        """The rows beside the fit, in some columns."""
        mixture = self.model.mixture_
        n = min(_DRAWS, 40 * _DRAWS // mixture.n_columns)
        draws, labels = self.model.sample(n)
        drawn, found = self._as_values(draws), []
        for c in (c for c in self.features.columns if c.name in names):
            x, y = (
                spread_out(c, self.X),
                spread_out(c, drawn),
            )
            if c.levels:
                seen = self.weights @ np.nan_to_num(x)
                fitted = (labels == np.arange(self.model.n_components_)[:, None]) @ y / n
                picture = figures.bars(c.levels, seen / seen.sum(), fitted)
            else:
                own = self.scaled.get(c.name)
                picture = figures.histogram(
                    x[:, 0], self.weights, y[:, 0], labels, own, self._unit(c.name)
                )
            found.append((c.name, picture))
        return found

    def _unit(self, name: Any) -> str:
        return self.X.schema[name].unit or ""

    def _as_values(self, draws: Any) -> Values:
        return self.model.schema_.values(as_table(draws))

    def map(self, is_exact: bool) -> dict[str, Any]:
        columns = [
            own if (own := self.scaled.get(c.name)) and own.scale else c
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
        x, is_tied = blurred(x, is_exact or not is_plain)
        picture = figures.scatter(x, labels, self.posteriors.max(axis=1) * self.grouped, titles)
        return {"picture": picture, "is_plain": is_plain, "is_tied": is_tied}

    def sizes(self) -> SizeTable:
        """For a fit whose size was given, those of a search on these rows."""
        most = max(self.model.max_components, self.model.n_components_ + 2)
        search = clone(self.model).set_params(
            n_components="auto", max_components=most, checkpoint=None
        )
        with muted(Warning):
            search.fit(self._read, sample_weight=self.weights, covariates=self._covariates)
        tried = [candidate for candidate in search.candidates_ if candidate.n_groups]
        return SizeTable(tried, field_of(search.criterion))
