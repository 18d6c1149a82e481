import numpy as np
import pytest

from dualflat.cluster.euclidean import as_points
from dualflat.cluster.seeding import seed_rows
from dualflat.engine.sampling import positions_at


def test_second_seed_is_drawn_in_proportion_to_weighted_loss(rng):
    points = as_points(np.array([[0.0], [1], [3], [9]]), np.array([1e9, 3, 1, 0]))
    seconds = [seed_rows(points, 2, rng, trials=1)[1] for _ in range(2000)]
    assert np.bincount(seconds, minlength=4) / 2000 == pytest.approx([0, 0.25, 0.75, 0], abs=0.03)


@pytest.mark.parametrize("n", [3000, 60_000])
def test_every_distant_group_gets_a_seed_whatever_its_size_or_scale(rng, n):
    places = np.array([0, 1e3, 2e3, 1e6, 1e6 + 1e3, 1e10])
    groups = np.append(rng.integers(3, size=n), [3, 4, 5])
    x = (places[groups] + 0.01 * rng.normal(size=len(groups)))[:, None]
    for _ in range(3):
        assert sorted(groups[seed_rows(as_points(x), 6, rng, trials=3)]) == [0, 1, 2, 3, 4, 5]


def test_seeds_of_one_round_never_share_a_group(rng):
    groups = np.arange(200).repeat(10)
    x = rng.normal(size=(200, 3))[groups] + 1e-7 * rng.normal(size=(2000, 3))
    assert len(set(groups[seed_rows(as_points(x), 200, rng, trials=1)])) == 200


def test_draws_among_many_rows_are_those_of_one_running_total(rng):
    weights = rng.integers(3, size=700_000) * (np.arange(700_000) % 400_000 < 100_000) * 1.0
    shares = np.append(rng.random(500), 0)
    expected = weights.cumsum().searchsorted(shares * weights.sum(), side="right")
    assert positions_at(weights, shares).tolist() == expected.tolist()
