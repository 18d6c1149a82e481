"""scikit-learn's fitted attributes, as views of one Mixture. Assigning one changes the model."""

from typing import Any

import numpy as np

from dualflat.families import Gaussian
from dualflat.families.covariance import STRUCTURES, Structure
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, read_only
from dualflat.numeric.domains import REAL, SIMPLEX


def assemble(covariance_type: str, weights: Array, means: Array, covariances: Array) -> Mixture:
    return Mixture(weights, Gaussian(covariance_type).at(mean=means, cov=covariances))


def parts_of(mixture: Mixture) -> dict[str, Array]:
    assert isinstance(mixture.family, Gaussian)
    means, cov = mixture.components.values
    covariances = cov[0] if mixture.family.structure.shared else cov
    return {"weights": mixture.weights, "means": means, "covariances": covariances}


class GaussianAttributes:
    """Parts are kept apart from the Mixture, because they are assigned one at a time."""

    covariance_type: str
    _parts: dict[str, Array]
    _mixture: Mixture | None
    _parts_type: str  # the covariance type that the parts are in
    _last_view: str | None  # which of the three views of the covariances was last assigned

    @property
    def mixture_(self) -> Mixture:
        if self._mixture is None:
            parts = {name: self._part(name) for name in ("weights", "means", "covariances")}
            self._mixture = assemble(self._parts_type, **parts)
        return self._mixture

    @mixture_.setter
    def mixture_(self, mixture: Mixture) -> None:
        if not isinstance(mixture, Mixture) or not isinstance(mixture.family, Gaussian):
            raise ValueError(f"mixture_ must be a Mixture of Gaussians, not {mixture!r}")
        self._parts = parts_of(mixture)
        self._mixture, self._parts_type, self._last_view = mixture, mixture.family.covariance, None

    @property
    def weights_(self) -> Array:
        return self._part("weights")

    @weights_.setter
    def weights_(self, value: Any) -> None:
        self._assign("weights", self._checked(value, "weights_", SIMPLEX, 1, 1))

    @property
    def means_(self) -> Array:
        return self._part("means")

    @means_.setter
    def means_(self, value: Any) -> None:
        self._assign("means", self._checked(value, "means_", REAL, 1, 2))

    @property
    def covariances_(self) -> Array:
        return self._part("covariances")

    @covariances_.setter
    def covariances_(self, value: Any) -> None:
        self._assign("covariances", self._checked_view(value, "covariances_"))

    @property
    def precisions_(self) -> Array:
        covariances = self.covariances_
        return read_only(STRUCTURES[self._parts_type].inverse(covariances))

    @precisions_.setter
    def precisions_(self, value: Any) -> None:
        precisions = self._checked_view(value, "precisions_")
        self._assign("covariances", self._structure_now().inverse(precisions))

    @property
    def precisions_cholesky_(self) -> Array:
        covariances = self.covariances_
        whitener = STRUCTURES[self._parts_type].whitener(covariances)
        return read_only(whitener.mT if STRUCTURES[self._parts_type].ndim == 2 else whitener)

    @precisions_cholesky_.setter
    def precisions_cholesky_(self, value: Any) -> None:
        s, root = self._structure_now(), checks.as_floats(value, "precisions_cholesky_")
        square = root @ root.mT if s.ndim == 2 and root.ndim >= 2 else root * np.abs(root)
        self._assign("covariances", s.inverse(self._checked_view(square, "precisions_cholesky_")))

    def __sklearn_is_fitted__(self) -> bool:
        return len(getattr(self, "_parts", ())) == 3

    def _n_parameters(self) -> int:
        return self.mixture_.n_parameters

    def _part(self, name: str) -> Array:
        if name not in getattr(self, "_parts", ()):
            raise AttributeError(f"{type(self).__name__} has no {name}_ until it is fitted")
        return read_only(self._parts[name])

    def _assign(self, name: str, value: Array) -> None:
        self._parts = getattr(self, "_parts", {}) | {name: value}
        self._mixture = None
        if name == "covariances":
            self._parts_type = self.covariance_type

    def _structure_now(self) -> Structure:
        checks.check_choice(self.covariance_type, "covariance_type", STRUCTURES)
        return STRUCTURES[self.covariance_type]

    def _checked(self, value: Any, name: str, domain: Any, ndim: int, axes: int) -> Array:
        array = np.array(checks.as_floats(value, name))
        if array.ndim != axes:
            raise ValueError(f"{name} must have {axes} axes, but has shape {array.shape}")
        checks.check_values(array, domain, ndim, "GaussianMixture", name)
        return array

    def _checked_view(self, value: Any, name: str) -> Array:
        s = self._structure_now()
        array = self._checked(value, name, s.domain, s.ndim, s.ndim + (not s.shared))
        last = getattr(self, "_last_view", None)
        # In scikit-learn these views are separate arrays, and programs reorder each in turn.
        if last not in (None, name) and not s.shared:
            now = self.covariances_ if name == "covariances_" else self.precisions_
            if _is_reordering(array, now):
                raise ValueError(
                    f"{name} already follows the {last} that was assigned, so reordering it too "
                    f"would reorder twice. Assign only one of them, or use mixture_.reordered"
                )
        self._last_view = name
        return array


def _is_reordering(a: Array, b: Array) -> bool:
    def same(x: Array, y: Array) -> bool:
        return bool(np.allclose(x, y, rtol=1e-6, atol=1e-9 * np.abs(y).max()))

    return a.shape == b.shape and not same(a, b) and same(np.sort(a, axis=0), np.sort(b, axis=0))
