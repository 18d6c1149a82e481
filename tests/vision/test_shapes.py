from copy import copy
from pathlib import Path

import numpy as np
import pytest
import skimage
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from skimage.draw import polygon2mask

from dualflat import Mixture, divergence, load, save, vision
from dualflat.catalogue.lookup import names
from dualflat.mixtures.compare import total, turning
from dualflat.vision.shapes import RINGS


def blob(seed, n=150):
    angles, rng = np.linspace(0, 2 * np.pi, n, endpoint=False), np.random.default_rng(seed)
    waves = np.cos(np.outer(angles, np.arange(1, 7)) + 6 * rng.random(6))
    return np.exp(waves @ (0.25 * rng.random(6)))[:, None] * np.column_stack(
        [np.cos(angles), np.sin(angles)]
    )


@pytest.fixture(scope="module")
def index():
    return vision.ShapeIndex().fit([blob(seed) for seed in range(30)])


@given(
    st.integers(0, 29), st.floats(0, 2 * turning.ANGLES - 1), st.floats(1e-3, 1e3), st.booleans()
)
def test_position_size_turn_start_and_direction_do_not_matter(index, seed, turn, size, backwards):
    moved = (
        np.roll(blob(seed), int(turn), axis=0)[:: 1 - 2 * backwards] @ turning.matrix(turn).T * size
        + 1e3
    )
    found = index.search([moved], k=2)
    assert found.indices[0, 0] == seed
    assert found.divergences[0, 0] < 0.01 < found.divergences[0, 1]


def test_affine_maps_are_an_option():
    shapes, query = [blob(seed) for seed in range(10)], blob(3) @ [[3, 1], [0, 0.5]]
    plain, affine = (
        vision.ShapeIndex(affine=a).fit(shapes).search([query], 1) for a in (False, True)
    )
    assert affine.indices[0, 0] == 3
    assert affine.divergences[0, 0] < 0.005 < plain.divergences[0, 0]


def test_a_silhouette_of_either_colour_matches_its_contour(index):
    mask = polygon2mask((300, 300), 150 + 55 * blob(7))
    mask[150, 150], mask[2, 2] = False, True  # a hole and a speck
    found = index.search([mask, 255 * (1 - mask.astype(np.uint8))], k=1)
    assert found.indices.ravel().tolist() == [7, 7]
    assert found.divergences.max() < 0.005


def test_harmonics_give_the_closed_form_at_the_best_turn():
    a, b = vision.shape_mixture(blob(0)), vision.shape_mixture(blob(1))
    first, second = RINGS.harmonics(a)[None], RINGS.harmonics(b)[None]
    cross, turn = (x.item() for x in turning.matched(first, second))
    exact = [divergence(a.affine(turning.matrix(t)), b, "l2") for t in [turn, *range(0, 256, 5)]]
    assert (turning.squares(first) + turning.squares(second) - 2 * cross).item() == pytest.approx(
        exact[0], 1e-2
    )
    assert exact[0] == min(exact)
    moved = turning.turned_sums(first, np.array([[turn]]), np.ones((1, 1)))
    assert_allclose(moved[0], RINGS.harmonics(a.affine(turning.matrix(turn))), atol=1e-4)


@pytest.mark.parametrize("name", names("shapes"))
def test_the_divergence_is_that_of_the_mixtures_at_the_best_turn(name):
    stored, query = vision.shape_mixture(blob(0)), vision.shape_mixture(blob(1))
    turn = turning.matched(RINGS.harmonics(query)[None], RINGS.harmonics(stored)[None])[1].item()
    found = vision.ShapeIndex(divergence=name).fit([blob(0)]).search([blob(1)])
    exact = divergence(stored, query.affine(turning.matrix(turn)), name)
    assert found.divergences.item() == pytest.approx(exact, 1e-2)


def test_the_t_centre():
    assert total.centre_shares(np.ones(2), np.array([0.1249673, 0.1559137]))[0] == pytest.approx(
        0.5099114
    )
    centre = vision.shape_centre([blob(0), 3 * blob(0) @ turning.matrix(170).T])
    assert isinstance(centre, Mixture)
    assert turning.squares(RINGS.harmonics(centre)) == pytest.approx(
        turning.squares(RINGS.harmonics(vision.shape_mixture(blob(0)))), 1e-3
    )


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        (np.ones((9, 2)), "no region"),
        (np.outer(np.arange(9), [1, 2]), "no region"),
        (np.ones((9, 9)), "one colour"),
        (np.random.default_rng(1).permutation(blob(0, 400)), "in order"),
        ([1, 2], "in a list"),
        (blob(0).T, "shape .points, 2."),
    ],
)
def test_what_is_no_shape(shape, message, index):
    with pytest.raises(ValueError, match=f"shape 0: .*{message}"):
        index.search([shape])


def test_the_tree_finds_most_of_the_nearest_and_can_be_saved(tmp_path):
    shapes = [blob(seed % 40) + 0.3 * blob(seed + 40) for seed in range(400)]
    fitted = vision.ShapeIndex(random_state=0).fit(shapes)
    save(fitted, tmp_path / "index")
    index = load(tmp_path / "index")
    assert_array_equal(index.search(shapes[:3]).indices, fitted.search(shapes[:3]).indices)
    assert index.ranking == "diffusion"
    index.set_params(ranking="divergence")
    found, exact = index.search(shapes[:40], 5), index.search(shapes[:40], 5, share=1)
    assert found.comparisons.max() <= 200
    assert (found.indices == exact.indices).mean() > 0.95
    assert (index.neighbors_[:40, :5] == exact.indices).mean() > 0.95


def test_a_file_without_a_graph_ranks_by_divergence():
    index = load(Path(__file__).parents[1] / "api/version_3/shapes.dualflat")
    assert index.ranking == "divergence"
    with pytest.raises(ValueError, match="fit this index again"):
        index.set_params(ranking="diffusion").search()


def test_diffusion_reorders_the_shapes_and_keeps_their_divergences(index):
    found = index.search([blob(50)], 99)
    plain = copy(index).set_params(ranking="divergence").search([blob(50)], 99)
    assert found.indices[0, 0] == plain.indices[0, 0]
    assert (found.indices != plain.indices).any()
    assert_allclose(
        found.divergences[0, found.indices.argsort()],
        plain.divergences[0, plain.indices.argsort()],
        atol=1e-5,
    )


@pytest.mark.long
def test_mpeg_7(data):
    with np.load(data / "shapes/mpeg7.npz") as file:
        contours, labels = file["contours"], file["labels"]
    index = vision.ShapeIndex(random_state=0).fit(contours)
    diffused = index._diffusion.ranked(index.neighbors_, index.neighbor_divergences_, 40)
    assert 2 * (labels[diffused] == labels[:, None]).mean() >= 0.91
    index.set_params(ranking="divergence")
    queries = contours[::7]  # two or three of each class
    everything, found = index.search(queries, 40, share=1).indices, index.search(queries, 10)
    assert 2 * (labels[everything] == labels[::7, None]).mean() >= 0.8
    assert (
        np.mean([np.isin(a, b[:10]) for a, b in zip(found.indices, everything, strict=True)])
        >= 0.95
    )
    assert found.comparisons.max() <= 350


def test_a_dark_mark_does_not_replace_a_pale_silhouette():
    pale = np.where(skimage.data.horse(), 255, 200).astype(np.uint8)
    pale[3:8, 3:8] = 0
    found = vision.ShapeIndex().fit([~skimage.data.horse()]).search([pale], 1)
    assert found.divergences[0, 0] < 1e-3


@pytest.mark.parametrize("change", [{"affine": True}, {"divergence": "total_square_loss"}])
def test_a_late_change_of_what_the_fit_depends_on_is_refused(index, change, tmp_path):
    changed = copy(index).set_params(**change)
    for use in changed.search, lambda: save(changed, tmp_path / "index"):
        with pytest.raises(ValueError, match=f"fit it again to use {min(change)}="):
            use()
