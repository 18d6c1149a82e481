"""A generator confined to the points whose coordinates sum to 1."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from dualflat.geometry.generator import Generator, Separable
from dualflat.geometry.vector_generators import KullbackLeibler
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import SIMPLEX, Domain
from dualflat.numeric.roots import roots


@dataclass(frozen=True, repr=False)
class OnSimplex(Generator):
    """The same divergence. Only ∇F* differs: it lands on the simplex, and with it every centroid,
    dual geodesic and projection. A gradient matters only up to a constant in all coordinates."""

    _whole: Separable

    def __init__(self, whole: Generator) -> None:
        if not isinstance(whole, Separable):
            raise ValueError(f"simplex=True needs a built-in sum over coordinates, not {whole!r}")
        object.__setattr__(self, "_whole", whole)

    def __repr__(self) -> str:
        return f"{self._whole!r} on the simplex"

    @property
    def whole(self) -> Generator:
        return self._whole

    @property
    def plain(self) -> Generator:
        return OnSimplex(self._whole.plain)

    @property
    def domain(self) -> Domain:
        own = self._whole.domain
        text = SIMPLEX.text + (", and none is 0" if own.low > 0 else "")
        return replace(SIMPLEX, text=text, low=max(own.low, 0), high=own.high, tidy=None)

    @property
    def edges(self) -> tuple[float, ...]:
        return self._whole.edges

    def value(self, x: Array) -> Array:
        return self._whole.value(x)

    def gradient(self, x: Array) -> Array:
        return self._whole.gradient(x)

    def bregman(self, p: Array, q: Array) -> Array:
        return self._whole.bregman(p, q)

    def inverse_gradient(self, y: Array) -> Array:
        """∇F*(y + λ), with the λ that makes it sum to 1 and nothing below 0."""
        g, y = self._whole, np.asarray(y, dtype=float)
        if g == KullbackLeibler():
            return special.softmax(y, axis=-1)
        flat = y.reshape(-1, y.shape[-1])
        flat = flat - flat.max(axis=1, keepdims=True)
        with np.errstate(divide="ignore"):
            lowest, even, highest = g.gradient(np.array([0, 1 / flat.shape[1], 1]))

        def point(shift: Array, which: Array) -> Array:
            return g.inverse_gradient(np.maximum(flat[which] + shift[:, None], lowest))

        high = np.minimum(highest, even - np.maximum(flat.min(axis=1), -1e6))
        high = high if np.isinf(highest) else np.full(len(flat), highest)
        shift = roots(lambda *at: point(*at).sum(axis=1) - 1, np.full(len(flat), even), high)
        return np.maximum(point(shift, np.arange(len(flat))), 0).reshape(y.shape)
