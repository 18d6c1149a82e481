"""dualflat predict"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from dualflat.api.saving import load
from dualflat.cli import inputs, messages
from dualflat.cli.options import ReadingOptions
from dualflat.cli.outputs import Output
from dualflat.data import filling, notices
from dualflat.data.files.sheets import Sheet
from dualflat.data.inference import ANY
from dualflat.data.learning import Wanted
from dualflat.data.reading import Reading
from dualflat.data.schema import Values
from dualflat.data.tables import Table
from dualflat.emissions import observations
from dualflat.estimators import shell
from dualflat.estimators.devices import device_for
from dualflat.families import Distribution
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import located


def predict(
    path: Path,
    table: str,
    reading: ReadingOptions,
    output: Path | None,
    fill: bool,
    with_all: bool,
    verbatim: bool,
    device: str | None,
) -> None:
    model = load(path)
    model = getattr(model, "model_", model)
    if isinstance(model, Distribution) or not hasattr(model, "predict"):
        raise ValueError(f"{path} holds a {type(model).__name__}, which labels no rows")
    if fill and not hasattr(model, "impute"):
        raise ValueError(
            f"--fill needs a fitted mixture, and {path} holds a {type(model).__name__}"
        )
    if with_all and (hasattr(model, "cluster_centers_") or hasattr(model, "offset_")):
        held = "an outlier detector" if hasattr(model, "offset_") else "k-means"
        raise ValueError(
            f"--probabilities needs a mixture or a classifier, and {path} holds {held}"
        )
    if device is not None:
        if not hasattr(model, "device"):
            raise ValueError(f"--device takes no {type(model).__name__}, which {path} holds")
        device_for(device)  # an absent one is refused before the table is read
        model.device = device
    written = Output(inputs.opened(table, reading), output, verbatim)
    if hasattr(model, "predict_components"):
        return _regress(model, written, with_all)
    label(model, written, fill, with_all=with_all)


def _regress(model: Any, output: Output, with_all: bool) -> None:
    """Write the table with each row's mean, and with its group where it has a response."""
    sheet, beside = output.sheet, model._beside()
    X = sheet.named(shell.names(model) or _unnamed(model, sheet))
    response = [name for name in beside["y"].names if sheet.find(name)]

    def pieces() -> Iterator[pa.Table]:
        for piece in sheet.pieces():
            asked, answers = piece.without_empty_rows(), {}
            if asked.table.n_rows:
                with located(asked.file, asked.rows):
                    answers = _regressions(model, sheet, asked.table, X, response, with_all)
            yield output.extended(piece, answers)

    output.write(pieces())


def _regressions(
    model: Any, sheet: Sheet, table: Table, X: list[str], response: list[str], with_all: bool
) -> dict[str, Any]:
    # With names, the model finds its own columns among the table's.
    rows = table if shell.names(model) else _some(sheet, table, X)
    answers = {"predicted": model.predict(rows)}
    if response:
        values = Reading(model._beside()["y"].schema, _some(sheet, table, response)).values
        is_blank = np.isnan(given := np.asarray(values)[:, 0])
        y = replace(values, arrays=[np.where(is_blank, 1, given)])  # which every response can be
        shares, densities = model.posterior(rows, y), model.log_density(rows, y)
        answers |= {
            name: pa.array(x, mask=is_blank)
            for name, x in _groups(shares, densities, with_all).items()
        }
    return answers


def _beside(model: Any, sheet: Sheet, table: Table) -> dict[str, Table]:
    """The columns that a model needs besides X, by their argument."""
    needed = model._beside() if hasattr(model, "_beside") else {}
    return {role: _some(sheet, table, own.names) for role, own in needed.items() if own.names}


def _some(sheet: Sheet, table: Table, names: list[str]) -> Table:
    return table.select([sheet.names.index(name) for name in sheet.named(names)])


def _groups(shares: Array, densities: Array, with_all: bool) -> dict[str, Array]:
    return {
        "component": shares.argmax(axis=1),
        "probability": shares.max(axis=1),
        **(_each(shares, range(shares.shape[1])) if with_all else {}),
        "log_density": densities,
    }


def _each(shares: Array, names: Iterable[Any]) -> dict[str, Array]:
    return {f"probability_{name}": own for name, own in zip(names, shares.T, strict=True)}


def label(
    model: Any, output: Output, fill: bool = False, is_new: bool = True, with_all: bool = False
) -> None:
    """Write the table with the model's answers. `is_new` is False for the one that it was fitted
    to, of whose cells the user has been told."""
    sheet, schema = output.sheet, shell.schema_of(model)
    names = (
        sheet.named([f.name for f in schema.used]) if schema.is_named else _unnamed(model, sheet)
    )
    rows, mixture = inputs.NewRows(sheet, schema, names), getattr(model, "mixture_", model)
    takes_missing = isinstance(mixture, Mixture) and observations.takes_missing(mixture.family)
    takes_missing &= getattr(model, "_covariates", None) is None
    n_filled = 0

    def pieces() -> Iterator[pa.Table]:
        nonlocal n_filled
        for piece in sheet.pieces():
            asked = piece if takes_missing else piece.without_empty_rows()
            if not asked.table.n_rows:
                yield output.extended(piece, {})
                continue
            with rows.read(asked) as read:
                answers = _answers(model, read.values, _beside(model, sheet, asked.table), with_all)
                found = filling.fills(read, _completed(model, read.values)) if fill else ()
                fills = [own._replace(place=rows.place_of(own.place)) for own in found]
            output.learn(read, fills)
            n_filled += sum(len(own.rows) for own in fills)
            yield output.extended(piece, answers, filling.filled_arrow(piece.table.native, fills))

    output.write(pieces())
    notices.tell(rows.notices if is_new else ())
    if fill:
        messages.notify(f"filled {n_filled:,} gap(s)")


def _completed(model: Any, values: Values) -> dict[Any, Array]:
    completed = model._completed(values)
    columns = (column for column in getattr(model, "columns_", ()) if column.family is not None)
    return completed | {column.name: column.rounded(completed[column.name]) for column in columns}


def _answers(model: Any, X: Any, beside: dict[str, Table], with_all: bool) -> dict[str, Array]:
    if hasattr(model, "cluster_centers_"):
        labels = model.predict(X)
        own = np.asarray(model.transform(X))[np.arange(len(labels)), labels]
        return {"cluster": labels, "divergence": own}
    if hasattr(model, "offset_"):
        logs = model.score_samples(X)
        return {"outlier": logs < model.offset_, "tail_probability": np.exp(logs)}
    if isinstance(model, Mixture):
        shares, densities = model.posterior(X), model.logpdf(X)
    elif hasattr(model, "classes_"):
        labels, shares = model.predict(X), model.predict_proba(X)
        own = shares[np.arange(len(labels)), model.classes_.searchsorted(labels)]
        return {"predicted": labels, "probability": own} | (
            _each(shares, model.classes_) if with_all else {}
        )
    else:
        shares, densities = model.predict_proba(X, **beside), model.score_samples(X, **beside)
    answers = _groups(shares, densities, with_all)
    if getattr(model, "_tails", None) is not None:
        answers["tail_probability"] = model.tail_probability(X)
    return answers


def _unnamed(model: Any, sheet: Sheet) -> list[str]:
    """For a model that knows no names, the table's numeric columns."""
    found = inputs.surveyed(sheet, sheet.features, Wanted(ANY))[0]
    names = [field.name for field in found.fields if field.kind == "number"]
    width = model.n_columns if isinstance(model, Mixture) else model.n_features_in_
    if len(names) != width:
        raise ValueError(
            f"the model was fitted to {width} unnamed column(s), and {sheet.name} has "
            f"{len(names)} numeric one(s)"
        )
    return names
