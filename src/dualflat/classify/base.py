"""What every classifier does with labels, class priors and costs."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple, Protocol, Self

import numpy as np
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import column_or_1d

from dualflat.classify.examples import Examples
from dualflat.data.inference import ANY
from dualflat.data.learning import Wanted
from dualflat.data.schema import Schema
from dualflat.data.tables import as_table, is_frame, unwrapped
from dualflat.engine.rows import Rows
from dualflat.engine.sources import reading
from dualflat.engine.threads import gather, parallel
from dualflat.estimators import shell
from dualflat.numeric import checks, domains, interpreted
from dualflat.numeric.arrays import Array, Matrix

LEAST = 1e-16  # the least probability of a class that has rows


class Model(Protocol):
    @property
    def block(self) -> int:
        """How many queries it best takes at once."""

    def log_posteriors(self, x: Array, log_prior: Array | None) -> Array:
        """(queries, classes), up to a term of each query. None asks for the model's own prior."""


class Labelled(NamedTuple):
    """Checked rows, as they were given."""

    rows: Matrix
    classes: Array  # the sorted labels
    codes: Array  # each row's place among them
    weights: Array | None = None


class Classifier(ClassifierMixin, BaseEstimator, ABC):
    class_prior: Any
    cost: Any
    n_jobs: int | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn from rows and their labels.

        Parameters
        ----------
        X : array, sparse matrix or frame of shape (rows, columns)
            It may have text columns and missing values.
        y : array of shape (rows,)
        sample_weight : array of shape (rows,), optional
        """
        schema, X = self._read(X)
        given = self._labelled(X, y, sample_weight)
        counts = np.bincount(given.codes, given.weights)
        self._check_decisions(given.classes, counts)
        with parallel(self.n_jobs):
            model = self._train(Examples.of(schema, given.rows, given.codes, given.weights))
        shell.record_columns(self, schema, len(schema.fields) or given.rows.shape[1], given.rows)
        self.classes_, self.class_count_, self._model = given.classes, counts, model
        self._keep(given)
        return self

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability given each row, in the order of `classes_`."""
        rows = self._asked(X)
        log_prior = self._check_decisions(self.classes_, self.class_count_)[0]
        present = self.class_count_ > 0
        result = np.zeros((len(rows), len(present)))
        with parallel(self.n_jobs):
            model = self._current_model()

            def work(span: slice) -> None:
                logs = model.log_posteriors(self._block(rows, span), log_prior)
                shares = special.softmax(np.ascontiguousarray(logs.T), axis=0)  # rows are short
                result[span, present] = np.maximum(shares, LEAST).T

            size = min(model.block, max(64, len(rows) // 2 + 1))
            with interpreted.allowed_for(rows.table):
                gather(work, [slice(start, start + size) for start in range(0, len(rows), size)])
        return result

    def predict_log_proba(self, X: Any) -> Array:
        """The logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: Any) -> Array:
        """The class of least expected cost, which by default is the most probable."""
        probabilities = self.predict_proba(X)
        cost = self._check_decisions(self.classes_, self.class_count_)[1]
        risks = -probabilities if cost is None else probabilities @ cost.T
        return self.classes_[risks.argmin(axis=1)]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    @abstractmethod
    def _train(self, examples: Examples) -> Model: ...

    def _keep(self, given: Labelled) -> None:
        """For a classifier that stores its rows."""

    def _read(self, X: Any, text: str = ANY) -> tuple[Schema, Any]:
        """The schema and the numbers. `text` says which columns of text become categories."""
        X = unwrapped(X)
        is_numeric = sparse.issparse(X) or _is_numeric(X)
        return reading.read(X, None, Wanted() if is_numeric else Wanted(text))[:2]

    def _asked(self, X: Any) -> Rows:
        rows = Rows(self._checked(shell.asked(self, X)))
        shell.check_columns(self, rows.table, len(self.schema_.used) or self.n_features_in_)
        self._check_rows(rows)
        return rows

    def _check_settings(self) -> None:
        shell.check_n_jobs(self.n_jobs)

    def _checked(self, X: Any) -> Matrix:
        """A table of numbers, of which only a dense one may have missing values."""
        if sparse.issparse(X) or not np.isnan(x := checks.as_numbers(X, "X")).any():
            return checks.as_table(X, mapper=gather)
        checks.check_shape(x.shape, "X")
        shown = np.where(np.isnan(x), 0, x)
        checks.check_table(shown, checks.DATA, "dualflat", "X", checks.names_of(X))
        return x

    def _labelled(self, X: Any, y: Any, sample_weight: Any) -> Labelled:
        self._check_settings()
        table, (classes, codes) = self._checked(X), encoded(y, type(self).__name__)
        if table.shape[0] != len(codes):
            raise ValueError(
                f"X has {table.shape[0]} rows and y has {len(codes)}: inconsistent numbers"
            )
        return Labelled(table, classes, codes, checks.as_weights(sample_weight, len(codes)))

    def _to_save(self) -> dict[str, Any]:
        """The settings, with pandas's labelled priors and costs as plain ones."""
        settings = self.get_params(deep=False)
        if hasattr(self.class_prior, "items"):
            settings["class_prior"] = dict(self.class_prior.items())
        if hasattr(self.cost, "loc"):
            settings["cost"] = _costs(self.cost, self.classes_)
        return settings

    def _check_rows(self, rows: Rows) -> None:
        """Before they are cut into blocks, while an error can name the row."""

    def _current_model(self) -> Model:
        return self._model

    def _block(self, rows: Rows, span: slice) -> Matrix:
        return rows.block(span)

    def _check_decisions(self, classes: Array, counts: Array) -> tuple[Array | None, Array | None]:
        """The log-priors of the classes that have rows, and the costs."""
        if np.count_nonzero(counts) < 2:
            only = classes[counts > 0].tolist()[0]
            raise ValueError(
                f"a classifier needs two classes or more, but y has one class, {only!r}"
            )
        return _log_prior(self.class_prior, classes, counts), _costs(self.cost, classes)


def encoded(y: Any, owner: str) -> tuple[Array, Array]:
    """The sorted labels, and each row's place among them."""
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None")
    labels = y if type(y) is np.ndarray and y.ndim == 1 else column_or_1d(y, warn=True)
    if labels.dtype.kind in "OU":  # hashing is far faster than sorting these
        places: dict[Any, int] = {}
        first = np.array(
            [places.setdefault(label, len(places)) for label in labels.tolist()], np.intp
        )
        distinct = np.fromiter(places, labels.dtype, len(places))
    else:
        distinct, first = np.unique(labels, return_inverse=True)
    for code, label in enumerate(distinct.tolist()):
        if label is None or str(label) in ("<NA>", "NaT") or label != label:
            raise ValueError(
                f"y has no label in row {(first == code).argmax()}: it is NaN or missing"
            )
        if isinstance(label, float) and not label.is_integer():
            raise ValueError(f"Unknown label type: y must hold classes, and {label} is continuous")
    try:
        order = distinct.argsort()
    except TypeError:
        raise ValueError(f"the labels in y must be of one type, unlike {distinct[:9]}") from None
    return distinct[order], order.argsort()[first]


def _is_numeric(X: Any) -> bool:
    return (not is_frame(X) and np.asarray(X).ndim != 2) or as_table(X).is_numeric


def log_frequencies(counts: Array) -> Array:
    """By the rule of succession."""
    return np.log((counts + 1) / (counts.sum() + len(counts)))


def _log_prior(given: Any, classes: Array, counts: Array) -> Array | None:
    if given is None:
        return None
    if isinstance(given, str):
        checks.check_choice(given, "class_prior", ("uniform", "frequency"))
        given = counts if given == "frequency" else np.ones(len(counts))
    elif hasattr(given, "items"):  # a dict, or a pandas Series
        given = dict(given.items())
        if missing := [label for label in classes.tolist() if label not in given]:
            raise ValueError(f"class_prior lacks the class {missing[0]!r}")
        given = [given[label] for label in classes.tolist()]
    prior = checks.as_floats(given, "class_prior")
    if prior.shape != classes.shape:
        raise ValueError(
            f"class_prior has shape {prior.shape}, and there are {len(classes)} classes"
        )
    checks.check_values(prior, domains.NON_NEGATIVE, 0, "a classifier", "class_prior")
    if not (prior := prior[counts > 0]).any():
        raise ValueError("class_prior is 0 for every class")
    return np.log(np.maximum(prior / prior.sum(), 1e-300))


def _costs(given: Any, classes: Array) -> Array | None:
    if given is None:
        return None
    if hasattr(given, "loc") and set(given.index) == set(given.columns) == set(classes.tolist()):
        given = given.reindex(index=classes, columns=classes)
    cost = checks.as_floats(given, "cost")
    if cost.shape != classes.shape * 2:
        raise ValueError(
            f"cost has shape {cost.shape}, but needs a row for each answer and a column for each "
            f"true class, of which there are {len(classes)}"
        )
    checks.check_values(cost, domains.REAL, 0, "a classifier", "cost")
    return cost
