import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from dualflat import vision

TRUTH = np.digitize(np.hypot(*(np.indices((128, 128)) - 64)), [28, 50])


@pytest.fixture
def echoes(rng):
    return rng.rayleigh(2.0**TRUTH)


def compressed(echoes, decibels):
    return (255 * (1 + 20 * np.log10(echoes / 20) / decibels)).clip(0, 255).round().astype(np.uint8)


@pytest.mark.parametrize("unit", [1, 1e-6])
def test_three_regions(unit, echoes):
    model = vision.SpeckleMixture().fit(unit * echoes)
    assert (model.labels_ == TRUTH).mean() > 0.97
    assert_allclose(model.mixture_.components.params["scale"] / unit, [1, 2, 4], rtol=0.03)


@pytest.mark.parametrize("level", [0, 2])
def test_a_small_region_is_found(level, rng):
    radii = np.hypot(*(np.indices((200, 200)) - 100))
    truth = abs(level - np.digitize(radii, [12, 80]))
    assert (vision.SpeckleMixture().fit(rng.rayleigh(2.0**truth)).labels_ == truth).mean() > 0.97


def test_a_display_is_known_whatever_its_type(echoes):
    image = compressed(echoes, 50)
    fits = [
        vision.SpeckleMixture().fit(x).labels_ for x in (image, image / 255, image * np.uint16(257))
    ]
    assert_array_equal(fits[1:], [fits[0]] * 2)
    with pytest.raises(ValueError, match="0 or more"):
        vision.decompress([[-60.0, -3]])


def test_log_compression_is_undone(echoes):
    assert_allclose(vision.decompress(np.array([[0, 85, 255]], np.uint8), 60), [[0, 0.01, 1]])
    model = vision.SpeckleMixture(dynamic_range=70).fit(compressed(echoes, 70))
    assert_allclose(20 * model.mixture_.components.params["scale"], [1, 2, 4], rtol=0.03)


def test_nakagami_tells_shapes_apart(rng):
    shapes = np.where(TRUTH > 0, 1, 4)
    model = vision.SpeckleMixture(2, "nakagami").fit(
        np.sqrt(rng.gamma(shapes, 2.0 ** (TRUTH > 0) / shapes))
    )
    assert_allclose(model.mixture_.components.params["shape"], [4, 1], rtol=0.1)


def test_zeros_and_masks(echoes, rng):
    mask = np.indices(TRUTH.shape)[1] < 110
    echoes[rng.random(TRUTH.shape) < 0.02], echoes[:10], echoes[~mask] = 0, 0, np.nan
    labels = vision.SpeckleMixture().fit(echoes, mask).labels_
    assert_array_equal(np.unique([labels[:8, :18], labels[:8, 110:]]), [-1])
    assert (labels == TRUTH)[12:, :110].mean() > 0.97
    with pytest.raises(ValueError, match=r"image\[0, 110\] is NaN"):
        vision.SpeckleMixture().fit(echoes)


def test_window_features(echoes):
    echoes[:16, :16] = 0
    features = vision.SpeckleMixture().features(echoes, 16)
    assert features.shape == (8, 8, 6)
    assert np.isnan(features[0, 0]).all()
    weights, scales = np.split(features[3, 3], 2)
    assert weights @ scales**2 == pytest.approx(np.mean(echoes[48:64, 48:64] ** 2) / 2)
    assert (np.diff(features[1:, :, 3:]) >= 0).all()


def test_a_real_cyst_is_the_darkest_tissue(data):
    labels = vision.SpeckleMixture().fit(data / "ultrasound/breast_benign_10.png").labels_
    assert set(labels[55:95, 25:65].ravel()) <= {0, -1}
    assert (labels[120:150, 20:60] == 2).all()


def test_later_images_are_decompressed_as_the_fitted_one_was(echoes):
    model = vision.SpeckleMixture().fit(display := compressed(echoes, 50))
    assert_array_equal(
        model.segment(display + 1e-2 * (display > 0) * (display < 255)), model.labels_
    )
    assert vision.SpeckleMixture().fit(display.astype(float)).dynamic_range_ == 50
