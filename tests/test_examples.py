import runpy
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.long
@pytest.mark.parametrize(
    "name", sorted(path.stem for path in (ROOT / "docs/pictures").glob("*.webp"))
)
def test_an_example_draws(name, tmp_path):
    example = runpy.run_path(str(ROOT / "examples" / f"{name}.py"))
    example["main"](tmp_path / "figure.png")
    plt.close("all")
    assert plt.imread(tmp_path / "figure.png").std() > 0.05
