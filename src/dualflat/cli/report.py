"""One HTML page on a fit, which needs no other file and runs no script."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

import dualflat
from dualflat.cli import figures, messages
from dualflat.cli.chosen import Chosen
from dualflat.engine.rows import Rows
from dualflat.estimators.regressor import MixtureRegressor
from dualflat.io.atomic import replacing
from dualflat.numeric.arrays import Array
from dualflat.tables.coefficients import RegressionSummary

MOST_ROWS = 10_000  # that are drawn
_PREDICTORS = 7  # pictures of a response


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
    kept = Rows(np.empty((len(chosen.values), 0)), chosen.sample_weight).spread(MOST_ROWS)
    X, (response,) = chosen.values.take(kept), chosen.roles["response"]
    posteriors, means = model.posterior(X), model.predict_components(X)
    labels = posteriors.argmax(axis=1)
    across = {f.name: X[f.name] for f in model.schema_.used if not f.levels}
    across = {"its group's prediction": means[np.arange(len(X)), labels]} | across
    pictures = []
    for name, x in list(across.items())[:_PREDICTORS]:
        points = blurred(np.column_stack([x, X[response]]), shows_rows)[0]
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


def blurred(x: Array, is_exact: bool) -> tuple[Array, bool]:
    """Points to draw, and whether they were so tied that they are shaken apart. On its own axes, an
    exact dot would give its row away."""
    jitter = np.random.default_rng(0).uniform(-0.3, 0.3, (len(x), 2))
    if len(np.unique(x, axis=0)) < len(x) / 2:
        return x + jitter * x.std(axis=0) * 0.25, True
    side = np.maximum(x.std(axis=0), 1e-100) / 6
    return x if is_exact else side * (np.round(x / side) + jitter / 0.6), False


def _is_private(family: str, reason: str) -> bool:
    return family == "left out" and reason.startswith(("an identifier", "an index", "not "))
