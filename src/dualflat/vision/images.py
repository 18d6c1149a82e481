"""A picture as a mixture of Gaussians over position and colour."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np

from dualflat.catalogue import lookup
from dualflat.engine.effort import IMAGE_TOL
from dualflat.engine.sampling import even_positions
from dualflat.estimators.attributes import MixtureAttributes
from dualflat.estimators.gaussian_mixture import GaussianMixture
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array, Seed, as_rng
from dualflat.numeric.warnings import CollapseWarning, muted
from dualflat.vision.pictures import Picture, as_image, as_picture
from dualflat.vision.settings import TiedToSettings

_POINTS_A_COMPONENT, _FEWEST_POINTS = 1500, 30_000  # that are fitted
_BAND = 1 << 21  # numbers that are held at once
_LARGEST_PATCH, _DRAWS = 8, 10_000


class Level(NamedTuple):
    """One level of detail of a picture, from `ImageMixture.levels`.

    Attributes
    ----------
    mixture : Mixture
        The cut of the hierarchy.
    kl : float
        The KL divergence from the whole mixture to that cut, in nats, estimated by sampling.
    psnr : float
        The peak signal-to-noise ratio of `image` against the picture, in decibels.
    image : array
        The picture, with each pixel in the mean colour of its most probable component.
    """

    mixture: Mixture
    kl: float
    psnr: float
    image: Array


class ImageMixture(MixtureAttributes, TiedToSettings):
    """Describe a picture as a mixture of Gaussians over each pixel's position and colour.

    The points are (x, y, R, G, B), or (x, y, grey). An image is a path, a Pillow image or an array.
    Wholly transparent pixels are not fitted.

    Parameters
    ----------
    n_components : int, default=32
        The number of Gaussians.
    patch : int, default=1
        With a value s above 1, a point is the position and all the colours of a square of s × s
        pixels, so that components capture textures. The most is 8.
    random_state : int or Generator, optional
        Seeds the fit's start.

    Attributes
    ----------
    mixture_ : Mixture
        Positions are in pixels from the top left, and colours run from 0 to 255.
    weights_, log_likelihood_, n_parameters_
        As in `MixtureModel`, for the pixels that were fitted. Of a large image, those are a sample.
    shape_ : tuple
        The picture's rows, columns and channels.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import vision
    >>> halves = np.repeat(np.uint8([[20, 200]]), 6, axis=1).repeat(8, axis=0)
    >>> model = vision.ImageMixture(2, random_state=0).fit(halves)
    >>> print(model.repaint(halves)[0, 4:8])
    [ 20  20 200 200]
    """

    def __init__(
        self, n_components: int = 32, *, patch: int = 1, random_state: Seed = None
    ) -> None:
        self.n_components = n_components
        self.patch = patch
        self.random_state = random_state

    def fit(self, image: Any) -> Self:
        """Fit the mixture to an image, and return the estimator.

        Of a large image, an even sample is fitted: 1,500 points for each component, and at least
        30,000.
        """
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
        self._note_settings()
        return self

    def segment(self, image: Any) -> Array:
        """Label each pixel with its most probable component, or −1 if it is wholly transparent.

        The segments are the cells of the components' anisotropic Voronoi diagram.
        """
        picture, s = self._own(image), self.patch
        labels = self._labels(picture, self.mixture_).reshape(self._grid)
        labels = labels.repeat(s, 0).repeat(s, 1)[: self.shape_[0], : self.shape_[1]]
        return labels if picture.alpha is None else np.where(picture.alpha > 0, labels, -1)

    def repaint(self, image: Any) -> Array:
        """Paint each pixel of an image in the mean colour of its segment."""
        return self._repainted(self._own(image), self.mixture_)

    def reconstruct(self) -> Array:
        """Draw a smooth picture from the mixture alone: the mean colour at each position."""
        self._check_fitted()
        colours = np.empty((math.prod(self._grid), self.mixture_.n_columns - 2), dtype=np.uint8)
        for cells in self._bands():
            means = self.mixture_.conditional_mean(
                [0, 1], _positions(self._grid[1], self.patch, cells)
            )
            colours[cells[0] : cells[-1] + 1] = np.rint(means.clip(0, 255))
        return self._assembled(colours)

    def sample(self, draws_per_pixel: float = 1.0, random_state: Seed = None) -> Array:
        """Draw a picture from random points of the mixture.

        Parameters
        ----------
        draws_per_pixel : float, default=1.0
            The more draws, the less grain.
        random_state : int or Generator, optional

        Returns
        -------
        array
            Each pixel is the mean of the draws that fall on it. One that gets none is as in
            `reconstruct`.
        """
        self._check_fitted()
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
        """The default sizes of `levels`: 1, 2, 4, … components, and then all of them."""
        self._check_fitted()
        k = len(self.mixture_)
        return [*(2**power for power in range((k - 1).bit_length())), k]

    def levels(
        self,
        image: Any,
        sizes: Any = None,
        *,
        linkage: str = "merge_cost",
        divergence: str = "kl",
        side: str = "right",
    ) -> Iterator[Level]:
        """Repaint a picture at several levels of detail, by cutting the mixture's hierarchy.

        Parameters
        ----------
        image : path, Pillow image or array
            The picture that was fitted, or another of its shape.
        sizes : int or list of int, optional
            The number of components at each level. By default these are the `usual_sizes`.
        linkage : {"merge_cost", "minimum", "maximum", "mean"}, default="merge_cost"
            Which two groups of components are merged next. The default takes the pair that adds
            least to a bound on KL. The others take the pair that is closest under `divergence`.
        divergence : {"kl", "jeffreys", "bhattacharyya"}, default="kl"
            A merged group becomes its centroid under this divergence.
        side : {"right", "left", "symmetric"}, default="right"
            Which argument of KL that centroid is.

        Returns
        -------
        iterator of Level
            Each has its `mixture`, its `image`, and their errors `kl` and `psnr`.
        """
        # Fisher-Rao's stand-in for a centroid cannot hold a picture's full covariances.
        known = [name for name in lookup.names("merging") if lookup.declared(name).centre]
        checks.check_choice(divergence, "divergence", known)
        picture = self._own(image)
        tree = self.mixture_.hierarchy(linkage=linkage, divergence=divergence, side=side)
        draws = self.mixture_.sample(_DRAWS, 0)
        own = self.mixture_.logpdf(draws)

        def level(size: int) -> Level:
            cut = tree.cut(size)
            painted = self._repainted(picture, cut)
            kl = max(float(np.mean(own - cut.logpdf(draws))), 0)
            return Level(cut, kl, psnr(picture, painted), painted)

        return map(level, self.usual_sizes() if sizes is None else np.ravel(sizes).tolist())

    def _tied_settings(self) -> tuple[str, ...]:
        return ("patch",)

    @property
    def _grid(self) -> tuple[int, int]:
        return _grid(self.shape_, self.patch)

    def _own(self, image: Any) -> Picture:
        self._check_fitted()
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
    """Measure how close two images are, by their peak signal-to-noise ratio.

    Parameters
    ----------
    image, other : path, Pillow image or array
        Of one size. Pixels that are transparent in `image` do not count.

    Returns
    -------
    float
        10 log₁₀(255² / mean squared error), in decibels. It is infinite for equal images.

    Examples
    --------
    >>> import numpy as np
    >>> from dualflat import vision
    >>> black = np.zeros((4, 4), np.uint8)
    >>> round(vision.psnr(black, black + 1), 1)
    48.1
    """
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
