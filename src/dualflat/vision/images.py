"""A picture as a mixture of Gaussians over position and colour."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from dualflat.engine.effort import IMAGE_TOL
from dualflat.engine.sampling import even_positions
from dualflat.estimators.attributes import MixtureAttributes
from dualflat.estimators.gaussian_mixture import GaussianMixture
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng
from dualflat.numeric.warnings import CollapseWarning, muted
from dualflat.vision.pictures import Picture, as_image, as_picture

_POINTS_A_COMPONENT, _FEWEST_POINTS = 1500, 30_000  # that are fitted
_BAND = 1 << 21  # numbers that are held at once
_LARGEST_PATCH, _DRAWS = 8, 10_000


class Level(NamedTuple):
    """A cut of the hierarchy, its KL from the whole mixture, and its picture."""

    mixture: Mixture
    kl: float  # from the whole mixture, in nats, by sampling
    psnr: float  # against the picture, in decibels
    image: Array


class ImageMixture(MixtureAttributes, BaseEstimator):
    """Gaussians over each pixel's (x, y, R, G, B), or (x, y, grey).

    An image is a path, a Pillow image or an array. Wholly transparent pixels are not fitted.

    Parameters
    ----------
    n_components : int
    patch : int
        With s, up to 8, a point is the position and all colours of a square of s × s pixels.
    random_state : int, optional

    Attributes
    ----------
    mixture_ : Mixture
        In pixels from the top left, and in levels from 0 to 255.
    weights_, log_likelihood_, n_parameters_
        As in `MixtureModel`, for the pixels that were fitted, which of a large image are a sample.
    shape_ : tuple
        The picture's rows, columns and channels.
    """

    def __init__(self, n_components: int = 32, *, patch: int = 1, random_state: Seed = 0) -> None:
        self.n_components = n_components
        self.patch = patch
        self.random_state = random_state

    def fit(self, image: Any) -> Self:
        """Fit an even sample of the points: 1,500 for each component, and at least 30,000."""
        checks.check_number(self.n_components, "n_components", 1, whole=True)
        checks.check_number(self.patch, "patch", 1, whole=True, below=_LARGEST_PATCH + 1)
        picture, s = as_picture(image), self.patch
        height, width = _grid(picture.colours.shape, s)
        shown = None if picture.alpha is None else np.flatnonzero(picture.alpha[::s, ::s])
        n = height * width if shown is None else len(shown)
        most = max(_FEWEST_POINTS, _POINTS_A_COMPONENT * self.n_components)
        cells = np.arange(n) if n <= 1.5 * most else np.unique(even_positions(n, most))
        if n < self.n_components:
            what = "pixel(s)" if s == 1 else "patch(es)"
            raise ValueError(
                f"the image has {n} {what}, too few for {self.n_components} components"
            )
        points = _points(picture.colours, s, cells if shown is None else shown[cells])
        # A point stands for a whole unit of position and colour, whose variance is 1/12.
        model = GaussianMixture(
            self.n_components, reg_covar=1 / 12, tol=IMAGE_TOL, random_state=self.random_state
        )
        with muted(CollapseWarning):  # flat colours
            self.mixture_, self.shape_ = (
                model.fit(points).mixture_.without_zeros(),
                picture.colours.shape,
            )
        self.log_likelihood_ = model.log_likelihood_
        return self

    def segment(self, image: Any) -> Array:
        """Each pixel's most probable component, which is the anisotropic Voronoi diagram; or −1 if
        it is wholly transparent."""
        picture, s = self._own(image), self.patch
        labels = self._labels(picture, self.mixture_).reshape(self._grid)
        labels = labels.repeat(s, 0).repeat(s, 1)[: self.shape_[0], : self.shape_[1]]
        return labels if picture.alpha is None else np.where(picture.alpha > 0, labels, -1)

    def repaint(self, image: Any) -> Array:
        """Each pixel in the mean colour of its segment."""
        return self._repainted(self._own(image), self.mixture_)

    def reconstruct(self) -> Array:
        """The mean colour given the position, which is smooth."""
        check_is_fitted(self)
        colours = np.empty((math.prod(self._grid), self.mixture_.n_columns - 2), dtype=np.uint8)
        for cells in self._bands():
            means = self.mixture_.conditional_mean(
                [0, 1], _positions(self._grid[1], self.patch, cells)
            )
            colours[cells[0] : cells[-1] + 1] = np.rint(means.clip(0, 255))
        return self._assembled(colours)

    def sample(self, draws_per_pixel: float = 1.0, random_state: Seed = 0) -> Array:
        """A statistical image: each pixel is the mean of the draws that fall on it, and any that
        gets none is reconstructed."""
        check_is_fitted(self)
        checks.check_number(draws_per_pixel, "draws_per_pixel", 0, exclusive=True, below=1000)
        (height, width), s, rng = self._grid, self.patch, as_rng(random_state)
        d, n = self.mixture_.n_columns, round(draws_per_pixel * height * width)
        sums = np.zeros((d - 1, height * width), dtype=np.float32)
        for start in range(0, n, _BAND // d):
            draws = self.mixture_.sample(min(_BAND // d, n - start), rng)
            x, y = np.rint((draws[:, :2].T - (s - 1) / 2) / s).astype(np.intp)
            inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
            values = np.vstack([np.ones(inside.sum()), draws[inside, 2:].T.clip(0, 255)])
            for total, own in zip(sums, values.astype(np.float32), strict=True):
                np.add.at(total, (y * width + x)[inside], own)
        colours = np.empty((height * width, d - 2), dtype=np.uint8)
        for cells in self._bands():
            own = sums[:, cells[0] : cells[-1] + 1]
            means = (own[1:] / np.maximum(own[0], 1)).T
            if (holes := own[0] == 0).any():
                means[holes] = self.mixture_.conditional_mean(
                    [0, 1], _positions(width, s, cells[holes])
                )
            colours[cells[0] : cells[-1] + 1] = np.rint(means.clip(0, 255))
        return self._assembled(colours)

    def usual_sizes(self) -> list[int]:
        """1, 2, 4, … components, and all of them."""
        check_is_fitted(self)
        k = len(self.mixture_)
        return [*(2**power for power in range((k - 1).bit_length())), k]

    def levels(self, image: Any, sizes: Any = None) -> Iterator[Level]:
        """The picture repainted by cuts of the hierarchy: by default of the `usual_sizes`."""
        picture, tree = self._own(image), self.mixture_.hierarchy()
        own = self.mixture_.logpdf(draws := self.mixture_.sample(_DRAWS, 0))
        for size in self.usual_sizes() if sizes is None else np.ravel(sizes).tolist():
            cut = tree.cut(size)
            painted, kl = (
                self._repainted(picture, cut),
                max(float(np.mean(own - cut.logpdf(draws))), 0),
            )
            yield Level(cut, kl, psnr(picture, painted), painted)

    @property
    def _grid(self) -> tuple[int, int]:
        return _grid(self.shape_, self.patch)

    def _own(self, image: Any) -> Picture:
        check_is_fitted(self)
        picture = as_picture(image)
        if picture.colours.shape not in (self.shape_, (*self.shape_[:2], 1)):
            raise ValueError(
                f"the image has shape {picture.colours.shape}, and the fit {self.shape_}"
            )
        return picture._replace(colours=np.broadcast_to(picture.colours, self.shape_))

    def _bands(self) -> Iterator[Array]:
        n, step = math.prod(self._grid), _BAND // self.mixture_.n_columns
        return (np.arange(start, min(start + step, n)) for start in range(0, n, step))

    def _labels(self, picture: Picture, m: Mixture) -> Array:
        labels = np.empty(math.prod(self._grid), dtype=np.int32)
        for cells in self._bands():
            labels[cells[0] : cells[-1] + 1] = m.predict(
                _points(picture.colours, self.patch, cells)
            )
        return labels

    def _repainted(self, picture: Picture, m: Mixture) -> Array:
        palette = np.rint(m.components.mean()[:, 2:].clip(0, 255)).astype(np.uint8)
        return picture.like(self._assembled(palette.take(self._labels(picture, m), axis=0)))

    def _assembled(self, colours: Array) -> Array:
        (height, width), s = self._grid, self.patch
        whole = (
            colours.reshape(height, width, s, s, -1)
            .swapaxes(1, 2)
            .reshape(height * s, width * s, -1)
        )
        return as_image(whole[: self.shape_[0], : self.shape_[1]])


def psnr(image: Any, other: Any) -> float:
    """10 log₁₀(255² / mean squared error), over the pixels of `image` that are not transparent."""
    a, b = as_picture(image), as_picture(other)
    if a.colours.shape[:2] != b.colours.shape[:2]:
        raise ValueError(
            f"the images have the sizes {a.colours.shape[:2]} and {b.colours.shape[:2]}"
        )
    total, count, step = 0.0, 0, max(1, _BAND // a.colours[0].size)
    for rows in (slice(start, start + step) for start in range(0, len(a.colours), step)):
        gaps = np.subtract(a.colours[rows], b.colours[rows], dtype=float)
        gaps = gaps if a.alpha is None else gaps[a.alpha[rows] > 0]
        total, count = total + float(np.vdot(gaps, gaps)), count + gaps.size
    return 10 * math.log10(255**2 * count / total) if total else math.inf


def _grid(shape: tuple[int, ...], s: int) -> tuple[int, int]:
    return -(-shape[0] // s), -(-shape[1] // s)


def _positions(width: int, s: int, cells: Array) -> Array:
    return np.column_stack(np.divmod(cells, width)[::-1]) * s + (s - 1) / 2


def _points(colours: Array, s: int, cells: Array) -> Array:
    """Of some cells of the grid. Patches at an edge repeat its pixels."""
    height, width, depth = colours.shape
    points, across_cells = np.empty((len(cells), 2 + s * s * depth)), _grid(colours.shape, s)[1]
    points[:, :2] = _positions(across_cells, s, cells)
    y, x = np.divmod(cells, across_cells)
    for place, (down, across) in enumerate(np.ndindex(s, s)):
        rows, columns = np.minimum(y * s + down, height - 1), np.minimum(x * s + across, width - 1)
        points[:, 2 + place * depth :][:, :depth] = colours[rows, columns]
    return points
