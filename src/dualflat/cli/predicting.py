"""dualflat predict"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualflat.api.saving import load
from dualflat.cli import inputs, messages, outputs
from dualflat.cli.options import Reading
from dualflat.families import Distribution
from dualflat.io.output import as_text
from dualflat.io.sheets import Sheet
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.numeric.places import located
from dualflat.tables import frames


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
    matching = _Matching(model, sheet)
    for piece in sheet:
        cells, X = piece.cells, matching.rows(piece.cells)
        with located(None, piece.row):
            answers = _answers(model, X)
        yield outputs.extended(sheet, matching.filled(cells, X) if fill else cells, answers, output)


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


class _Matching:
    """The model's columns among the table's: by name, or if it knows none, the numeric ones."""

    def __init__(self, model: Any, sheet: Sheet) -> None:
        self._model, self._sheet = model, sheet
        known = getattr(model, "feature_names_in_", None)
        used = [column for column in getattr(model, "columns_", ()) if column.family is not None]
        self._own = None if known is None else [c.name for c in used] or list(known)
        if self._own is None:
            self._names = self._by_position()
            return
        self._names = sheet.named(self._own)
        text = {
            name
            for name, column in zip(self._names, used, strict=False)
            if not all(isinstance(level, float) for level in column.levels)
        }
        inputs.read(sheet, self._names, text, set(self._names) - text)
        self._categories = [(sheet.find(c.name), c) for c in used if c.family == "categorical"]

    def rows(self, cells: pa.RecordBatch) -> Any:
        table = self._sheet.values(cells, self._names)
        if self._own is None:
            return np.asarray(table)
        for name, column in list(self._categories):
            codes = column.encode(frames.read(table.select([name]))[name].values)
            unseen = table[name].filter(np.isnan(codes)).drop_null()
            if len(unseen):
                messages.notify(
                    f"{name!r} has values that the model has not seen, such as "
                    f"{unseen[0].as_py()!r:.40}; they count as missing"
                )
                self._categories.remove((name, column))
        return table.rename_columns(self._own)

    def filled(self, cells: pa.RecordBatch, X: Any) -> pa.RecordBatch:
        """Only the gaps change."""
        whole, known = self._model.impute(X), self._sheet.values(cells, self._names)
        for name, new in zip(self._names, getattr(whole, "columns", None) or whole.T, strict=True):
            if not known[name].null_count:
                continue
            old, new = (
                cells[name],
                new.combine_chunks() if hasattr(new, "chunks") else pa.array(new),
            )
            if pa.types.is_string(old.type) and pa.types.is_floating(new.type):
                new = as_text(
                    new.cast(pa.float32()) if _is_rough(new) else new, self._sheet.decimal
                )
            elif pa.types.is_floating(new.type):
                old = old.cast(pa.float64(), safe=False)
            merged = pc.if_else(known[name].combine_chunks().is_null(), new, old.cast(new.type))
            cells = cells.set_column(cells.schema.get_field_index(name), name, merged)
        return cells

    def _by_position(self) -> list[str]:
        sheet, model = self._sheet, self._model
        inputs.read(sheet, sheet.names)
        width = model.n_columns if isinstance(model, Mixture) else model.n_features_in_
        names = [name for name in sheet.names if sheet.is_numeric(name)]
        if len(names) != width:
            raise ValueError(
                f"the model was fitted to {width} unnamed column(s), and {sheet.name} has "
                f"{len(names)} numeric one(s)"
            )
        return names


def _is_rough(values: pa.Array) -> bool:
    """Whether seven digits will do, as the column's spread hides the rest."""
    low, high = (extreme.as_py() for extreme in pc.min_max(values).values())
    return bool(1e-30 < max(-low, high) < min(1e7, 1e3 * (high - low)))
