import numpy as np
from numpy.testing import assert_array_equal
from PIL import Image
from skimage import data

import dualflat as df


def test_the_levels_follow_the_chosen_divergence(run):
    Image.fromarray(photo := data.astronaut()[::16, ::16]).save("a.png")
    assert run("image a.png -o out -k 6 --divergence jeffreys --linkage mean").code == 0
    model, drawn = df.load("out/model.dualflat"), df.vision.read_image("out/level-2.png")
    assert_array_equal(
        drawn, next(model.levels(photo, 2, divergence="jeffreys", linkage="mean")).image
    )
    assert not np.array_equal(drawn, next(model.levels(photo, 2)).image)
    assert "nearness" in run("image a.png -o other -k 6 --divergence nearness").err
