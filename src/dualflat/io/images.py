"""Image files."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from dualflat.io.atomic import PathLike, replacing
from dualflat.numeric.arrays import Array

MOST_PIXELS = 120_000_000
_LIMIT = f"the limit is {MOST_PIXELS // 10**6} million"


def read(path: PathLike) -> Array:
    """Upright, as (rows, columns) grey or with 2, 3 or 4 channels, in the file's own depth."""
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        with _explained(path):
            image = Image.open(file)
        if image.width * image.height > MOST_PIXELS:
            raise ValueError(f"{path} has {image.width:,} × {image.height:,} pixels; {_LIMIT}")
        if image.format == "EPS":  # which is a program, and would be run
            raise ValueError(f"{path} is PostScript; save it as PNG")
        with _explained(path):
            return as_array(image)


@contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise ValueError(f"{path} has too many pixels; {_LIMIT}") from None
    except UnidentifiedImageError:
        raise ValueError(f"{path} is not an image, or is of an unknown kind") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise ValueError(f"{path} is a damaged image ({error})") from None


def write_png(path: PathLike, pixels: Array) -> None:
    with replacing(path) as file:
        Image.fromarray(pixels).save(file, "PNG", compress_level=1)


def as_array(image: Image.Image) -> Array:
    is_deep = image.mode.startswith("I;16") or (
        image.mode == "I" and image.format in ("PNG", "PPM")
    )
    image = ImageOps.exif_transpose(image)
    if is_deep:
        return np.asarray(image).astype(np.uint16)
    if image.mode in ("I", "F"):
        return np.asarray(image, dtype=np.float32)
    mode = (
        "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    ) + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))
