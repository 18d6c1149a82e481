"""Small mixtures that stand for pictures, and pictures ranked by them."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from dualflat.catalogue.lookup import between_mixtures
from dualflat.engine.effort import IMAGE_TOL
from dualflat.estimators.gaussian_mixture import GaussianMixture
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.warnings import muted, warn
from dualflat.vision.pictures import as_picture

_SIDE = 48  # pixels of a thumbnail
_BLUR = np.array([0.12, 0.12, 0.06, 0.06, 0.06])  # differences that should hardly count


def describe_image(image: Any, n_components: int = 8) -> Mixture:
    """Summarise a picture as a small mixture, so that pictures of any size can be compared.

    Parameters
    ----------
    image : path, Pillow image or array
    n_components : int, default=8
        The number of Gaussians, which are fitted to a thumbnail.

    Returns
    -------
    Mixture
        Gaussians over (x, y, R, G, B), each of which runs from 0 to 1.

    Examples
    --------
    >>> from PIL import Image
    >>> from dualflat import vision
    >>> print(vision.describe_image(Image.new("RGB", (40, 30), "red"), 1).mean().round(2))
    [0.5 0.5 1.  0.  0. ]
    """
    picture = as_picture(image)
    small = Image.fromarray(picture.like(picture.colours)).resize(
        (_SIDE,) * 2, Image.Resampling.BOX
    )
    pixels = np.asarray(small.convert("RGBA")).reshape(-1, 4) / 255
    points = np.column_stack(
        [(np.indices((_SIDE,) * 2).reshape(2, -1)[::-1].T + 0.5) / _SIDE, pixels[:, :3]]
    )
    model = GaussianMixture(n_components, reg_covar=1, n_init=1, tol=IMAGE_TOL, random_state=0)
    with muted(Warning):  # about flat colours
        model.fit(points / _BLUR, sample_weight=pixels[:, 3] + 1e-9)
    return model.mixture_.affine(np.diag(_BLUR))


def rank_images(query: Any, images: Any, n_components: int = 8) -> list[tuple[Any, float]]:
    """Rank pictures by how much their colours, and where those lie, are like a query's.

    Parameters
    ----------
    query : path, Pillow image, array or Mixture
        A picture, or its mixture from `describe_image`.
    images : folder, dict or list
        The pictures to rank, each given in any of those ways. In a folder, a file that is not a
        picture is passed over with a warning.
    n_components : int, default=8
        The number of Gaussians that describe a picture.

    Returns
    -------
    list of (key, float)
        Each picture's path, dict key or place in the list, and its Cauchy-Schwarz divergence from
        the query. The most alike is first.

    Examples
    --------
    >>> from PIL import Image
    >>> from dualflat import vision
    >>> images = {name: Image.new("RGB", (8, 8), name) for name in ["blue", "orange", "red"]}
    >>> [name for name, _ in vision.rank_images(images["red"], images, n_components=1)]
    ['red', 'orange', 'blue']
    """

    def described(image: Any) -> Mixture:
        return image if isinstance(image, Mixture) else describe_image(image, n_components)

    own, found = described(query), dict[Any, Mixture]()
    if isinstance(images, str | os.PathLike):
        for path in sorted(p for p in Path(images).iterdir() if p.is_file() and p.name[0] != "."):
            try:
                found[path] = described(path)
            except ValueError as error:
                warn(f"passed over {path.name}: {error}", UserWarning)
    else:
        pairs = images.items() if hasattr(images, "items") else enumerate(images)
        found = {key: described(image) for key, image in pairs}
    values = between_mixtures([own], list(found.values()), "cauchy_schwarz", {})[0]
    return sorted(zip(found, values.tolist(), strict=True), key=lambda pair: pair[1])
