"""A mixture for each class of a table whose columns choose their own families."""

from dataclasses import dataclass, replace

import numpy as np

from dualflat.classify.examples import Examples
from dualflat.data.intervals import exact_values
from dualflat.data.schema import Schema, Values
from dualflat.engine.rows import Rows
from dualflat.engine.sources.reading import Training
from dualflat.fitting.progress import Progress
from dualflat.mixtures.mixture import scorer
from dualflat.numeric.arrays import Array
from dualflat.numeric.warnings import muted
from dualflat.tables.fitting import Request, fit_table
from dualflat.tables.groups import FittedModel
from dualflat.tables.layout import Layout

_SHARED = 100  # rows of all classes that join each one, as a single observation


@dataclass(frozen=True, eq=False)
class TableDensities:
    """All classes have the same family for a column, or their densities could not be compared."""

    schema: Schema
    layout: Layout
    models: list[FittedModel]
    prior: Array

    block = 4096

    def log_likelihoods(self, x: Array) -> Array:
        encoded = self.layout.encode(Values(self.schema, x.T))
        rows = scorer(self.models[0].mixture).table_rows(encoded)
        return np.column_stack([model.log_densities(rows) for model in self.models])

    def log_posteriors(self, x: Array, log_prior: Array | None) -> Array:
        return self.log_likelihoods(x).clip(-1e300) + (
            self.prior if log_prior is None else log_prior
        )


def class_models(
    examples: Examples, request: Request, rng: np.random.Generator
) -> tuple[Layout, list[FittedModel]]:
    """The shared rows are a prior: no class then rules out a category that it happens to lack."""
    values = Values(examples.schema, examples.x.T)
    layout = Layout.of(values, examples.weights, "frequency", {})
    is_shown = ~np.isnan(exact_values(layout.encode(values)))
    shared = np.union1d(Rows(examples.x).spread(_SHARED), is_shown.argmax(axis=0))
    models = []
    for code in range(len(examples.counts)):
        own = np.flatnonzero(examples.codes == code)
        weights = np.append(examples.row_weights[own], np.full(len(shared), 1 / len(shared)))
        training = Training(examples.schema, values.take(np.append(own, shared)), weights)
        most = max(1, min(request.sizes[-1], len(own) // 2))
        sizes = range(min(request.sizes[0], most), most + 1)
        wanted = replace(request, sizes=sizes, layout=layout, weight_type="frequency")
        with muted(Warning):  # they are about reading the groups, and only the density is used
            models.append(fit_table(training, wanted, None, rng, Progress()).groups)
    return layout, models
