import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest


@pytest.mark.parametrize(
    "name", ["geometry", "mixtures", "photograph", "shapes", "tensors", "ultrasound"]
)
def test_an_example_draws(name, tmp_path):
    example = runpy.run_path(str(Path(__file__).parents[1] / "examples" / f"{name}.py"))
    example["main"](tmp_path / "figure.png")
    plt.close("all")
    assert plt.imread(tmp_path / "figure.png").std() > 0.05
