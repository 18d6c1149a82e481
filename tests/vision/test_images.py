import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import stats
from skimage import data, metrics

from dualflat import vision

FLAG = np.repeat(np.array([[[200, 30, 30], [20, 20, 220]]], np.uint8), 15, axis=1).repeat(
    20, axis=0
)
NOISY = (FLAG + np.random.default_rng(0).integers(0, 20, FLAG.shape)).astype(np.uint8)


def test_two_colours_are_two_components():
    model = vision.ImageMixture(2, random_state=0).fit(FLAG)
    means = sorted(model.mixture_.components.mean().tolist())
    assert_allclose(means, [[7, 9.5, 200, 30, 30], [22, 9.5, 20, 20, 220]])
    assert_array_equal(model.repaint(FLAG), FLAG)
    assert_array_equal(model.reconstruct()[:, [0, 29]], FLAG[:, [0, 29]])
    assert np.median(np.abs(model.sample(random_state=0).astype(int) - FLAG)) == 0


def test_segments_are_the_anisotropic_voronoi_cells():
    model, (y, x) = vision.ImageMixture(4, random_state=0).fit(NOISY), np.indices(NOISY.shape[:2])
    points, m = np.dstack([x, y, NOISY]), model.mixture_
    scores = [
        w * stats.multivariate_normal(*p.values).pdf(points)
        for w, p in zip(m.weights, m.components, strict=True)
    ]
    assert_array_equal(model.segment(NOISY), np.argmax(scores, axis=0))


def test_levels_gain_detail():
    photo = data.astronaut()[::8, ::8]
    levels = list(vision.ImageMixture(12, random_state=0).fit(photo).levels(photo))
    assert [len(level.mixture) for level in levels] == [1, 2, 4, 8, 12]
    assert levels[0].kl > levels[2].kl > 1e-12 > levels[-1].kl
    assert levels[0].psnr < levels[2].psnr < levels[-1].psnr
    assert levels[2].psnr == pytest.approx(metrics.peak_signal_noise_ratio(photo, levels[2].image))


@pytest.mark.parametrize(("options", "power"), [({}, 0), ({"side": "left", "linkage": "mean"}, -1)])
def test_the_coarsest_level_is_the_centroid_under_the_divergence(options, power):
    model = vision.ImageMixture(2, random_state=0).fit(NOISY)
    (level,) = model.levels(NOISY, [1], **options)
    # KL's right centroid averages the means, and its left one weighs them by their precisions.
    m = model.mixture_
    weights = m.weights[:, None, None] * np.linalg.matrix_power(m.components.cov(), power)
    mean = np.linalg.solve(
        weights.sum(axis=0), np.einsum("kab,kb->a", weights, m.components.mean())
    )
    assert_allclose(level.mixture.mean(), mean)
    assert_allclose(level.image[0, 0], mean[2:], atol=0.5)
    with pytest.raises(ValueError, match=r"divergence.*jeffreys") as refusal:
        model.levels(NOISY, divergence="nearness")
    assert "fisher_rao" not in str(refusal.value)
    with pytest.raises(ValueError, match="fit it again to use patch=2"):
        model.set_params(patch=2).segment(NOISY)


def test_patches_keep_a_texture_and_any_size():
    stripes = np.tile(np.array([0, 255], np.uint8), (21, 16))[:, :31]
    model = vision.ImageMixture(2, patch=2, random_state=0).fit(stripes)
    assert model.mixture_.n_columns == 6
    assert_array_equal(model.repaint(stripes), stripes)


def test_transparent_pixels_are_not_fitted_and_stay_so():
    image = np.dstack([FLAG, 255 * (FLAG[..., 0] > 100).astype(np.uint8)])
    painted = vision.ImageMixture(1, random_state=0).fit(image).repaint(image)
    assert_array_equal(painted[..., 3], image[..., 3])
    assert_array_equal(painted[0, 0], [200, 30, 30, 255])


def test_every_kind_of_file_comes_out_right(tmp_path):
    grey, exif = NOISY[..., 0], Image.Exif()
    exif[0x0112] = 6  # to be turned a quarter clockwise
    files = {
        "palette.png": (Image.fromarray(FLAG).quantize(), {}, FLAG),
        "grey.png": (Image.fromarray(grey), {}, grey),
        "grey as colour.png": (Image.fromarray(grey).convert("RGB"), {}, grey),
        "opaque.png": (Image.fromarray(NOISY).convert("RGBA"), {}, NOISY),
        "deep.png": (Image.fromarray(grey.astype(np.uint16) * 257), {}, grey),
        "float.tiff": (Image.fromarray((grey / 255).astype("f4")), {}, grey),
        "cmyk.tiff": (Image.fromarray(NOISY).convert("CMYK"), {}, NOISY),
        "turned.png": (Image.fromarray(np.rot90(NOISY)), {"exif": exif}, NOISY),
    }
    for name, (image, options, expected) in files.items():
        image.save(tmp_path / name, **options)
        with Image.open(tmp_path / name) as opened:
            for source in opened, tmp_path / name:
                assert_array_equal(vision.read_image(source), expected, err_msg=name)


def test_arrays_of_any_usual_range():
    for image in (
        NOISY / 255,
        NOISY * 1.0,
        NOISY.astype(int),
        (NOISY / 255 * 4095).round().astype("u2"),
    ):
        assert_array_equal(vision.read_image(image), NOISY)
    assert vision.read_image(np.array([[-0.05, 0.2, 1.1]])).tolist() == [[0, 51, 255]]


@pytest.mark.parametrize("side", [12_000, 1_000_000])
def test_what_is_no_image_or_is_huge_is_refused(side, tmp_path):
    Image.fromarray(NOISY).save(path := tmp_path / "a.png")
    whole = path.read_bytes()
    head = b"IHDR" + struct.pack(">II", side, side) + whole[24:29]
    huge = whole[:12] + head + struct.pack(">I", zlib.crc32(head)) + whole[33:]
    for content, message in (
        (huge, "limit is 120 million"),
        (whole[:200], "damaged"),
        (b"a,b", "not an image"),
    ):
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            vision.read_image(path)


def test_a_folder_is_ranked_by_likeness(tmp_path):
    for name in "astronaut", "coffee", "chelsea", "camera":
        Image.fromarray(getattr(data, name)()[::2, ::2]).save(tmp_path / f"{name}.jpg")
    (tmp_path / "notes.txt").write_text("not a picture")
    with pytest.warns(match="notes.txt"):
        ranked = vision.rank_images(data.coffee()[30::3, 20:-40:3], tmp_path)
    assert (len(ranked), ranked[0][0].stem) == (4, "coffee")
