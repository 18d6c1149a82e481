"""The centres of k-means, which a program may assign as it does scikit-learn's."""

from typing import Any

import numpy as np

from dualflat.cluster.stream import KMeansStream
from dualflat.data.schema import Schema
from dualflat.estimators import shell
from dualflat.geometry.loss_rows import as_rows
from dualflat.geometry.losses import Divergence
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, dense


class AssignableCentres:
    """Assigning `cluster_centers_` checks them, and makes an unfitted estimator a fitted one.

    They stay a plain attribute, so that an edit in place takes effect too.
    """

    cluster_centers_: Any
    weights_: Array
    n_features_in_: int
    temperature: float | str
    _loss: Divergence
    _stream: KMeansStream | None

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "cluster_centers_":
            self._assign_centres(value)
        else:
            super().__setattr__(name, value)

    def _assign_centres(self, given: Any) -> None:
        is_fitted = hasattr(self, "cluster_centers_")
        loss = self._loss if is_fitted else self._loss_for(given)
        centres = np.asarray(dense(as_rows(given, loss, "cluster_centers_")), dtype=float)
        k, width = centres.shape
        if width != getattr(self, "n_features_in_", width):
            raise ValueError(
                f"cluster_centers_ has {width} features, but this {type(self).__name__} takes "
                f"{self.n_features_in_}; assign them to a new estimator"
            )
        if is_fitted:
            self._hold_centres(loss, centres, self.weights_)
            return
        checks.check_number(self.temperature, "temperature", 0)  # "auto" would need rows
        self._hold_centres(loss, centres, getattr(self, "weights_", np.full(k, 1 / k)))
        shell.record_columns(self, Schema(), width)
        self.temperature_, self.smoothing_ = float(self.temperature), 0.0
        self.n_iter_, self.converged_ = 0, False

    def _hold_centres(self, loss: Divergence, centres: Array, shares: Array) -> None:
        vars(self).update(_loss=loss, cluster_centers_=loss.as_given(centres), weights_=shares)

    def _loss_for(self, points: Any) -> Divergence:
        raise NotImplementedError

    @property
    def _n_features_out(self) -> int:
        return len(self.cluster_centers_)

    @property
    def _centres(self) -> Array:
        return self._loss.as_flat(self.cluster_centers_)

    @property
    def _shares(self) -> Array:
        """Only soft clusters and `partial_fit` need them, so pruning may leave them behind."""
        if len(self.weights_) != len(self.cluster_centers_):
            raise ValueError(
                f"there are {len(self.cluster_centers_)} cluster_centers_ and "
                f"{len(self.weights_)} weights_; assign weights_ to match"
            )
        return np.asarray(self.weights_) / np.sum(self.weights_)
