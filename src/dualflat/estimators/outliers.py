"""Outliers as the rows that a mixture finds rare."""

from operator import attrgetter
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, OutlierMixin
from sklearn.utils.validation import check_is_fitted

from dualflat.engine.sources.source import Shape
from dualflat.estimators import shell
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.estimators.sources import by_chunk
from dualflat.families import Family
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed


class MixtureOutlierDetector(OutlierMixin, BaseEstimator):
    """Flags the rows whose `MixtureModel.tail_probability` is below `contamination`.

    That is the share of new, ordinary rows that it flags. Of the rows that it was fitted to it may
    flag fewer, as a model finds its own rows likelier. Other parameters are `MixtureModel`'s.

    Attributes
    ----------
    model_ : MixtureModel
    weights_, log_likelihood_, n_parameters_
        Those of `model_`.
    offset_ : float
        The logarithm of `contamination`.
    """

    device: Any = None

    def __init__(
        self,
        contamination: float = 0.01,
        *,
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
        self.n_components = n_components
        self.family = family
        self.column_families = column_families
        self.missing_values = missing_values
        self.weight_type = weight_type
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.device = device

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture to ordinary rows, and rank held-out ones. `y` is ignored."""
        settings = self.get_params(deep=False)
        share = settings.pop("contamination")
        checks.check_number(share, "contamination", 0, exclusive=True, below=1)
        self.model_ = MixtureModel(**settings).fit(X, sample_weight=sample_weight).calibrate()
        self.offset_ = float(np.log(share))
        shell.record_columns(self, self.model_.schema_, self.model_.n_features_in_)
        return self

    @by_chunk(lambda _: Shape())
    def score_samples(self, X: Any) -> Array:
        """The logarithm of each row's tail probability: the lower, the more unusual."""
        check_is_fitted(self)
        if isinstance(X, np.ndarray) and X.ndim == 2:
            shell.check_columns(self, X, self.n_features_in_)
        return np.log(self.model_.tail_probability(X))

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
