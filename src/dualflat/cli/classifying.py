"""dualflat classify"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import stats

import dualflat
from dualflat.api.saving import save
from dualflat.classify.assessment import Assessment, clear_rises, shuffled_losses
from dualflat.classify.examples import Examples
from dualflat.classify.lazy import LazyClassifier
from dualflat.classify.trees import Trees
from dualflat.classify.validation import stratified_folds
from dualflat.cli import inputs, messages, outputs
from dualflat.cli.chosen import Chosen
from dualflat.cli.labels import MOST_CLASSES, classes_in, codes_of
from dualflat.data import notices
from dualflat.data.files.sheets import Sheet
from dualflat.data.inference import ANY
from dualflat.data.learning import Wanted
from dualflat.data.schema import Values
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array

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
_SHUFFLED = 6000  # cells that are swapped, to see which columns matter
_MOST_TRIED, _MOST_SHOWN = 20, 10  # columns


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
        self.x, (self.label, self.codes) = np.asarray(values, float), classes_in(self.sheet, label)
        count, known = len(self.label.levels), np.count_nonzero(self.codes >= 0)
        if not 2 <= count <= min(MOST_CLASSES, max(2, known / 2)):
            raise ValueError(
                f"--label needs 2 to {MOST_CLASSES:,} classes that recur, and {label!r} has "
                f"{count:,} values in {known:,} rows"
            )
        if unlabelled := np.count_nonzero(self.codes < 0):
            messages.notify(f"{unlabelled:,} row(s) have no {label!r}, and are not learnt from")

    def trained(self, rows: Array) -> Any:
        """A classifier of some rows, whose classes are as the table writes them."""
        names = np.array(self.label.levels)[self.codes[rows]]
        return self.kind().fit(Values(self.schema, self.x[rows].T), names)

    def shares(self, model: Any, x: Array) -> Array:
        """The probabilities of all the classes, in the order of their codes."""
        places = model.classes_[:, None] == np.array(self.label.levels)
        return model.predict_proba(Values(self.schema, x.T)) @ places

    def trained_on_all(self, path: Path | None) -> Any:
        with messages.working("training"):
            model = self.trained(self.codes >= 0)
        if path is not None:
            save(model, path)
            if isinstance(model, LazyClassifier):
                messages.notify(f"{path} holds the training rows; one from --method qda would not")
        return model

    def answers(self, shares: Array) -> dict[str, Any]:
        names = pa.array(self.label.levels).take(shares.argmax(axis=1))
        return {"predicted": names, "probability": shares.max(axis=1)}


def label(
    lesson: Lesson, sheet: Sheet, output: Path | None, path: Path | None, verbatim: bool
) -> None:
    rows = inputs.NewRows(sheet, lesson.schema, sheet.named(lesson.schema.names))
    out, truth = outputs.Output(sheet, output, verbatim), sheet.find(lesson.label.name)
    model = lesson.trained_on_all(path)
    right = known = 0

    def pieces() -> Iterator[pa.Table]:
        nonlocal right, known
        for piece in sheet.pieces():
            if not (asked := piece.without_empty_rows()).table.n_rows:
                yield out.extended(piece, {})
                continue
            with rows.read(asked) as read:
                shares = lesson.shares(model, np.asarray(read.values, float))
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
    known = lesson.codes >= 0
    counts = zip(lesson.label.levels, np.bincount(lesson.codes[known]), strict=False)
    if rare := [repr(name) for name, count in counts if count < folds]:
        messages.notify(
            f"{', '.join(rare[:5])}: too few rows for {folds} folds. Each class counts equally in "
            f"balanced accuracy and AUC, so these make them unsteady"
        )
    with messages.working("cross-validating"):
        shares, columns = _held_out(lesson, folds, np.random.default_rng(seed))
    found, classes = Assessment.of(shares[known], lesson.codes[known]), lesson.label.levels
    if output is not None:
        _write(lesson, shares, outputs.Output(lesson.sheet, output, verbatim))
    if as_json:
        given = {"rows": known.sum(), "folds": folds, "classes": classes, "columns": columns}
        return messages.show_json(given | found._asdict())
    _show(found, classes, columns, f"{known.sum():,} rows right in {folds} folds")


def _held_out(
    lesson: Lesson, folds: int, rng: np.random.Generator
) -> tuple[Array, dict[Any, float]]:
    """Each row's probabilities, and the rise in log-loss without each column that matters."""
    x, codes, known = lesson.x, lesson.codes, lesson.codes >= 0
    places = stratified_folds(x, codes, folds, rng)
    # Trying every column of a wide table would take far longer than the folds do.
    gains = Trees(Examples(x[known], codes[known], None, lesson.schema)).gains
    tried = np.argsort(-gains, kind="stable")[:_MOST_TRIED]
    is_asked = known & (rng.random(len(x)) < _SHUFFLED / (len(tried) * known.sum()))
    shares, rises = np.empty((len(x), len(lesson.label.levels))), []
    for fold in np.unique(places):
        predict = partial(lesson.shares, lesson.trained(known & (places != fold)))
        shares[places == fold] = predict(x[places == fold])
        if len(own := np.flatnonzero(is_asked & (places == fold))):
            donors = x[rng.integers(len(x), size=len(own))]
            rises.append(shuffled_losses(predict, x[own], codes[own], donors, tried))
    means = clear_rises(np.concatenate(rises), x.shape[1])
    order = np.argsort(-means)[: np.count_nonzero(means)]
    return shares, {lesson.schema.used[tried[c]].name: means[c] for c in order}


def _show(found: Assessment, classes: tuple[Any, ...], columns: dict[Any, float], of: str) -> None:
    counts = found.confusion.sum(axis=1)
    usual, n_classes = classes[counts.argmax()], np.count_nonzero(counts)
    entropy = stats.entropy(counts)
    rows = [
        ["", "this model", "baseline"],
        ["accuracy", f"{found.accuracy:.1%}", f"{found.baseline:.1%}"],
        ["balanced accuracy", f"{found.balanced_accuracy:.1%}", f"{1 / n_classes:.1%}"],
        ["AUC", f"{found.auc:.3f}", "0.500"],
        ["log-loss", f"{found.log_loss:.3f}", f"{entropy:.3f}"],
    ]
    messages.show(f"{found.accuracy:.1%} of {of}; the baseline always answers {usual!r}", rows)
    cells = [[name, *own] for name, own in zip(classes, found.confusion, strict=True)]
    messages.show("Confusion", [["true \\ predicted", *classes], *cells])
    if columns:
        shown = [[name, f"{rise:.3f}"] for name, rise in list(columns.items())[:_MOST_SHOWN]]
        messages.show(
            "The columns that mattered", [["column", "log-loss added by shuffling it"], *shown]
        )
    else:
        messages.say(["No single column clearly mattered."])
    if not found.beats_baseline:
        messages.say([f"Its answers are not clearly better than always answering {usual!r}."])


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
