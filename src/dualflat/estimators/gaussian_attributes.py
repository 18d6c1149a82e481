"""scikit-learn's fitted attributes, which a program may assign or edit in place."""

from typing import Any

from dualflat.estimators.gaussian_arrays import GaussianArrays
from dualflat.families import Gaussian
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import Array


def _array(name: str) -> Any:
    def read(self: "GaussianAttributes") -> Array:
        if not self._arrays.has(name):
            raise AttributeError(f"{type(self).__name__} has no {name} until it is fitted")
        return self._arrays.get(name)

    def assign(self: "GaussianAttributes", value: Any) -> None:
        self._arrays = self._arrays.assigned(name, value, self.covariance_type)

    return property(read, assign)


class GaussianAttributes:
    covariance_type: str
    _arrays = GaussianArrays()

    weights_ = _array("weights_")
    means_ = _array("means_")
    covariances_ = _array("covariances_")
    precisions_ = _array("precisions_")
    precisions_cholesky_ = _array("precisions_cholesky_")

    @property
    def mixture_(self) -> Mixture:
        if not self.__sklearn_is_fitted__():
            raise AttributeError(f"{type(self).__name__} has no mixture_ until it is fitted")
        return self._arrays.mixture()

    @mixture_.setter
    def mixture_(self, mixture: Mixture) -> None:
        if not isinstance(mixture, Mixture) or not isinstance(mixture.family, Gaussian):
            raise ValueError(f"mixture_ must be a Mixture of Gaussians, not {mixture!r}")
        self._arrays = GaussianArrays(mixture)

    def __sklearn_is_fitted__(self) -> bool:
        return self._arrays.is_complete

    def _n_parameters(self) -> int:
        return self.mixture_.n_parameters
