"""dualflat classify"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import dualflat
from dualflat.classify.base import LEAST
from dualflat.classify.validation import stratified_folds
from dualflat.cli import inputs, messages, outputs
from dualflat.cli.matching import Matching
from dualflat.io.sheets import Sheet
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.messages import located
from dualflat.tables import frames
from dualflat.tables.columns import Column
from dualflat.tables.features import Features, as_column

_MOST_CLASSES = 1000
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
        checks.check_choice(method, "method", _METHODS)
        self.sheet, self.kind = chosen.sheet, getattr(dualflat, _METHODS[method])
        (label,) = self.sheet.named([label])
        chosen.columns = [name for name in chosen.columns if name != label]
        if not chosen.columns:
            raise ValueError("no column but the label is left")
        chosen.load(label)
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
    matching, truth = Matching(lesson.features.columns, sheet), sheet.find(lesson.label.name)
    if truth is not None:
        inputs.read(sheet, [truth], known={truth: lesson.label.levels})
    with messages.working("training"):
        predict = lesson.trained(lesson.codes >= 0)
    right = known = 0

    def pieces() -> Iterator[pa.Table]:
        nonlocal right, known
        for piece in sheet:
            with located(None, piece.row):
                shares = predict(lesson.features(frames.read(matching.rows(piece.cells))))
            if truth is not None:
                given = sheet.values(piece.cells, [truth])
                right += int(
                    (lesson.coded(frames.read(given)[truth]) == shares.argmax(axis=1)).sum()
                )
                known += len(given) - given[0].null_count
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
    known = codes >= 0
    places = stratified_folds(
        np.nan_to_num(lesson.x, nan=-1e9), codes, folds, np.random.default_rng(seed)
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
    loss = -np.log(np.maximum(shares[known, codes[known]], LEAST)).mean()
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
    if cells.values.dtype != object:
        cells = replace(cells, values=np.where(np.isnan(cells.values), None, cells.values))  # type: ignore[call-overload]
    column = as_column(name, cells, _MOST_CLASSES)
    if len(column.levels) < 2:
        raise ValueError(
            f"--label needs 2 to {_MOST_CLASSES:,} classes that recur, and {name!r} is "
            f"{column.reason or 'constant'}"
        )
    return column
