"""dualflat classify"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import dualflat
from dualflat.classify.base import LEAST
from dualflat.classify.validation import stratified_folds
from dualflat.cli import inputs, messages, outputs
from dualflat.cli.chosen import Chosen
from dualflat.cli.labels import MOST_CLASSES, classes_in, codes_of
from dualflat.data import notices
from dualflat.data.files.sheets import Sheet
from dualflat.data.inference import ANY
from dualflat.data.learning import Wanted
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.tables.features import Features, plain_columns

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

    def __init__(self, chosen: Chosen, label: str, method: str) -> None:
        checks.check_choice(method, "method", _METHODS)
        self.sheet, self.kind = chosen.sheet, getattr(dualflat, _METHODS[method])
        (label,) = self.sheet.named([label])
        chosen.columns = [name for name in chosen.columns if name != label]
        if not chosen.columns:
            raise ValueError("no column but the label is left")
        chosen.load(Wanted(ANY), is_whole=True)
        chosen.leave_out_identifiers()
        chosen.tell()
        values = chosen.values.select(chosen.columns)
        self.schema = values.schema.covering(values.arrays)
        self.features = Features.of(plain_columns(values), values)
        self.x, (self.label, self.codes) = self.features(values), classes_in(self.sheet, label)
        count, known = len(self.label.levels), np.count_nonzero(self.codes >= 0)
        if not 2 <= count <= min(MOST_CLASSES, max(2, known / 2)):
            raise ValueError(
                f"--label needs 2 to {MOST_CLASSES:,} classes that recur, and {label!r} has "
                f"{count:,} values in {known:,} rows"
            )
        if gaps := sum(np.count_nonzero(np.isnan(x)) for x in values.arrays):
            messages.notify(f"{gaps:,} gap(s) take their column's usual value")
        if unlabelled := np.count_nonzero(self.codes < 0):
            messages.notify(f"{unlabelled:,} row(s) have no {label!r}, and are not learnt from")

    def trained(self, rows: Array) -> Any:
        """A function from rows to the probabilities of all the classes."""
        model = self.kind().fit(self.x[rows], self.codes[rows])
        places = np.eye(len(self.label.levels))[model.classes_]
        return lambda x: model.predict_proba(x) @ places

    def answers(self, shares: Array) -> dict[str, Any]:
        names = pa.array(self.label.levels).take(shares.argmax(axis=1))
        return {"predicted": names, "probability": shares.max(axis=1)}


def label(lesson: Lesson, sheet: Sheet, output: Path | None, verbatim: bool) -> None:
    rows = inputs.NewRows(sheet, lesson.schema, sheet.named(lesson.schema.names))
    out, truth = outputs.Output(sheet, output, verbatim), sheet.find(lesson.label.name)
    with messages.working("training"):
        predict = lesson.trained(lesson.codes >= 0)
    right = known = 0

    def pieces() -> Iterator[pa.Table]:
        nonlocal right, known
        for piece in sheet.pieces():
            if not (asked := piece.without_empty_rows()).table.n_rows:
                yield out.extended(piece, {})
                continue
            with rows.read(asked) as read:
                shares = predict(lesson.features(read.values))
            if truth is not None:
                cells = asked.table.cells(sheet.names.index(truth))
                right += int((codes_of(lesson.label, cells) == shares.argmax(axis=1)).sum())
                known += int((~lesson.label.is_surely_missing(cells)).sum())
            out.learn(read)
            yield out.extended(piece, lesson.answers(shares))

    out.write(pieces())
    notices.tell(rows.notices)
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
        _write(lesson, shares, outputs.Output(sheet, output, verbatim))
    if as_json:
        found = {"accuracy": accuracy, "log_loss": loss, "classes": classes, "confusion": confusion}
        return messages.show_json({"rows": known.sum(), "folds": folds} | found)
    title = f"{accuracy:.1%} of {known.sum():,} rows right in {folds} folds; log-loss {loss:.3f}"
    rows = [[name, *counts] for name, counts in zip(classes, confusion, strict=True)]
    messages.show(title, [["true \\ predicted", *classes], *rows])


def _write(lesson: Lesson, shares: Array, output: outputs.Output) -> None:
    def pieces() -> Iterator[pa.Table]:
        rows, start = inputs.NewRows(sheet, lesson.schema, lesson.schema.names), 0
        for piece in sheet.pieces():
            if n := (filled := piece.without_empty_rows()).table.n_rows:
                with rows.read(filled) as read:
                    output.learn(read)
            yield output.extended(piece, lesson.answers(shares[start : start + n]))
            start += n

    sheet = output.sheet
    output.write(pieces())
