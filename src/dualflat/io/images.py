"""Image files."""

import warnings

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from dualflat.io.atomic import PathLike, replacing
from dualflat.numeric.arrays import Array

MOST_PIXELS = 120_000_000


def read(path: PathLike) -> Array:
    """Upright, as (rows, columns) grey or with 2, 3 or 4 channels, in the file's own depth."""
    limit = f"the limit is {MOST_PIXELS // 10**6} million"
    with open(path, "rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            image = Image.open(file)
            if is_allowed := image.width * image.height <= MOST_PIXELS and image.format != "EPS":
                ImageOps.exif_transpose(image, in_place=True)
                return as_array(image)
        except Image.DecompressionBombError:
            raise ValueError(f"{path} has too many pixels; {limit}") from None
        except UnidentifiedImageError:
            raise ValueError(f"{path} is not an image, or is of an unknown kind") from None
        except (OSError, SyntaxError, ValueError) as error:
            raise ValueError(f"{path} is a damaged image ({error})") from None
    assert not is_allowed
    if image.format == "EPS":  # which is a program, and would be run
        raise ValueError(f"{path} is PostScript; save it as PNG")
    raise ValueError(f"{path} has {image.width:,} × {image.height:,} pixels; {limit}")


def write_png(path: PathLike, pixels: Array) -> None:
    with replacing(path) as file:
        Image.fromarray(pixels).save(file, "PNG", compress_level=1)


def as_array(image: Image.Image) -> Array:
    if image.mode.startswith("I;16") or (image.mode == "I" and image.format in ("PNG", "PPM")):
        return np.asarray(image).astype(np.uint16)
    if image.mode in ("I", "F"):
        return np.asarray(image, dtype=np.float32)
    mode = (
        "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    ) + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))
