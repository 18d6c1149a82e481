"""scikit-learn's fitted attributes, as views of one Mixture. Assigning one changes the model."""

from typing import Any

import numpy as np

from dualflat.families import Gaussian
from dualflat.families.covariance import Structure
from dualflat.families.forms import FORMS
from dualflat.families.low_rank import Factors
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, read_only
from dualflat.numeric.domains import REAL, SIMPLEX


def assemble(covariance_type: str, weights: Array, means: Array, covariances: Any) -> Mixture:
    spread = covariances._asdict() if isinstance(covariances, Factors) else {"cov": covariances}
    if covariance_type == "low_rank" and "cov" in spread:
        raise ValueError(
            "low_rank covariances cannot be given as matrices; assign a whole mixture_, or use "
            "MixtureModel's init"
        )
    return Mixture(weights, Gaussian(covariance_type).at(mean=means, **spread))


def parts_of(mixture: Mixture) -> dict[str, Array]:
    assert isinstance(mixture.family, Gaussian)
    means, cov = mixture.components.arguments
    covariances = cov[0] if mixture.family.covariance == "tied" else cov
    return {"weights": mixture.weights, "means": means, "covariances": covariances}


class GaussianAttributes:
    """Parts are kept apart from the Mixture, because they are assigned one at a time."""

    covariance_type: str
    _parts: dict[str, Any]
    _mixture: Mixture | None = None
    _parts_type: str  # the covariance type that the parts are in
    # The views of the covariances that are being assigned in turn, and the covariances before that.
    _assigned_views: frozenset[str] = frozenset()
    _before_views: Array | None = None

    @property
    def mixture_(self) -> Mixture:
        if self._mixture is None:
            if not self.__sklearn_is_fitted__():
                raise AttributeError(f"{type(self).__name__} has no mixture_ until it is fitted")
            self._mixture = assemble(self._parts_type, **self._parts)
        return self._mixture

    @mixture_.setter
    def mixture_(self, mixture: Mixture) -> None:
        if not isinstance(mixture, Mixture) or not isinstance(mixture.family, Gaussian):
            raise ValueError(f"mixture_ must be a Mixture of Gaussians, not {mixture!r}")
        self._parts = parts_of(mixture)
        self._mixture, self._parts_type = mixture, mixture.family.covariance
        self._assigned_views = frozenset()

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
        self._assign_view("covariances_", self._checked_view(value, "covariances_"))

    @property
    def precisions_(self) -> Array:
        covariances = self.covariances_
        return read_only(FORMS[self._parts_type].structure.inverse(covariances))

    @precisions_.setter
    def precisions_(self, value: Any) -> None:
        precisions = self._checked_view(value, "precisions_")
        self._assign_view("precisions_", self._structure_now().inverse(precisions))

    @property
    def precisions_cholesky_(self) -> Array:
        covariances = self.covariances_
        whitener = FORMS[self._parts_type].structure.whitener(covariances)
        return read_only(whitener.mT if FORMS[self._parts_type].structure.ndim == 2 else whitener)

    @precisions_cholesky_.setter
    def precisions_cholesky_(self, value: Any) -> None:
        s, root = self._structure_now(), checks.as_floats(value, "precisions_cholesky_")
        square = root @ root.mT if s.ndim == 2 and root.ndim >= 2 else root * np.abs(root)
        precisions = self._checked_view(square, "precisions_cholesky_")
        self._assign_view("precisions_cholesky_", s.inverse(precisions))

    def __sklearn_is_fitted__(self) -> bool:
        return len(getattr(self, "_parts", ())) == 3

    def _n_parameters(self) -> int:
        return self.mixture_.n_parameters

    def _part(self, name: str) -> Array:
        if name not in getattr(self, "_parts", ()):
            raise AttributeError(f"{type(self).__name__} has no {name}_ until it is fitted")
        part = self._parts[name]
        return read_only(self.mixture_.components.cov() if isinstance(part, Factors) else part)

    def _assign(self, name: str, value: Array) -> None:
        self._parts = getattr(self, "_parts", {}) | {name: value}
        self._mixture = None
        if name == "covariances":
            self._parts_type = self.covariance_type

    def _structure_now(self) -> Structure:
        checks.check_choice(self.covariance_type, "covariance_type", FORMS)
        return FORMS[self.covariance_type].structure

    def _checked(self, value: Any, name: str, domain: Any, ndim: int, axes: int) -> Array:
        array = np.array(checks.as_floats(value, name))
        if array.ndim != axes:
            raise ValueError(f"{name} must have {axes} axes, but has shape {array.shape}")
        checks.check_values(array, domain, ndim, "GaussianMixture", name)
        return array

    def _checked_view(self, value: Any, name: str) -> Array:
        s = self._structure_now()
        return self._checked(
            value, name, s.domain, s.ndim, s.ndim + (self.covariance_type != "tied")
        )

    def _assign_view(self, name: str, covariances: Array) -> None:
        """In scikit-learn the three views are separate arrays, and programs change each in turn.
        Here the later ones have already followed the first, so the same change counts once."""
        now, before = getattr(self, "_parts", {}).get("covariances"), self._before_views
        if not self._assigned_views or name in self._assigned_views:
            self._assigned_views, self._before_views = frozenset(), now
        elif (
            now is not None
            and before is not None
            and before.shape == now.shape == covariances.shape
        ):
            if self.covariance_type != "tied" and _is_reordering(covariances, now):
                raise ValueError(
                    f"{name} already follows the {min(self._assigned_views)} that was assigned, so "
                    f"reordering it too would reorder twice. Assign only one of them, or use "
                    f"mixture_.reordered"
                )
            covariances = now if _are_same(covariances * before, now * now) else covariances
        self._assigned_views |= {name}
        self._assign("covariances", covariances)


def _are_same(a: Array, b: Array) -> bool:
    return bool(np.allclose(a, b, rtol=1e-6, atol=1e-9 * np.abs(b).max()))


def _is_reordering(a: Array, b: Array) -> bool:
    return not _are_same(a, b) and _are_same(np.sort(a, axis=0), np.sort(b, axis=0))
