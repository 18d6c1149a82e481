"""A Gaussian mixture as scikit-learn's five arrays, and the mixture that edited ones describe."""

import copy
from typing import Any, Self

import numpy as np

from dualflat.families import Gaussian
from dualflat.families.forms import FORMS
from dualflat.families.low_rank import Factors
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import NON_NEGATIVE, REAL

# Each of these settles the covariances. If several have changed, the one that was edited before
# prevails, as the others are stale. Failing that the last does, by which scikit-learn scores.
_SPREADS = "precisions_", "covariances_", "precisions_cholesky_"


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


class GaussianArrays:
    """As in scikit-learn, no array changes when another does, so a program can sort or prune each
    in turn. The mixture follows whichever arrays have changed since it was last asked for.

    An array is made only when it is read, so a model whose arrays nobody has seen checks nothing.
    """

    def __init__(self, mixture: Mixture | None = None) -> None:
        self._original = self._mixture = mixture
        self._form = "" if mixture is None else _form_of(mixture)
        self._arrays: dict[str, Array] = {}
        self._edited = _SPREADS[-1]  # the array that last settled the covariances
        self._in_mixture: dict[str, bytes] = {}  # what each array held when it was last looked at

    @property
    def is_complete(self) -> bool:
        return self._original is not None or all(
            map(self.has, ("weights_", "means_", "covariances_"))
        )

    def has(self, name: str) -> bool:
        enough = _SPREADS if name in _SPREADS else (name,)
        return self._original is not None or any(own in self._arrays for own in enough)

    def get(self, name: str) -> Array:
        if name not in self._arrays:
            array = np.array(self._derived(name), order="C")
            self._in_mixture.setdefault(name, array.tobytes())
            self._arrays.setdefault(name, array)
        return self._arrays[name]

    def assigned(self, name: str, value: Any, form: str) -> Self:
        """A new holder, since shallow copies of an estimator share this one."""
        checks.check_choice(form, "covariance_type", FORMS)
        array = np.array(checks.as_floats(value, name), order="C")
        _part(name, array, form)
        new = copy.copy(self)
        new._arrays = self._arrays | {name: array}
        new._in_mixture = {own: x for own, x in self._in_mixture.items() if own != name}
        new._form = form if name in _SPREADS else self._form
        return new

    def mixture(self) -> Mixture:
        now = {name: array.tobytes() for name, array in list(self._arrays.items())}
        changed = [name for name, held in now.items() if held != self._in_mixture.get(name)]
        if changed or self._mixture is None:
            self._mixture = self._assembled(changed)
            self._in_mixture = self._in_mixture | now
        return self._mixture

    def _assembled(self, changed: list[str]) -> Mixture:
        parts = {} if self._mixture is None else parts_of(self._mixture)
        sources = {part: f"{part}_" for part in parts}
        for name in "weights_", "means_", *sorted(_SPREADS, key=self._edited.__eq__):
            if name in changed:
                part = "covariances" if name in _SPREADS else name[:-1]
                parts[part], sources[part] = _part(name, self._arrays[name], self._form), name
        sizes = {
            sources[part]: len(x[0] if isinstance(x, Factors) else x)
            for part, x in parts.items()
            if part != "covariances" or self._form != "tied"
        }
        if len(set(sizes.values())) > 1:
            found = ", ".join(f"{name} has {size}" for name, size in sizes.items())
            raise ValueError(f"the fitted attributes disagree on the number of components: {found}")
        if not set(changed).isdisjoint(_SPREADS):
            self._edited = sources["covariances"]
        return assemble(self._form, **parts)

    def _derived(self, name: str) -> Array:
        if self._original is None:
            given = next(own for own in reversed(_SPREADS) if own in self._arrays)
            return _spread(name, _part(given, self._arrays[given], self._form), self._form)
        parts = parts_of(self._original)
        if name not in _SPREADS:
            return parts[name[:-1]]
        cov = parts["covariances"]
        cov = self._original.components.cov() if isinstance(cov, Factors) else cov
        return _spread(name, cov, _form_of(self._original))


def _form_of(mixture: Mixture) -> str:
    assert isinstance(mixture.family, Gaussian)
    return mixture.family.covariance


def _spread(name: str, covariances: Array, form: str) -> Array:
    s = FORMS[form].structure
    if name == "precisions_cholesky_":
        return s.whitener(covariances).mT if s.ndim == 2 else s.whitener(covariances)
    return s.inverse(covariances) if name == "precisions_" else covariances


def _part(name: str, array: Array, form: str) -> Array:
    """A checked copy of the weights, means or covariances that an attribute stands for."""
    s = FORMS[form].structure
    usual = {"weights_": (NON_NEGATIVE, 0, 1), "means_": (REAL, 1, 2)}
    domain, ndim, axes = usual.get(name, (s.domain, s.ndim, s.ndim + (form != "tied")))
    if array.ndim != axes:
        raise ValueError(f"{name} must have {axes} axes, but has shape {array.shape}")
    if name == "precisions_cholesky_":
        array = array @ array.mT if s.ndim == 2 else array * np.abs(array)
    checks.check_values(array, domain, ndim, "GaussianMixture", name)
    if name == "weights_":
        if not array.any():
            raise ValueError("weights_ must have some weight above 0")
        return array / array.sum()
    return s.inverse(array) if name.startswith("precisions") else array.copy()
