"""dualflat classify"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import dualflat
from dualflat.cli import inputs, messages, outputs
from dualflat.io.sheets import Sheet
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.places import located
from dualflat.numeric.words import MOST_LEVELS
from dualflat.tables import frames
from dualflat.tables.columns import Column, factorised
from dualflat.tables.features import Features, as_column

_METHODS = {
    "local-bda": "LocalBDA",
    "qda": "BayesianQDA",
    "rda": "RDA",
    "mixture": "MixtureClassifier",
    "knn": "MinimumRiskKNN",
    "means": "LocalNearestMeans",
    "hknn": "HKNN",
    "dann": "DANN",
    "svm-knn": "SVMKNN",
}


class Lesson:
    """A training table as numbers, with its classes as codes; −1 for a row that has none."""

    def __init__(self, chosen: inputs.Chosen, label: str, method: str) -> None:
        checks.check_choice(method, "--method", _METHODS)
        self.sheet, self.kind = chosen.sheet, getattr(dualflat, _METHODS[method])
        (label,) = self.sheet.named([label])
        chosen.columns = [name for name in chosen.columns if name != label]
        if not chosen.columns:
            raise ValueError("no column but the label is left")
        chosen.load([label], text=[label])
        chosen.leave_out_identifiers()
        cells = frames.read(chosen.table)
        columns = [as_column(name, cells[name]) for name in chosen.columns]
        for column in columns:
            if column.family is None:
                chosen.leave_out(column.name, column.reason)
        chosen.tell_left_out()
        self.features = Features.of([c for c in columns if c.family is not None], cells)
        self.label = _classes(label, cells[label])
        self.x, self.codes = self.features(cells), self.coded(cells[label])
        if gaps := sum(chosen.table[name].null_count for name in chosen.columns):
            messages.notify(f"{gaps:,} gap(s) take their column's usual value")
        if unlabelled := np.count_nonzero(self.codes < 0):
            messages.notify(f"{unlabelled:,} row(s) have no {label!r}, and are not learnt from")

    def coded(self, cells: frames.Cells) -> Array:
        return np.nan_to_num(self.label.encode(cells.values), nan=-1).astype(np.intp)

    def trained(self, rows: Array) -> Any:
        """A function from rows to the probabilities of all the classes."""
        model = self.kind().fit(self.x[rows], self.codes[rows])
        places = np.eye(len(self.label.levels))[model.classes_]
        return lambda x: model.predict_proba(x) @ places

    def answers(self, shares: Array) -> dict[str, Any]:
        names = pa.array(self.label.levels).take(shares.argmax(axis=1))
        return {"predicted": names, "probability": shares.max(axis=1)}


def label(lesson: Lesson, sheet: Sheet, output: Path | None, verbatim: bool) -> None:
    columns, truth = lesson.features.columns, sheet.find(lesson.label.name)
    own = [column.name for column in columns]
    names = sheet.named(own)
    numbers = {name for name, column in zip(names, columns, strict=True) if not column.levels}
    everything = [*names, *filter(None, [truth])]
    inputs.read(sheet, everything, set(everything) - numbers, numbers)
    with messages.working("training"):
        predict = lesson.trained(lesson.codes >= 0)
    right = known = 0

    def pieces() -> Iterator[pa.Table]:
        nonlocal right, known
        for piece in sheet:
            cells = frames.read(sheet.values(piece.cells, everything))
            with located(None, piece.row):
                shares = predict(
                    lesson.features({o: cells[n] for o, n in zip(own, names, strict=True)})
                )
            if truth is not None:
                right += int((lesson.coded(cells[truth]) == shares.argmax(axis=1)).sum())
                known += len(shares) - sheet.values(piece.cells, [truth])[truth].null_count
            yield outputs.extended(sheet, piece.cells, lesson.answers(shares), output)

    outputs.write(pieces(), output, verbatim, sheet)
    if known:
        messages.notify(
            f"{right / known:.1%} of the {known:,} labels in {sheet.name} were predicted"
        )


def cross_validate(
    lesson: Lesson, folds: int, seed: int, output: Path | None, verbatim: bool, as_json: bool
) -> None:
    codes, classes, sheet = lesson.codes, lesson.label.levels, lesson.sheet
    known, places = codes >= 0, np.empty(len(codes), dtype=np.intp)
    # Classes are dealt out in turn, so that each fold has its share of every one.
    places[np.lexsort([np.random.default_rng(seed).random(len(codes)), codes])] = (
        np.arange(len(codes)) % folds
    )
    shares = np.empty((len(codes), len(classes)))
    with messages.working("cross-validating"):
        for fold in np.unique(places):
            shares[places == fold] = lesson.trained(known & (places != fold))(
                lesson.x[places == fold]
            )
    confusion = np.zeros((len(classes),) * 2, dtype=int)
    np.add.at(confusion, (codes[known], shares[known].argmax(axis=1)), 1)
    accuracy = confusion.trace() / known.sum()
    loss = -np.log(np.maximum(shares[known, codes[known]], 1e-16)).mean()
    if output is not None:
        pieces = (
            outputs.extended(
                sheet, p.cells, lesson.answers(shares[p.row :][: len(p.cells)]), output
            )
            for p in sheet
        )
        outputs.write(pieces, output, verbatim, sheet)
    if as_json:
        found = {"accuracy": accuracy, "log_loss": loss, "classes": classes, "confusion": confusion}
        return messages.show_json({"rows": known.sum(), "folds": folds} | found)
    title = f"{accuracy:.1%} of {known.sum():,} rows right in {folds} folds; log-loss {loss:.3f}"
    rows = [[name, *counts] for name, counts in zip(classes, confusion, strict=True)]
    messages.show(title, [["true \\ predicted", *classes], *rows])


def _classes(name: str, cells: frames.Cells) -> Column:
    levels = {value for value in factorised(cells.values)[0] if value is not None}
    most = min(5 * MOST_LEVELS, max(2, len(cells.values) // 2))
    if not 2 <= len(levels) <= most:
        raise ValueError(
            f"--label needs 2 to {most} classes here, and {name!r} has {len(levels):,} value(s)"
        )
    return Column(
        name,
        "categorical",
        "",
        tuple(sorted(levels, key=lambda v: (len(str(v)) * str(v).isdecimal(), str(v)))),
    )
