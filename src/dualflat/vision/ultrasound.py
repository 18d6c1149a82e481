"""Tissues in an ultrasound image, as components of a mixture of echo amplitudes."""

import math
from typing import Any, Self

import numpy as np
from scipy import ndimage

from dualflat.cluster.spatial import potts
from dualflat.emissions.dispatch import emission_for
from dualflat.engine import effort
from dualflat.engine.rows import Rows
from dualflat.estimators.attributes import MixtureAttributes
from dualflat.families import Family
from dualflat.families.registry import as_family
from dualflat.fitting.accelerate import accelerated_em
from dualflat.fitting.em import EMStep
from dualflat.fitting.run import Run
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks, domains
from dualflat.numeric.arrays import Array
from dualflat.numeric.warnings import CollapseWarning, warn
from dualflat.vision.pictures import as_pixels, white
from dualflat.vision.settings import TiedToSettings

_USUAL_RANGE = 50.0  # decibels
_ROUNDS, _MOST_SHAPE = 30, 100
_MOST_EVIDENCE = 4.0  # nats from one pixel, or a bright one would claim its whole window
_PENALTY = 1.5  # nats for each pair of neighbours that differ


def decompress(image: Any, dynamic_range: float = _USUAL_RANGE) -> Array:
    """Undo the log compression of an ultrasound display, to get the amplitudes of the echoes.

    Parameters
    ----------
    image : path, Pillow image or array
        White is taken to be 255, or 1 if no value passes that, or the top of 12 or 16 bits.
    dynamic_range : float, default=50.0
        The decibels between the display's black and its white.

    Returns
    -------
    array of shape (rows, columns)
        Amplitudes, of which white's is 1. Black stays 0.

    Examples
    --------
    >>> from dualflat import vision
    >>> print(vision.decompress([[0, 0.5, 1]], dynamic_range=40).round(2))
    [[0.  0.1 1. ]]
    """
    checks.check_number(dynamic_range, "dynamic_range", 0, exclusive=True, below=1000)
    grey = _checked(_grey(image))
    if grey.max() > (top := white(grey)):
        raise ValueError(f"a log-compressed image runs to {top}, and this one to {grey.max():g}")
    return np.where(grey > 0, 10 ** ((grey / top - 1) * (dynamic_range / 20)), 0)


class SpeckleMixture(MixtureAttributes, TiedToSettings):
    """Find the tissues in an ultrasound image, as the components of a mixture of echo amplitudes.

    The tissues are numbered from the darkest to the brightest. An image is a path, a Pillow image
    or an array. A pixel of 0 has no echo and is not fitted, nor is one outside a `mask`.

    Parameters
    ----------
    n_components : int, default=3
        The number of tissues.
    family : {"rayleigh", "nakagami"}, default="rayleigh"
        The distribution of one tissue's amplitudes.
    window : int, default=7
        The side, in pixels, of the square whose likelihood labels its centre.
    dynamic_range : float, None or "auto", default="auto"
        The decibels of log compression to undo. "auto" takes 50 for an image of 256 levels,
        whatever its type and even if it has been divided by 255, and any other as amplitudes.

    Attributes
    ----------
    mixture_ : Mixture
        Each component is fitted to its own region, and weighs its share of the pixels.
    weights_, log_likelihood_, n_parameters_
        As in `MixtureModel`.
    dynamic_range_ : float or None
        The decibels that were undone, which are undone in later images too.
    labels_ : array
        Each pixel's tissue, in the image that was fitted.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import vision
    >>> echoes = np.random.default_rng(0).rayleigh(np.repeat([1, 4], 20), (30, 40))
    >>> print(vision.SpeckleMixture(2).fit(echoes).labels_[15, ::10])
    [0 0 1 1]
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
        """Fit the pixels that are above 0 and inside the `mask`, and label them."""
        decibels = self._decibels(grey := _grey(image))
        x, valid, inside = _echoes(grey, mask, decibels)
        if (n := np.count_nonzero(valid)) < 2 * self.n_components:
            where = "" if mask is None else " in its mask"
            raise ValueError(f"the image has {n} pixel(s) above 0{where}, which is too few")
        em = _em(as_family(self.family), x[valid], self.n_components)
        logs = self._sums(np.log(np.where(valid, x, 1)))[valid] / self._sums(valid)[valid]
        fits = [self._refined(em, start, x, valid) for start in _starts(logs, self.n_components)]
        mixture = max(fits, key=lambda fit: fit[0])[1]
        labels = self._labels(mixture, x, valid, inside)[valid]
        mixture = em.maximise(em.summarise_labels(labels))
        if not mixture.weights.all():
            warn(
                f"only {np.count_nonzero(mixture.weights)} tissue(s) were found; the rest have "
                f"weight 0",
                CollapseWarning,
            )
        self.mixture_ = mixture.reordered(
            np.lexsort([mixture.components.mean(), mixture.weights == 0])
        )
        self.log_likelihood_ = len(em.rows) * em.log_likelihood(self.mixture_)
        self.dynamic_range_, self.labels_ = decibels, self._labels(self.mixture_, x, valid, inside)
        self._note_settings()
        return self

    def segment(self, image: Any, mask: Any = None) -> Array:
        """Label each pixel of an image with its tissue.

        The label is −1 outside the mask, and where most of a pixel's window has no echo.
        """
        self._check_fitted()
        return self._labels(self.mixture_, *_echoes(_grey(image), mask, self.dynamic_range_))

    def features(
        self, image: Any, size: int = 16, step: int | None = None, mask: Any = None
    ) -> Array:
        """Describe each square window of an image by its own mixture, for a classifier to use.

        This needs no earlier `fit`.

        Parameters
        ----------
        image : path, Pillow image or array
        size : int, default=16
            The side of a window, in pixels.
        step : int, optional
            The distance between windows; by default `size`.
        mask : array, optional
            Only the pixels where it is true count.

        Returns
        -------
        array of shape (windows down, windows across, features)
            The components' weights and then each of their parameters, darkest first. They are NaN
            for a window of which less than half has echoes.
        """
        x, valid, _ = _echoes(grey := _grey(image), mask, self._decibels(grey))
        k, family = self.n_components, as_family(self.family)
        checks.check_number(size, "size", math.isqrt(4 * k) + 1, whole=True, below=min(x.shape) + 1)
        checks.check_number(step := size if step is None else step, "step", 1, whole=True)
        windows = np.lib.stride_tricks.sliding_window_view(np.where(valid, x, 0), (size, size))[
            ::step, ::step
        ]
        found = np.full((*windows.shape[:2], k * (1 + len(family.parameters))), np.nan)
        for place in np.ndindex(windows.shape[:2]):
            if len(echoes := np.sort(windows[place][windows[place] > 0])) >= size * size / 2:
                em = _em(family, echoes, k)
                start = em.maximise(em.summarise_labels(np.arange(len(echoes)) * k // len(echoes)))
                m = Run(em, start, accelerated_em).advance(*effort.SPECKLE_WINDOW).mixture
                found[place] = np.array([m.weights, *m.components.values])[
                    :, m.components.mean().argsort()
                ].ravel()
        if self.family == "nakagami":  # tied grey levels would give shapes without bound
            np.minimum(found[..., k : 2 * k], _MOST_SHAPE, out=found[..., k : 2 * k])
        return found

    def _tied_settings(self) -> tuple[str, ...]:
        return "n_components", "family", "dynamic_range"

    def _refined(self, em: EMStep, labels: Array, x: Array, valid: Array) -> tuple[float, Mixture]:
        """Tissues and their regions are fitted in turn. The score is the likelihood less the
        borders. This is no Lloyd's iteration, since a pixel's label depends on its window."""
        for _ in range(_ROUNDS):
            mixture = em.maximise(em.summarise_labels(labels))
            last, labels = labels, (everywhere := self._windowed(mixture, x, valid)[1])[valid]
            if np.count_nonzero(labels != last) <= len(labels) // 2000:
                break
        borders = sum(np.count_nonzero(np.diff(everywhere, axis=axis)) for axis in (0, 1))
        return mixture.components[labels].logpdf(x[valid]).sum() - _PENALTY * borders, mixture

    def _decibels(self, grey: Array) -> float | None:
        checks.check_number(self.n_components, "n_components", 1, whole=True)
        checks.check_number(self.window, "window", 1, whole=True)
        checks.check_choice(self.family, "family", ("rayleigh", "nakagami"))
        if not isinstance(self.dynamic_range, str):
            return self.dynamic_range
        checks.check_choice(self.dynamic_range, "dynamic_range", ["auto"])
        return _USUAL_RANGE if _is_display(grey) else None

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


def _starts(logs: Array, k: int) -> list[Array]:
    """Labels by the windows' brightness: in equal steps, which finds a small region of its own
    level, and in equal shares."""
    low, high = np.quantile(logs, [0.001, 0.999])
    cuts = np.linspace(low, high, k + 1)[1:-1], np.quantile(logs, np.arange(1, k) / k)
    return [np.digitize(logs, own) for own in cuts]


def _echoes(grey: Array, mask: Any, decibels: float | None) -> tuple[Array, Array, Array]:
    """The amplitudes, the pixels that have one, and those in the mask."""
    inside = np.ones(grey.shape, dtype=bool) if mask is None else _grey(mask) != 0
    if inside.shape != grey.shape:
        raise ValueError(f"mask has shape {inside.shape}, and the image {grey.shape}")
    x = _checked(np.where(inside, grey, grey.dtype.type(0)))
    return x * 1.0 if decibels is None else decompress(x, decibels), x > 0, inside


def _is_display(x: Array) -> bool:
    """Whether it has the 256 levels of 8 bits, perhaps scaled to 1 or to 16 bits."""
    some = np.nan_to_num(x[:: 1 + len(x) // 64] * 1.0)
    return any(
        1 <= levels.max() <= 255 and np.abs(levels - levels.round()).max() < 1e-3
        for levels in (some, some * 255, some / 257)
    )


def _checked(x: Array) -> Array:
    for domain in checks.DATA, domains.NON_NEGATIVE:
        checks.check_values(x, domain, 0, "an ultrasound image", "image")
    return x


def _grey(image: Any) -> Array:
    """Of a colour image, such as a screenshot, the middle channel by value; 0 if transparent."""
    if np.ma.is_masked(image):
        raise ValueError("give the image's data, and its mask as mask=, which is True inside")
    pixels = as_pixels(image)
    grey = np.sort(pixels[..., :3], axis=2)[..., 1] if pixels.shape[2] > 2 else pixels[..., 0]
    return grey if pixels.shape[2] % 2 else grey * (pixels[..., -1] > 0)


def _em(family: Family, x: Array, k: int) -> EMStep:
    rows = Rows(x[:, None])
    return EMStep(emission_for(family, rows), rows, k)
