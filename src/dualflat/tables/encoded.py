"""The mixture of an automatic fit, whose columns are not the user's."""

from typing import Any

from dualflat.data.tables import is_frame
from dualflat.engine.rows import Rows
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.numeric.arrays import Array


class EncodedMixture(Mixture):
    """It refuses a frame, which would be in the user's units and order, and get a wrong answer."""

    def _some(self, which: Array) -> Mixture:
        return unchecked_mixture(self.weights[which], self.components[which], EncodedMixture)

    def _as_rows(self, X: Any) -> tuple[Rows, tuple[int, ...]]:
        if is_frame(X):
            raise ValueError(
                "mixture_ is over mixture_columns_, as logarithms and codes of categories, so it "
                "takes only an array of those. Give a frame to the estimator's own methods, such "
                "as score_samples"
            )
        return super()._as_rows(X)
