"""The fitted attributes that every estimator of one mixture has."""

import math

from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array


class MixtureAttributes:
    mixture_: Mixture

    @property
    def weights_(self) -> Array:
        """Each component's share."""
        return self.mixture_.weights

    @property
    def n_parameters_(self) -> int:
        """The number of parameters that were estimated."""
        return self.mixture_.n_parameters

    @property
    def log_likelihood_(self) -> float:
        """The total over the rows of the fit. It is NaN once the mixture has changed, as by
        `partial_fit` or `simplify`, since those rows are gone."""
        mixture, total = vars(self).get("_fitted_total", (None, math.nan))
        return total if self.mixture_ == mixture else math.nan

    @log_likelihood_.setter
    def log_likelihood_(self, total: float) -> None:
        self._fitted_total = self.mixture_, float(total)
