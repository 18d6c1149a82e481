"""Image files."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, ImageFile, ImageOps, UnidentifiedImageError

from dualflat.io.atomic import PathLike, replacing
from dualflat.numeric.arrays import Array

MOST_PIXELS = 120_000_000
_LIMIT = f"the limit is {MOST_PIXELS // 10**6} million"
_PHOTOMETRIC, _WHITE_IS_ZERO = 262, 0  # a TIFF tag, and one of its values
_OTHER_ORDER = {"B": "L", "L": "B", "N": "B" if sys.byteorder == "little" else "L"}
_LOW_BYTES = {"LA;16B": "RGBA"} | {
    f"{bands};16{order}": f"{bands};16{other}"
    for bands in ("RGB", "RGBA", "RGBX")
    for order, other in _OTHER_ORDER.items()
}


def read(path: PathLike) -> Array:
    """Upright, as (rows, columns) grey or with 2, 3 or 4 channels, in the file's own depth."""
    with open(path, "rb") as file:
        with _explained(path):
            image = Image.open(file)
        if image.width * image.height > MOST_PIXELS:
            raise ValueError(f"{path} has {image.width:,} × {image.height:,} pixels; {_LIMIT}")
        if image.format == "EPS":  # which is a program, and would be run
            raise ValueError(f"{path} is PostScript; save it as PNG")
        with _explained(path):
            return _deep_colours(file) if _has_deep_colours(image) else as_array(image)


@contextmanager
def _explained(path: PathLike) -> Iterator[None]:
    try:
        yield
    except Image.DecompressionBombError:
        raise ValueError(f"{path} has too many pixels; {_LIMIT}") from None
    except Image.DecompressionBombWarning as warning:  # which the user's filters made an error
        raise ValueError(f"{path} has too many pixels; {_LIMIT} ({warning})") from None
    except UnidentifiedImageError:
        raise ValueError(f"{path} is not an image, or is of an unknown kind") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise ValueError(f"{path} is a damaged image ({error})") from None


def _has_deep_colours(image: ImageFile.ImageFile) -> bool:
    return bool(image.tile) and all(_raw_mode(tile) in _LOW_BYTES for tile in image.tile)


def _raw_mode(tile: Any) -> Any:
    return tile[3][0] if isinstance(tile[3], tuple) else tile[3]


def _deep_colours(file: BinaryIO) -> Array:
    """Pillow keeps only the high byte of 16-bit colour. Told the other byte order, it keeps the
    low one, so two decodings give both."""
    high, image = as_array(Image.open(file)), Image.open(file)
    mode = _LOW_BYTES[_raw_mode(image.tile[0])]
    image.tile = [
        tile._replace(args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode)
        for tile in image.tile
    ]
    low = as_array(image)
    low = low[..., [1, 1, 1, 3]] if mode == "RGBA" else low
    return high.astype(np.uint16) << 8 | low


def write_png(path: PathLike, pixels: Array) -> None:
    with replacing(path) as file:
        Image.fromarray(pixels).save(file, "PNG", compress_level=1)


def as_array(image: Image.Image) -> Array:
    is_deep = image.mode.startswith("I;16") or (
        image.mode == "I" and image.format in ("PNG", "PPM")
    )
    is_negative = getattr(image, "tag_v2", {}).get(_PHOTOMETRIC) == _WHITE_IS_ZERO
    image = ImageOps.exif_transpose(image)
    if is_deep:  # Pillow turns a negative over at 8 bits or fewer, and not at 16
        pixels = np.asarray(image).astype(np.uint16)
        return ~pixels if is_negative else pixels
    if image.mode in ("I", "F"):
        return np.asarray(image, dtype=np.float32)
    mode = (
        "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    ) + "A" * image.has_transparency_data
    return np.asarray(image if image.mode == mode else image.convert(mode))
