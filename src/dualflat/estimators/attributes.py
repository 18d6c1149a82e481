"""The fitted attributes that every estimator of one mixture has."""

import math
from typing import Any

from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array


class MixtureAttributes:
    """What a fit has found holds only for as long as the mixture is the one that it made."""

    mixture_: Mixture

    @property
    def weights_(self) -> Array:
        """Each component's share."""
        return self.mixture_.weights

    @property
    def n_parameters_(self) -> int:
        """The number of parameters that were estimated."""
        count = self._of_the_fit().get("n_parameters")
        return self._all_parameters() if count is None else count

    @n_parameters_.setter
    def n_parameters_(self, count: int) -> None:
        self._fitted = self.mixture_, self._of_the_fit() | {"n_parameters": int(count)}

    @property
    def log_likelihood_(self) -> float:
        """The total over the rows of the fit. It is NaN once the mixture has changed, as by
        `partial_fit` or `simplify`, since those rows are gone."""
        return self._of_the_fit().get("log_likelihood", math.nan)

    @log_likelihood_.setter
    def log_likelihood_(self, total: float) -> None:
        self._fitted = self.mixture_, self._of_the_fit() | {"log_likelihood": float(total)}

    def _all_parameters(self) -> int:
        return self.mixture_.n_parameters

    def _of_the_fit(self) -> dict[str, Any]:
        mixture, found = vars(self).get("_fitted", (None, {}))
        if (own := self.mixture_) is mixture or own == mixture:
            return found
        is_alike = mixture is not None and (own.family, len(own)) == (mixture.family, len(mixture))
        return {"n_parameters": found.get("n_parameters")} if is_alike else {}
