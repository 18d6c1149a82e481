"""Tissues in an ultrasound image, as components of a mixture of echo amplitudes."""

import math
from typing import Any, Self

import numpy as np
from scipy import ndimage
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualflat.cluster.spatial import potts
from dualflat.engine.rows import Rows
from dualflat.families import Family
from dualflat.families.registry import as_family
from dualflat.mixtures.em import accelerated_em
from dualflat.mixtures.fit import Plan, best_run
from dualflat.mixtures.mixture import Mixture
from dualflat.mixtures.problem import Problem
from dualflat.mixtures.progress import Progress
from dualflat.mixtures.run import Run
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array, as_rng
from dualflat.vision.pictures import as_pixels

_USUAL_RANGE = 50.0  # decibels
_ROUNDS = 30
_MOST_EVIDENCE = 4.0  # nats from one pixel, or a bright one would claim its whole window
_PENALTY = 1.5  # nats for each pair of neighbours that differ


def decompress(image: Any, dynamic_range: float = _USUAL_RANGE) -> Array:
    """Echo amplitudes, up to 1, from a display whose black and white are so many decibels apart.

    White is 255, or 65,535 for uint16, or 1 for floats that do not pass it. Black stays 0.
    """
    checks.check_number(dynamic_range, "dynamic_range", 0, exclusive=True, below=1000)
    grey = _grey(image)
    white = (
        65_535
        if grey.dtype == np.uint16
        else 1
        if grey.dtype.kind == "f" and grey.max() <= 1
        else 255
    )
    if grey.max() > white:
        raise ValueError(f"a log-compressed image runs to {white}, and this one to {grey.max():g}")
    return np.where(grey > 0, 10 ** ((grey / white - 1) * (dynamic_range / 20)), 0)


class SpeckleMixture(BaseEstimator):
    """A Rayleigh or Nakagami mixture of echo amplitudes, with its tissues from darkest to
    brightest.

    An image is a path or an array. A pixel of 0 has no echo to fit, nor has one outside a `mask`.

    Parameters
    ----------
    n_components : int
    family : {"rayleigh", "nakagami"}
    window : int
        The side, in pixels, of the square whose likelihood labels its centre.
    dynamic_range : float, None or "auto"
        The decibels of log compression to undo. "auto" takes 50 for an 8-bit image, and any other
        as amplitudes.

    Attributes
    ----------
    mixture_ : Mixture
        Each component is fitted to its own region, and weighs its share of the pixels.
    labels_ : array
        `segment` of the image that was fitted.
    """

    def __init__(
        self,
        n_components: int = 3,
        family: str = "rayleigh",
        *,
        window: int = 7,
        dynamic_range: Any = "auto",
    ) -> None:
        self.n_components = n_components
        self.family = family
        self.window = window
        self.dynamic_range = dynamic_range

    def fit(self, image: Any, mask: Any = None) -> Self:
        checks.check_number(self.n_components, "n_components", 1, whole=True)
        checks.check_number(self.window, "window", 1, whole=True)
        checks.check_choice(self.family, "family", ("rayleigh", "nakagami"))
        x, valid, inside = self._echoes(image, mask)
        if (n := np.count_nonzero(valid)) < 2 * self.n_components:
            raise ValueError(f"the image has {n} pixel(s) above 0 in its mask, which is too few")
        problem = _problem(as_family(self.family), x[valid], self.n_components)
        logs = self._sums(np.log(np.where(valid, x, 1)))[valid] / self._sums(valid)[valid]
        brightness = _problem(as_family("normal"), logs[:: 1 + n // 20_000], self.n_components)
        found = best_run(
            brightness.learner,
            Plan(self.n_components, accelerated_em, 100, 1e-4),
            as_rng(0),
            Progress(),
        )
        labels = found.mixture.predict(logs)
        for _ in range(_ROUNDS):
            mixture = problem.maximise(problem.summarise_labels(labels))
            last, labels = labels, self._windowed(mixture, x, valid)[1][valid]
            if np.count_nonzero(labels != last) <= n // 1000:
                break
        labels = self._labels(mixture, x, valid, inside)[valid]
        mixture = problem.maximise(problem.summarise_labels(labels))
        self.mixture_ = mixture.reordered(mixture.components.mean().argsort())
        self.labels_ = self._labels(self.mixture_, x, valid, inside)
        return self

    def segment(self, image: Any, mask: Any = None) -> Array:
        """Each pixel's tissue; −1 outside the mask, and where its window has mostly no echo."""
        check_is_fitted(self)
        return self._labels(self.mixture_, *self._echoes(image, mask))

    def features(
        self, image: Any, size: int = 16, step: int | None = None, mask: Any = None
    ) -> Array:
        """For a classifier: a mixture of each square window, as its weights and then each
        parameter, darkest first. The shape is (windows down, windows across, features).

        A window of which less than half has echoes is NaN. This needs no fit.
        """
        k, family, (x, valid, _) = (
            self.n_components,
            as_family(self.family),
            self._echoes(image, mask),
        )
        checks.check_number(size, "size", math.isqrt(4 * k) + 1, whole=True, below=min(x.shape) + 1)
        checks.check_number(step := size if step is None else step, "step", 1, whole=True)
        windows = np.lib.stride_tricks.sliding_window_view(np.where(valid, x, 0), (size, size))[
            ::step, ::step
        ]
        found = np.full((*windows.shape[:2], k * (1 + len(family.parameters))), np.nan)
        for place in np.ndindex(windows.shape[:2]):
            if len(echoes := np.sort(windows[place][windows[place] > 0])) >= size * size / 2:
                problem = _problem(family, echoes, k)
                start = problem.maximise(
                    problem.summarise_labels(np.arange(len(echoes)) * k // len(echoes))
                )
                m = Run(problem, start, accelerated_em).advance(20, 1e-3).mixture
                found[place] = np.array([m.weights, *m.components.values])[
                    :, m.components.mean().argsort()
                ].ravel()
        return found

    def _echoes(self, image: Any, mask: Any) -> tuple[Array, Array, Array]:
        """The amplitudes, the pixels that have one, and those in the mask."""
        x, decibels = _grey(image), self.dynamic_range
        if isinstance(decibels, str):
            checks.check_choice(decibels, "dynamic_range", ["auto"])
            decibels = _USUAL_RANGE if x.dtype == np.uint8 else None
        inside = np.ones(x.shape, dtype=bool) if mask is None else _grey(mask) != 0
        if inside.shape != x.shape:
            raise ValueError(f"mask has shape {inside.shape}, and the image {x.shape}")
        x = np.where(inside, x, x.dtype.type(0))
        for domain in checks.DATA, domains.NON_NEGATIVE:
            checks.check_values(x, domain, 0, "an ultrasound image", "image")
        return x * 1.0 if decibels is None else decompress(x, decibels), x > 0, inside

    def _sums(self, values: Array) -> Array:
        return (
            ndimage.uniform_filter(values * 1.0, self.window, mode="constant", axes=(-2, -1))
            * self.window**2
        )

    def _windowed(self, m: Mixture, x: Array, valid: Array) -> tuple[Array, Array]:
        """Each pixel's log-likelihoods less its best, and the labels that their window sums
        give."""
        evidence, logs = np.zeros((len(m), *x.shape)), m.components[:, None].logpdf(x[valid])
        evidence[:, valid] = (logs - logs.max(axis=0)).clip(-_MOST_EVIDENCE)
        evidence[m.weights == 0] = -1e3
        return evidence, (self._sums(evidence) + m.log_weights[:, None, None]).argmax(axis=0)

    def _labels(self, m: Mixture, x: Array, valid: Array, inside: Array) -> Array:
        """A window blurs borders, so single pixels then settle where those run."""
        evidence, labels = self._windowed(m, x, valid)
        is_near = self._sums(np.equal.outer(np.arange(len(m)), labels)) > 0.5
        labels = potts(np.where(is_near, -evidence, 1e3), _PENALTY, labels)
        return np.where(inside & (valid | (2 * self._sums(valid) > self._sums(inside))), labels, -1)


def _grey(image: Any) -> Array:
    """Of a colour image, such as a screenshot, the middle channel by value."""
    pixels = as_pixels(image)
    return np.sort(pixels[..., :3], axis=2)[..., 1] if pixels.shape[2] > 2 else pixels[..., 0]


def _problem(family: Family, x: Array, k: int) -> Problem:
    rows = Rows(x[:, None])
    return Problem(family.learner(rows), rows, k)
