import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from dualflat import plot, vision
from dualflat.cluster.spatial import potts
from dualflat.numeric import linalg


def field_of(rng, *grid, d=3):
    roots = np.eye(d) + 0.15 * rng.normal(size=(*grid, d, d))
    return roots @ roots.mT


def t_centre(tensors, weights):
    entropies = np.linalg.slogdet(2 * np.pi * np.e * tensors)[1] / 2
    shares = weights / np.sqrt(1 + tensors.shape[-1] / 2 + (1 - entropies) ** 2)
    return np.linalg.inv(np.tensordot(shares / shares.sum(), np.linalg.inv(tensors), 1))


def test_interpolation_is_the_t_centre():
    # The identity is this field's typical tensor, so the check value holds in its own units.
    row = np.array([np.eye(2), [[4, 1], [1, 2]], np.eye(2), np.eye(2)])
    expected = [[1.444165, 0.106991], [0.106991, 1.230182]]
    assert_allclose(vision.interpolate_tensors(row, [0.5]), expected, atol=1e-6)
    corners = np.array([[np.eye(2), row[1]], [np.eye(2), np.eye(2)]])
    weights = np.outer([0.8, 0.2], [0.3, 0.7]).ravel()
    assert_allclose(
        vision.interpolate_tensors(corners, [0.2, 0.7]), t_centre(corners.reshape(4, 2, 2), weights)
    )


@pytest.mark.parametrize("grid", [(5, 4), (4, 3, 5)])
def test_resampling_keeps_the_voxels_and_agrees_with_interpolation(grid, rng):
    field = field_of(rng, *grid)
    fine = vision.resample_tensors(field, [2 * n - 1 for n in grid])
    assert_allclose(fine[(slice(None, None, 2),) * len(grid)], field)
    assert_allclose(
        fine, vision.interpolate_tensors(field, np.moveaxis(np.indices(fine.shape[:-2]), 0, -1) / 2)
    )
    assert vision.resample_tensors(field, zoom=2).shape[:-2] == tuple(2 * n for n in grid)


@given(st.floats(1e-12, 1e6))
def test_units_do_not_matter(unit):
    field = field_of(np.random.default_rng(0), 6, 5)
    assert_allclose(
        vision.smooth_tensors(unit * field) / unit, vision.smooth_tensors(field), atol=1e-12
    )


@pytest.mark.parametrize(
    "A", [np.diag([2, 1, 0.5]), np.array([[30, 5, 0], [1, 1, -2], [0, 0.1, 0.3]])]
)
def test_a_linear_map_of_the_field_maps_the_results(A, rng):
    field, points = field_of(rng, 6, 5), rng.uniform(0, 4, (50, 2))
    field[:3] *= np.outer([1, 1, 0.4], [1, 1, 0.4])
    field[1, 1], field[2, 3], field[4, 2] = np.diag([1, 1, 1e-9]), np.diag([-1, 2, 2]), 0
    field[3, 3], field[0, 4] = 1e3 * field[3, 3], np.diag([1, -3, -3])
    for method in (lambda q: vision.interpolate_tensors(q, points)), vision.smooth_tensors:
        mapped = method(A @ field @ A.T)
        assert_allclose(np.linalg.inv(A) @ mapped @ np.linalg.inv(A).T, method(field), atol=1e-7)
    labels = [vision.segment_tensors(q)[0] for q in (field, A @ field @ A.T)]
    assert np.array_equal(*labels)


def test_a_field_of_thin_tensors_gets_their_t_centre(rng):
    row = field_of(rng, 5) * np.outer([10, 1, 0.1], [10, 1, 0.1])
    row /= np.median(np.linalg.det(row)) ** (1 / 3)
    assert_allclose(vision.interpolate_tensors(row, [0.25]), t_centre(row[:2], np.array([3, 1])))


def test_a_field_of_flat_tensors_is_only_thickened(rng):
    turn = np.linalg.qr(rng.normal(size=(3, 3)))[0]
    field = turn @ (field_of(rng, 6, 5) * np.outer([1, 1, 0], [1, 1, 0])) @ turn.T
    assert_allclose(vision.smooth_tensors(field, 0), field, atol=2e-3)


@pytest.mark.parametrize(
    "bad", [np.diag([1, 1, 1e-9]), np.diag([1, 1, -0.2]), np.zeros((3, 3)), np.full((3, 3), np.nan)]
)
def test_a_bad_voxel_spoils_none_of_its_neighbours(bad):
    field = np.tile(1e-3 * np.eye(3), (5, 5, 1, 1))
    field[2, 2] = 1e-3 * bad
    assert_allclose(
        vision.smooth_tensors(field) * 1e3, np.broadcast_to(np.eye(3), field.shape), atol=0.03
    )
    assert (np.linalg.eigvalsh(vision.resample_tensors(field, (9, 9))) > 0).all()


def test_a_faint_background_and_a_mask_leave_the_tissue_alone(rng):
    tissue, field = 1e-3 * field_of(rng, 5, 5), np.tile(1e-9 * np.eye(3), (12, 12, 1, 1))
    field[:5, :5], mask = tissue, np.pad(np.ones((5, 5)), (0, 7))
    expected = vision.smooth_tensors(tissue)
    assert_allclose(vision.smooth_tensors(field)[:5, :5], expected, atol=1e-5)
    field[5:] = np.eye(3)
    assert_allclose(vision.smooth_tensors(field, mask=mask)[:5, :5], expected, atol=1e-9)


def test_a_coarser_grid_averages_what_it_covers():
    row = np.array([np.eye(2), np.eye(2), [[4, 1], [1, 2]], np.eye(2), np.eye(2)])
    assert_allclose(vision.resample_tensors(row, [3])[1], t_centre(row[1:4], np.array([1, 2, 1])))


def test_segmentation(rng):
    truth = np.hypot(*(np.indices((24, 24)) - 12)) < 7
    centres = 1e-3 * np.array([np.diag([1.5, 0.6, 0.6]), np.diag([0.6, 1.5, 0.6])])
    noise = np.eye(3) + 0.2 * rng.normal(size=(24, 24, 3, 3))
    field = noise @ centres[1 * truth] @ noise.mT
    field[0, 0], field[5, 5] = 0, np.diag([1e-3, 1e-3, 1e-12])
    (labels, found), rough = (
        vision.segment_tensors(field),
        vision.segment_tensors(field, smoothness=0)[0],
    )
    assert labels[0, 0] == -1
    assert (rough == truth).mean() < 0.98 < (labels == truth).mean()
    assert [centre.diagonal().argmax() for centre in found] == [0, 1]


def test_potts_comes_near_the_least_energy(rng):
    costs = rng.random((2, 3, 4))

    def energy(labels):
        edges = sum(np.count_nonzero(np.diff(labels, axis=axis)) for axis in (0, 1))
        return np.take_along_axis(costs, labels[None], 0).sum() + 0.15 * edges

    least = min(
        energy(np.reshape(labels, (3, 4))) for labels in itertools.product([0, 1], repeat=12)
    )
    assert energy(potts(costs, 0.15)) <= 1.02 * least


@pytest.mark.parametrize("d", [2, 3])
def test_many_small_matrices_match_lapack(d, rng):
    stack = field_of(rng, 500, d=d) * 10.0 ** rng.integers(-90, 90, (500, 1, 1))
    assert_allclose(linalg.inverse(stack), np.linalg.inv(stack), rtol=1e-8)
    assert_allclose(linalg.log_det(stack), np.linalg.slogdet(stack)[1])
    stack[7, -1, -1] = 0
    assert np.flatnonzero(~linalg.has_cholesky(stack)).tolist() == [7]


@pytest.mark.parametrize("name", ["coronal", "small64"])
def test_real_fields_stay_positive_definite_and_keep_their_size(name, data):
    with np.load(data / f"dti/{name}.npz") as file:
        field = file["tensors"]
    for result in vision.smooth_tensors(field), vision.resample_tensors(field, zoom=2):
        values = np.linalg.eigvalsh(result)
        assert values.min() > 0
        assert np.median(values[..., 0]) == pytest.approx(
            np.median(np.linalg.eigvalsh(field)[..., 0]), 0.25
        )


def test_ellipses_point_along_the_tensors(ax):
    drawn = plot.tensors(np.array([[[[1, 0], [0, 4.0]], np.zeros((2, 2))]]), ax).collections[0]
    assert_allclose(
        [drawn.get_widths(), drawn.get_heights(), drawn.get_angles() % 180], [[1], [0.5], [90]]
    )
