"""Outliers as the rows that a mixture finds rare."""

from dataclasses import replace
from operator import attrgetter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from dualflat.engine.rows import Rows
from dualflat.engine.sources import reading
from dualflat.engine.sources.source import Shape, Source
from dualflat.engine.threads import parallel
from dualflat.estimators import shell
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.estimators.sources import by_chunk, to_fit
from dualflat.families import Family
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng
from dualflat.tables.blame import surprise_by_column
from dualflat.tables.inference import wanted_for
from dualflat.tables.rarity import Rarity, telling_columns
from dualflat.tables.survey import sample_of


class MixtureOutlierDetector(OutlierMixin, BaseEstimator):
    """Flags the rows of a table that would be rare among new, ordinary rows.

    The table may have text and missing values, and its training rows may hold outliers themselves.

    Parameters
    ----------
    contamination : float
        The share of new, ordinary rows that it flags. Of the rows that it was fitted to it may flag
        fewer, as a model finds its own rows likelier.
    method : {"auto", "average", "single"}
        "average" takes the mean log-density under 16 mixtures of Student's t. "single" takes the
        `tail_probability` of one `MixtureModel`. "auto" is the first, unless one of the next three
        arguments describes a model.
    n_components, family, column_families
        Those of the single `MixtureModel`.
    missing_values, weight_type, random_state, n_jobs, device
        As for `MixtureModel`.

    Attributes
    ----------
    offset_ : float
        The logarithm of `contamination`.
    model_ : MixtureModel
        Only under "single", as are its `weights_`, `log_likelihood_` and `n_parameters_`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualflat import MixtureOutlierDetector
    >>> detector = MixtureOutlierDetector().fit(load_iris().data)
    >>> rows = [[5.0, 3.4, 1.5, 0.2], [5.0, 3.4, 1.5, 2.0]]
    >>> detector.predict(rows)
    array([ 1, -1])
    >>> detector.explain(rows)[1].argmax()  # the petal is too wide for its length
    np.int64(3)
    """

    _rarity: Rarity | None = None
    device: Any = None

    def __init__(
        self,
        contamination: float = 0.01,
        *,
        method: str = "auto",
        n_components: int | str = "auto",
        family: Family | str = "auto",
        column_families: dict[Any, Any] | None = None,
        missing_values: Any = None,
        weight_type: str = "auto",
        random_state: Seed = 0,
        n_jobs: int | None = None,
        device: Any = None,
    ) -> None:
        self.contamination = contamination
        self.method = method
        self.n_components = n_components
        self.family = family
        self.column_families = column_families
        self.missing_values = missing_values
        self.weight_type = weight_type
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Learn what is ordinary, and rank held-out rows. `y` is ignored."""
        settings = self.get_params(deep=False)
        share, method = settings.pop("contamination"), settings.pop("method")
        checks.check_number(share, "contamination", 0, exclusive=True, below=1)
        checks.check_choice(method, "method", ("auto", "average", "single"))
        has_model = not (self.n_components == self.family == "auto") or self.column_families
        if method == "average" and has_model:
            raise ValueError("method='average' takes no n_components, family or column_families")
        if method == "single" or has_model:
            self.model_ = MixtureModel(**settings).fit(X, sample_weight=sample_weight).calibrate()
            self._rarity = None
            shell.record_columns(self, self.model_.schema_, self.model_.n_features_in_)
        else:
            self._average(X, sample_weight)
        self.offset_ = float(np.log(share))
        return self

    def _average(self, X: Any, sample_weight: Any) -> None:
        shell.check_n_jobs(self.n_jobs)
        checks.check_choice(self.weight_type, "weight_type", ("auto", "frequency", "sampling"))
        with parallel(self.n_jobs):
            X, weights, device = to_fit(self, X, sample_weight, False, False)
            wanted = wanted_for({}, self.missing_values, self.weight_type)
            _, X, weights, _ = reading.read_observations(X, weights, wanted)
            values, weights = sample_of(X) if isinstance(X, Source) else (X, weights)
            rows = Rows(np.empty((len(values), 0)), checks.as_weights(weights, len(values)))
            schema = telling_columns(values, rows.weights)
            values = values.select(field.name for field in schema.used)
            rng = as_rng(self.random_state)
            self._rarity = Rarity.of(values, rows, rows.counts_rows(self.weight_type), rng, device)
        self.__dict__.pop("model_", None)
        shell.record_columns(self, schema, len(schema.fields), replace(values, schema=schema))

    @by_chunk(lambda _: Shape())
    def score_samples(self, X: Any) -> Array:
        """The logarithm of each row's tail probability: the lower, the more unusual."""
        check_is_fitted(self)
        if isinstance(X, np.ndarray) and X.ndim == 2:
            shell.check_columns(self, X, self.n_features_in_)
        if self._rarity is None:
            return np.log(self.model_.tail_probability(X))
        with parallel(self.n_jobs):
            return np.log(self._rarity.tail_probabilities(shell.values_of(self, X)))

    @by_chunk(lambda self: Shape((self.n_features_in_,)))
    def explain(self, X: Any) -> Array:
        """How much each column adds to each row's surprise, in nats.

        It is the fall in surprise when that one value is taken as missing, so it is near 0 for a
        value that suits the rest of its row. Each column takes about as long as `score_samples`.

        Returns
        -------
        array of shape (rows, n_features_in_)
        """
        check_is_fitted(self)
        values = shell.values_of(self, X)
        surprise = self._rarity.surprises if self._rarity else lambda x: -self.score_samples(x)
        with parallel(self.n_jobs):
            return shell.by_feature(self, surprise_by_column(surprise, values, values.columns))

    @by_chunk(lambda _: Shape())
    def decision_function(self, X: Any) -> Array:
        """Negative for an outlier."""
        return self.score_samples(X) - self.offset_

    @by_chunk(lambda _: Shape((), np.int64))
    def predict(self, X: Any) -> Array:
        """−1 for an outlier, and 1 for any other row."""
        return np.where(self.decision_function(X) < 0, -1, 1)

    weights_ = property(attrgetter("model_.weights_"))
    log_likelihood_ = property(attrgetter("model_.log_likelihood_"))
    n_parameters_ = property(attrgetter("model_.n_parameters_"))

    def _takes_matrices(self) -> bool:
        return MixtureModel(family=self.family)._takes_matrices()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
