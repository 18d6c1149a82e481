import numpy as np
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose

from dualflat import plot

FIELD = np.array([[np.diag([9.0, 1, 1]), np.zeros((3, 3))], [np.diag([1.0, 9, 1]), np.eye(3)]])


def test_colours_show_the_direction_unless_there_is_none(ax):
    red, green, grey = plot.tensors(FIELD, ax).collections[0].get_facecolor()[:, :3]
    assert_allclose([red / red.max(), green / green.max()], [[1, 0, 0], [0, 1, 0]])
    assert np.ptp(grey) == 0


def test_labels_colour_the_tensors_that_are_drawn(ax):
    drawn = plot.tensors(FIELD, ax, labels=[[1, 3], [0, -1]]).collections[0].get_facecolor()
    assert_allclose(drawn[:2, :3], [to_rgb("tab:orange"), to_rgb("tab:blue")])
    assert np.ptp(drawn[2, :3]) == 0
    with pytest.raises(ValueError, match="labels has shape"):
        plot.tensors(FIELD, ax, labels=[0, 1])
