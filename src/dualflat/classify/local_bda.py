"""Local Bayesian discriminant analysis (Garcia, Feldman, Gupta and Srivastava, 2010)."""

from functools import partial
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from dualflat.bayes import student
from dualflat.classify.base import Model
from dualflat.classify.examples import Examples
from dualflat.classify.lazy import LazyClassifier
from dualflat.classify.learnt import learnt
from dualflat.classify.local_densities import (
    LOCAL_PRIORS,
    FixedMembers,
    usual_shares,
    with_local_priors,
    with_ridges,
)
from dualflat.classify.neighbourhoods import by_class
from dualflat.classify.validation import Scorer
from dualflat.estimators import shell
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array


class LocalBDA(LazyClassifier):
    """Scores each class by the Bayesian predictive density of its nearest rows.

    By default it learns which columns matter, and weighs many such models by held-out rows.

    Parameters
    ----------
    n_neighbors : "auto", "cv", int or list of int
        Of each class. "auto" averages over sizes, and "cv" picks one by cross-validation.
    metric : {"auto", "learnt", "fixed"}
        "learnt" adds members whose columns are scaled by their importance, and the boosted trees
        and additive model that find it. "fixed" is quicker. "auto" is "learnt", unless `prior`,
        `average` or n_neighbors="cv" asks for one particular rule.
    prior : {"auto", "identity", "trace", "diagonal", "pooled_diagonal"} or float
        The inverse Wishart prior's matrix B. "identity", "trace" and "diagonal" are the published
        settings, and "pooled_diagonal" averages the last one's variances over the classes. A number
        b means bI. "auto" combines two of those, two metrics and a linear discriminant.
    q : float, optional
        The degrees of freedom of a `prior` other than "auto". By default, the columns plus 3.
    average : {"auto", "weighted", "posteriors", "likelihoods"}
        "auto" is "weighted", by cross-validation, for the default prior, and else "posteriors".
    scaling : {"auto", "range", "standard", None}
        "auto" is "standard" for a named prior, and else "range".
    class_prior : {"uniform", "frequency"}, array or dict, optional
        The classes' probabilities among new rows, if they differ from those in training.
    cost : array of shape (classes, classes), optional
        cost[g, h] is that of answering g when the truth is h.
    n_jobs : int, optional
        The most threads to use. By default, all cores.

    Attributes
    ----------
    feature_importances_ : array of shape (n_features_in_,)
        Under a learnt metric, each column's share of the boosted trees' gain.
    classes_ : array
        The labels, in the order of `predict_proba`'s columns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from dualflat import LocalBDA
    >>> X, y = load_iris(return_X_y=True)
    >>> model = LocalBDA().fit(X[::2], y[::2])
    >>> round(model.score(X[1::2], y[1::2]), 2)
    0.97
    >>> sorted(model.feature_importances_.argsort()[-2:].tolist())  # the petals
    [2, 3]
    """

    _importances: Array | None

    def __init__(
        self,
        n_neighbors: Any = "auto",
        *,
        metric: str = "auto",
        prior: str | float = "auto",
        q: float | None = None,
        average: str = "auto",
        scaling: str | None = "auto",
        class_prior: Any = None,
        cost: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.metric = metric
        self.prior = prior
        self.q = q
        self.average = average
        self.scaling = scaling
        self.class_prior = class_prior
        self.cost = cost
        self.n_jobs = n_jobs

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of what the learnt metric gains. They sum to 1."""
        check_is_fitted(self)
        self._current_model()
        if self._importances is None:
            raise AttributeError("feature_importances_ needs a learnt metric")
        return shell.by_feature(self, self._importances)

    def _check_settings(self) -> None:
        super()._check_settings()
        if isinstance(self.prior, str):
            checks.check_choice(self.prior, "prior", ("auto", "identity", *LOCAL_PRIORS))
        else:
            checks.check_number(self.prior, "prior", 0, exclusive=True)
        if self.prior == "auto" and self.average == "likelihoods":
            raise ValueError("average='likelihoods' needs one prior, such as prior='diagonal'")
        if self.q is not None:
            checks.check_number(self.q, "q", 0, exclusive=True)
            if self.prior == "auto":
                raise ValueError("q needs one prior, such as prior='diagonal'")
        checks.check_choice(self.metric, "metric", ("auto", "learnt", "fixed"))
        if self.metric == "learnt" and not self._can_learn():
            raise ValueError(
                "metric='learnt' weighs many members, so it needs the default prior and average, "
                "and an n_neighbors other than 'cv'"
            )

    def _scaling(self) -> str | None:
        is_published = isinstance(self.prior, str) and self.prior != "auto"
        return "standard" if is_published and self.scaling == "auto" else super()._scaling()

    def _average(self) -> str:
        return "weighted" if self.prior == self.average == "auto" else super()._average()

    def _default_sizes(self, n: int, d: int) -> Array:
        return 2 ** np.arange(1, 7) if self.prior == "auto" else super()._default_sizes(n, d)

    def _shares(self, members: int) -> Array:
        return usual_shares(members) if self.prior == "auto" else super()._shares(members)

    def _scorer(self, examples: Examples, sizes: Array) -> Scorer:
        if self.prior == "auto":
            return FixedMembers(examples, sizes)
        classes, d = by_class(examples, sizes), examples.x.shape[1]
        q = student.default_q(d, "distribution") if self.q is None else self.q
        student.check_proper(min(own.sizes[0] for own in classes), d, q, "distribution")
        if self.prior in LOCAL_PRIORS:
            return partial(with_local_priors, classes, LOCAL_PRIORS[self.prior], q)
        ridge = 1.0 if self.prior == "identity" else float(self.prior)
        return partial(with_ridges, classes, np.array([ridge]), q)

    def _train(self, examples: Examples) -> Model:
        if self.metric == "fixed" or not self._can_learn():
            self._importances = None
            return super()._train(examples)
        examples = examples.dense()
        model, self._importances = learnt(examples, self._scaling(), self._sizes(examples))
        return model

    def _can_learn(self) -> bool:
        is_chosen = isinstance(self.n_neighbors, str) and self.n_neighbors == "cv"
        return self.prior == "auto" and self._average() == "weighted" and not is_chosen
