"""dualflat predict"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dualflat.api.saving import load
from dualflat.cli import inputs, messages, outputs
from dualflat.cli.matching import Matching
from dualflat.cli.options import Reading
from dualflat.families import Distribution
from dualflat.io.sheets import Sheet
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import located
from dualflat.tables import frames
from dualflat.tables.columns import Column


def predict(
    path: Path, table: str, reading: Reading, output: Path | None, fill: bool, verbatim: bool
) -> None:
    model = load(path)
    model = getattr(model, "model_", model)
    if isinstance(model, Distribution) or not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which labels no rows")
    if fill and not hasattr(model, "impute"):
        raise ValueError(
            f"--fill needs a fitted mixture, and {path} holds a {type(model).__name__}"
        )
    sheet = inputs.opened(table, reading, _placeholders(model))
    outputs.write(labelled(model, sheet, output, fill), output, verbatim, sheet)


def labelled(
    model: Any, sheet: Sheet, output: Path | None, fill: bool = False
) -> Iterator[pa.Table]:
    matching, is_named = (
        Matching(_columns(model, sheet), sheet),
        hasattr(model, "feature_names_in_"),
    )
    for piece in sheet:
        cells, table = piece.cells, matching.rows(piece.cells)
        X = table if is_named else np.asarray(table)
        with located(None, piece.row):
            answers = _answers(model, X)
            cells = matching.filled(cells, model.impute(X)) if fill else cells
        yield outputs.extended(sheet, cells, answers, output)
    if fill:
        messages.notify(f"filled {matching.n_filled:,} gap(s)")


def _answers(model: Any, X: Any) -> dict[str, Array]:
    if hasattr(model, "cluster_centers_"):
        labels = model.predict(X)
        return {"cluster": labels, "divergence": model.transform(X)[np.arange(len(labels)), labels]}
    if isinstance(model, Mixture):
        shares, densities = model.posterior(X), model.logpdf(X)
    elif hasattr(model, "classes_"):
        labels, shares = model.predict(X), model.predict_proba(X)
        own = shares[np.arange(len(labels)), model.classes_.searchsorted(labels)]
        return {"predicted": labels, "probability": own}
    else:
        shares, densities = model.predict_proba(X), model.score_samples(X)
    answers = {
        "component": shares.argmax(axis=1),
        "probability": shares.max(axis=1),
        "log_density": densities,
    }
    if getattr(model, "_tails", None) is not None:
        answers["tail_probability"] = model.tail_probability(X)
    return answers


def _placeholders(model: Any) -> dict[str | None, list[str]]:
    """Those of the fit, for the columns that it used."""
    missing = getattr(model, "missing_values", None)
    names = getattr(model, "mixture_columns_", ()) if isinstance(missing, Mapping) else [None]
    return {
        name: list(map(str, own))
        for name in names
        if (own := frames.placeholders(missing, name)) and not isinstance(name, int)
    }


def _columns(model: Any, sheet: Sheet) -> list[Column]:
    """Those that the model needs; if it knows no names, the table's numeric ones."""
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        inputs.read(sheet, sheet.names)
        names = [name for name in sheet.names if sheet.is_numeric(name)]
        width = model.n_columns if isinstance(model, Mixture) else model.n_features_in_
        if len(names) != width:
            raise ValueError(
                f"the model was fitted to {width} unnamed column(s), and {sheet.name} has "
                f"{len(names)} numeric one(s)"
            )
    elif used := [column for column in getattr(model, "columns_", ()) if column.family is not None]:
        return used
    return [Column(name, "gaussian", "") for name in names]
