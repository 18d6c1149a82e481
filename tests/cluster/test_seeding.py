import numpy as np
import pytest

from dualflat.cluster.lloyd import lloyd, seed_rows
from dualflat.engine.rows import Rows


def test_second_seed_is_drawn_in_proportion_to_weighted_loss(rng):
    points = Rows(np.array([[0.0], [1], [3], [9]]), np.array([1e9, 3, 1, 0]))
    seconds = [seed_rows(points, 2, rng, greedy=False)[1] for _ in range(2000)]
    assert np.bincount(seconds, minlength=4) / 2000 == pytest.approx([0, 0.25, 0.75, 0], abs=0.03)


def test_lloyd_moves_centres_to_their_means():
    points = Rows(np.array([[0.0], [2], [10], [14]]))
    assert lloyd(points, np.array([[0.0], [2]]), 10, 0).ravel().tolist() == [1, 12]
