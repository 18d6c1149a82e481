import struct
import zlib

import numpy as np
import pytest
import tifffile

from dualflat.io import images
from dualflat.vision import read_image


def deep_png(path, pixels):
    """Pillow writes no 16-bit colour. Each row has the filter that subtracts the one above."""

    def chunk(content):
        return (
            struct.pack(">I", len(content) - 4) + content + struct.pack(">I", zlib.crc32(content))
        )

    (height, width, channels), rows = pixels.shape, pixels.astype(">u2").view(np.uint8)
    rows = np.diff(rows.reshape(height, -1), axis=0, prepend=np.uint8(0))
    head = struct.pack(">IIBBBBB", width, height, 16, {2: 4, 3: 2, 4: 6}[channels], 0, 0, 0)
    body = zlib.compress(b"".join(b"\2" + row.tobytes() for row in rows))
    parts = b"IHDR" + head, b"IDAT" + body, b"IEND"
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, parts)))


@pytest.mark.parametrize("channels", [2, 3, 4])
def test_sixteen_bits_of_colour_in_a_png(channels, tmp_path, rng):
    pixels = rng.integers(4096, size=(5, 7, channels), dtype=np.uint16)
    deep_png(tmp_path / "a.png", pixels)
    expected = pixels[..., [0, 0, 0, 1]] if channels == 2 else pixels
    np.testing.assert_array_equal(images.read(tmp_path / "a.png"), expected)
    np.testing.assert_array_equal(read_image(tmp_path / "a.png"), read_image(pixels))


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "zlib"}], ids=str)
def test_sixteen_bits_of_colour_in_a_tiff(options, tmp_path, rng):
    pixels = rng.integers(4096, size=(5, 7, 3), dtype=np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, **options)
    np.testing.assert_array_equal(images.read(tmp_path / "a.tif"), pixels)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_tiff_in_which_white_is_zero(dtype, tmp_path, rng):
    top = np.iinfo(dtype).max
    pixels = rng.integers(top, size=(5, 7), dtype=dtype)
    tifffile.imwrite(tmp_path / "a.tif", top - pixels, photometric="miniswhite")
    np.testing.assert_array_equal(images.read(tmp_path / "a.tif"), pixels)
