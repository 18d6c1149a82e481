"""Any picture in one form."""

import os
from typing import Any, NamedTuple

import numpy as np

from dualflat.io import images
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array


class Picture(NamedTuple):
    colours: Array  # (rows, columns, 1 or 3), from 0 to 255
    alpha: Array | None  # (rows, columns), unless all is opaque

    def like(self, colours: Array) -> Array:
        """Other colours as an 8-bit image, with this one's transparency."""
        colours = colours.reshape(self.colours.shape)
        return as_image(colours if self.alpha is None else np.dstack([colours, self.alpha]))


def read_image(path: Any) -> Array:
    """Read an image file, turned upright by its EXIF tag.

    Parameters
    ----------
    path : str or Path
        A PNG, JPEG, TIFF or any other file that Pillow reads.

    Returns
    -------
    array of uint8, of shape (rows, columns) or (rows, columns, channels)
        Grey or RGB, with an alpha channel after those if some pixel is not opaque.

    Examples
    --------
    >>> from PIL import Image
    >>> from dualflat import vision
    >>> Image.new("RGB", (4, 3), "red").save("red.png")
    >>> vision.read_image("red.png").shape
    (3, 4, 3)
    """
    picture = as_picture(path)
    return picture.like(picture.colours)


def as_pixels(image: Any) -> Array:
    """A path, a Pillow image or an array, as (rows, columns, channels) of its own type."""
    if isinstance(image, str | os.PathLike):
        image = images.read(image)
    elif hasattr(image, "getbands"):
        image = images.as_array(image)
    pixels = checks.as_numbers(image, "image")
    pixels = pixels[..., None] if pixels.ndim == 2 else pixels
    if pixels.ndim != 3 or pixels.shape[2] > 4 or not pixels.size:
        raise ValueError(
            f"an image has rows, columns and up to 4 channels, and this has shape {np.shape(image)}"
        )
    return pixels


def white(pixels: Array) -> int:
    """The least usual level that holds the values: 1 or 255, or for uint16 that of 12 or 16
    bits."""
    if pixels.dtype == np.uint8:
        return 255
    high = pixels.max()
    if pixels.dtype == np.uint16:
        return 255 if high <= 255 else 4095 if high <= 4095 else 65_535
    return 1 if high < 2 else 255


def as_picture(image: Any) -> Picture:
    """Values beyond `white`, or below 0, are stretched to fit, unless they only overshoot."""
    if isinstance(image, Picture):
        return image
    pixels = as_pixels(image)
    if pixels.dtype != np.uint8:
        checks.check_values(pixels, checks.DATA, 0, "an image", "image")
        low, high, top = float(pixels.min()), float(pixels.max()), float(white(pixels))
        low, top = (low, high) if low < -top / 4 else (0, high if high > 1.5 * top else top)
        pixels = (pixels.astype(np.float32) - low) * np.float32(255 / ((top - low) or 1))
        pixels.clip(0, 255, out=pixels)
    alpha = None
    if pixels.shape[2] % 2 == 0:
        pixels, alpha = pixels[..., :-1], as_image(pixels[..., -1:])
        if not alpha.any():
            raise ValueError("the image is wholly transparent")
    is_grey = all((pixels[..., c] == pixels[..., 0]).all() for c in range(1, pixels.shape[2]))
    return Picture(
        pixels[..., :1] if is_grey else pixels,
        None if alpha is None or alpha.min() == 255 else alpha,
    )


def as_image(colours: Array) -> Array:
    image = colours if colours.dtype == np.uint8 else np.rint(colours.clip(0, 255)).astype(np.uint8)
    return image[..., 0] if image.shape[2] == 1 else image
