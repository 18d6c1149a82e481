"""What the local classifiers share: stored rows, neighbourhood sizes, and how sizes combine."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import special

from dualflat.classify import validation
from dualflat.classify.base import (
    Classifier,
    Model,
    as_dense,
    encoded,
    log_frequencies,
)
from dualflat.classify.pooling import Pool
from dualflat.classify.scaling import SCALINGS, Scaler
from dualflat.classify.validation import Scorer
from dualflat.data.tables import unwrapped
from dualflat.engine.sources import reading
from dualflat.estimators import shell
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Matrix

_LEAST_HELD_OUT = 10  # rows; with fewer, members are averaged


class LazyClassifier(Classifier, ABC):
    """Subclasses give a `Scorer`, with one or more members for each neighbourhood size."""

    n_neighbors: Any
    average: str
    scaling: str | None
    per_class = True  # whether each class has a neighbourhood, and so a likelihood, of its own

    def fit(self, X: Any, y: Any) -> Self:
        """Store the rows and their labels, and prepare to classify."""
        schema, X, _ = reading.read(unwrapped(X))[:3]
        self._fit(schema, *(chunk := self._chunk(X, y)))
        self._stored = [chunk]
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Store more rows, whose classes may be new. The next prediction refreshes all else.

        `classes` may name ones that are yet to come, which until then have probability 0.
        """
        is_first = not hasattr(self, "_stored")
        schema, X = shell.chunk_to_learn(self, X, not is_first)
        rows, labels, codes = chunk = self._chunk(X, y)
        known = [labels] if is_first else [self.classes_, labels]
        known += [] if classes is None else [encoded(classes, "partial_fit")[0]]
        if len({isinstance(part[0], str) for part in known}) > 1:
            raise ValueError(
                f"labels must all be of one type, unlike {[part[0] for part in known]}"
            )
        everyone = np.unique(np.concatenate(known))
        counts = np.bincount(everyone.searchsorted(labels)[codes], minlength=len(everyone))
        if is_first:
            self._stored = []
        else:
            shell.check_columns(self, rows, self.n_features_in_)
            counts[everyone.searchsorted(self.classes_)] += self.class_count_
        shell.record_columns(self, schema, rows.shape[1], rows)
        self._stored.append(chunk)
        self.classes_, self.class_count_ = everyone, counts
        self.__dict__.pop("_model", None)
        return self

    @property
    def n_neighbors_(self) -> Array:
        """The sizes in use."""
        model = self._current_model()
        assert isinstance(model, _Combined)
        return model.sizes

    @abstractmethod
    def _scorer(self, z: Array, codes: Array, sizes: Array) -> Scorer:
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

    def _chunk(self, X: Any, y: Any) -> tuple[Array, Array, Array]:
        table, labels, codes = self._labelled(X, y)
        rows = as_dense(table)
        is_given = isinstance(table, np.ndarray) and np.may_share_memory(rows, table)
        return rows.copy() if is_given else rows, labels, codes

    def _current_model(self) -> Model:
        if not hasattr(self, "_model"):
            self._check_decisions(self.classes_, self.class_count_)
            present = self.classes_[self.class_count_ > 0]
            rows = np.concatenate([chunk[0] for chunk in self._stored])
            codes = np.concatenate(
                [present.searchsorted(names)[own] for _, names, own in self._stored]
            )
            self._model, self._stored = self._train(rows, codes), [(rows, present, codes)]
        return self._model

    def _train(self, table: Matrix, codes: Array) -> Model:
        x, counts = as_dense(table), np.bincount(codes)
        scaler = Scaler(x, self._scaling(), exact=True)
        z, average, pool = scaler(x), self._average(), None
        if isinstance(self.n_neighbors, str):
            sizes = self._default_sizes(
                len(z) // len(counts) if self.per_class else len(z), z.shape[1]
            )
        else:
            sizes = np.unique(self.n_neighbors).astype(np.int64)

        def try_out(sizes: Array) -> tuple[Array, Array]:
            return validation.held_out(partial(self._scorer, sizes=sizes), z, codes)

        implied = np.zeros(len(counts)) if self.per_class else np.log(counts / counts.sum())
        if isinstance(self.n_neighbors, str) and self.n_neighbors == "cv":
            scores, truth = try_out(sizes)
            if len(truth):
                repeats = scores[..., : scores.shape[2] // len(sizes) * len(sizes)]
                by_size = repeats.reshape(len(truth), len(counts), -1, len(sizes)).swapaxes(2, 3)
                sizes = sizes[[validation.best_member(_mean_posterior(by_size), truth)]]
        if average == "weighted":
            scores, truth = try_out(sizes)
            if len(truth) >= _LEAST_HELD_OUT:
                pool = Pool(
                    scores - implied[:, None],
                    truth,
                    self._shares(scores.shape[2]),
                    log_frequencies(counts),
                )
        block = int(np.clip(20_000 // len(counts), 16, 512))
        return _Combined(
            scaler, self._scorer(z, codes, sizes), sizes, implied, counts, average, pool, block
        )


class _Combined:
    def __init__(
        self,
        scaler: Callable[[Array], Array],
        scorer: Callable[..., Array],
        sizes: Array,
        implied: Array,
        counts: Array,
        average: str,
        pool: Pool | None,
        block: int,
    ) -> None:
        """`implied` is the log-prior that the members' scores already hold."""
        self._scaler, self._scorer, self._implied, self._counts = scaler, scorer, implied, counts
        self._average, self._pool, self.sizes, self.block = average, pool, sizes, block

    def log_posteriors(self, x: Array, log_prior: Array | None) -> Array:
        z = self._scaler(x)
        if self._pool is not None:
            tilt = 0 if log_prior is None else log_prior - np.log(self._counts)
            return self._pool(self._scorer(z) - self._implied[:, None]) + tilt
        if self._implied.any():  # votes, which a prior changes before they are smoothed
            scores = self._scorer(z, log_prior)
        else:
            scores = self._scorer(z) + (0 if log_prior is None else log_prior[:, None])
        if self._average == "likelihoods":
            return special.logsumexp(scores, axis=2)
        return _mean_posterior(scores)


def _mean_posterior(scores: Array) -> Array:
    """Its log, over the last axis; the classes are the second."""
    return np.log(special.softmax(scores, axis=1).mean(axis=-1) + 1e-300)
