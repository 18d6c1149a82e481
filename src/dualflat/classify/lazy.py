"""What the local classifiers share: stored rows, neighbourhood sizes, and how sizes combine."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from dualflat.classify import validation
from dualflat.classify.base import (
    Classifier,
    Labelled,
    Model,
    encoded,
    log_frequencies,
)
from dualflat.classify.combined import (
    Averaged,
    Weighted,
    mean_posterior,
    total_likelihood,
    with_prior,
)
from dualflat.classify.examples import Examples, as_dense
from dualflat.classify.neighbourhoods import reweighted
from dualflat.classify.pooling import LEAST_HELD_OUT, Pool
from dualflat.classify.scaling import SCALINGS, Scaler
from dualflat.classify.validation import Scorer
from dualflat.classify.widening import widened
from dualflat.data.inference import TERM
from dualflat.estimators import shell
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array


class LazyClassifier(Classifier, ABC):
    """Subclasses give a `Scorer`, with one or more members for each neighbourhood size."""

    n_neighbors: Any
    average: str
    scaling: str | None
    per_class = True  # whether each class has a neighbourhood, and so a likelihood, of its own

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Store more rows, whose classes and categories may be new.

        The next prediction refreshes all else. `classes` may name ones that are yet to come, which
        until then have probability 0.
        """
        is_first = not hasattr(self, "_stored")
        schema, X = self._read(X, TERM) if is_first else widened(self, X)
        rows, labels, codes, weights = given = self._labelled(X, y, sample_weight)
        known = [labels] if is_first else [self.classes_, labels]
        known += [] if classes is None else [encoded(classes, "partial_fit")[0]]
        if len({isinstance(part[0], str) for part in known}) > 1:
            raise ValueError(
                f"labels must all be of one type, unlike {[part[0] for part in known]}"
            )
        everyone = np.unique(np.concatenate(known))
        counts = np.bincount(everyone.searchsorted(labels)[codes], weights, minlength=len(everyone))
        if is_first:
            self._stored = []
        else:
            shell.check_columns(self, rows, len(schema.used) or self.n_features_in_)
            counts = counts.astype(np.result_type(counts, self.class_count_))
            counts[everyone.searchsorted(self.classes_)] += self.class_count_
        shell.record_columns(self, schema, len(schema.fields) or rows.shape[1], rows)
        self._stored.append(_copied(given))
        self.classes_, self.class_count_ = everyone, counts
        self.__dict__.pop("_model", None)
        return self

    @property
    def n_neighbors_(self) -> Array:
        """The sizes in use."""
        model: Any = self._current_model()
        return model.sizes

    @abstractmethod
    def _scorer(self, examples: Examples, sizes: Array) -> Scorer:
        """For scaled rows. Its members run through the sizes, once or several times, and then any
        that need no size."""

    def _default_sizes(self, n: int, d: int) -> Array:
        """The published 2, 4, …, for classes or a table of n rows."""
        rows = max(math.log2(n), 1)
        return 2 ** np.arange(1, 1 + max(1, int(min(math.log2(d * rows), rows))))

    def _shares(self, members: int) -> Array:
        """The members' parts in a weighted average, before any evidence."""
        return np.full(members, 1 / members)

    def _scaling(self) -> str | None:
        return "range" if self.scaling == "auto" else self.scaling

    def _average(self) -> str:
        return "posteriors" if self.average == "auto" else self.average

    def _check_settings(self) -> None:
        super()._check_settings()
        checks.check_choice(
            self.average, "average", ("auto", "posteriors", "likelihoods", "weighted")
        )
        if self.scaling is not None:
            checks.check_choice(self.scaling, "scaling", ("auto", *SCALINGS))
        sizes = self.n_neighbors
        listed = np.ravel(sizes).tolist()
        if not (
            sizes in ("auto", "cv")
            if isinstance(sizes, str)
            else listed and all(isinstance(k, int) and k > 0 for k in listed)
        ):
            raise ValueError(
                f"n_neighbors must be 'auto', 'cv', or one or more sizes, not {sizes!r}"
            )

    def _keep(self, given: Labelled) -> None:
        self._stored, self._trained_with = [_copied(given)], self.get_params(deep=False)

    def _to_save(self) -> dict[str, Any]:
        """A loaded model trains itself again, so it needs the settings that this one did."""
        settings = super()._to_save()
        if hasattr(self, "_model"):
            later = {name: settings[name] for name in ("class_prior", "cost", "n_jobs")}
            settings = self._trained_with | later
        return settings

    def _current_model(self) -> Model:
        if not hasattr(self, "_model"):
            self._check_decisions(self.classes_, self.class_count_)
            rows, _, codes, weights = whole = _joined(self._stored, self.classes_)
            examples = Examples.of(self.schema_, rows, codes, weights)
            self._model, self._stored = self._train(examples), [tuple(whole)]
            self._trained_with = self.get_params(deep=False)
        return self._model

    def _sizes(self, examples: Examples) -> Array:
        if not isinstance(self.n_neighbors, str):
            return np.unique(self.n_neighbors).astype(np.int64)
        n, d = examples.x.shape
        return self._default_sizes(n // len(examples.counts) if self.per_class else n, d)

    def _weighted_scorer(self, examples: Examples, sizes: Array) -> Scorer:
        scorer = self._scorer(examples, sizes)
        return reweighted(scorer, examples, sizes) if self.per_class else scorer

    def _train(self, examples: Examples) -> Model:
        examples = examples.dense()
        scaler = Scaler(examples, self._scaling(), exact=True)
        examples, counts = examples.at(scaler(examples.x)), examples.counts
        sizes, average = self._sizes(examples), self._average()

        def try_out(sizes: Array) -> validation.HeldOut:
            return validation.held_out(partial(self._weighted_scorer, sizes=sizes), examples)

        if isinstance(self.n_neighbors, str) and self.n_neighbors == "cv":
            held = try_out(sizes)
            if len(held.truth):
                repeats = held.scores[..., : held.scores.shape[2] // len(sizes) * len(sizes)]
                by_size = repeats.reshape(*repeats.shape[:2], -1, len(sizes)).swapaxes(2, 3)
                sizes = sizes[[held._replace(scores=mean_posterior(by_size)).best_member()]]
        scorer = self._weighted_scorer(examples, sizes)
        if average == "weighted" and len((held := try_out(sizes)).truth) >= LEAST_HELD_OUT:
            implied = 0 if self.per_class else np.log(counts / counts.sum())[:, None]
            held = held._replace(scores=held.scores - implied)
            pool = Pool(held, self._shares(held.scores.shape[2]), log_frequencies(counts))
            return Weighted(sizes, counts, partial(_likelihoods, scaler, scorer, implied), pool)
        if self.per_class:  # neighbourhoods reflect how many rows a class has, but not how heavy
            scorer = partial(with_prior, scorer, np.log(counts / np.bincount(examples.codes)))
        mean = total_likelihood if average == "likelihoods" else mean_posterior
        return Averaged(sizes, counts, partial(_scaled, scaler, scorer), mean)


def _likelihoods(scaler: Scaler, scorer: Scorer, implied: Any, x: Array) -> Array:
    """`implied` is the log-prior that votes already hold."""
    return scorer(scaler(x)) - implied


def _scaled(
    scaler: Scaler, scorer: Callable[..., Array], x: Array, log_prior: Array | None
) -> Array:
    return scorer(scaler(x), log_prior)


def _copied(given: Labelled) -> tuple[Any, ...]:
    """As a model file holds it, and out of the caller's reach."""
    rows, weights = as_dense(given.rows), given.weights
    is_given = isinstance(given.rows, np.ndarray) and np.may_share_memory(rows, given.rows)
    chunk = rows.copy() if is_given else rows, given.classes, given.codes
    return chunk if weights is None else (*chunk, weights.copy())


def _joined(stored: list[tuple[Any, ...]], classes: Array) -> Labelled:
    chunks = [Labelled(*chunk) for chunk in stored]
    rows = np.concatenate([chunk.rows for chunk in chunks])
    places = np.concatenate([classes.searchsorted(own.classes)[own.codes] for own in chunks])
    present, codes = np.unique(places, return_inverse=True)
    if all(chunk.weights is None for chunk in chunks):
        return Labelled(rows, classes[present], codes)
    weights = [np.ones(len(own.rows)) if own.weights is None else own.weights for own in chunks]
    return Labelled(rows, classes[present], codes, np.concatenate(weights))
