import re
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from skimage import data

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize("page", ["command.md", "vision.md"])
def test_the_shell_blocks_run(page, run, people, rng):
    people.rename(columns={"era": "region"}).to_csv("people.csv", index=False)
    new = pd.read_csv("people.csv").head(20)
    new.to_csv("new.csv", index=False)
    new.to_excel("new.xlsx", index=False)
    pd.DataFrame(rng.gamma(2, size=(99, 5))).add_prefix("band").to_csv("spectra.csv", index=False)
    Image.fromarray(data.chelsea()[::8, ::8]).save("photo.jpg")
    lines = re.findall(r"^dualflat ([^#\n]*)", (DOCS / page).read_text(encoding="utf-8"), re.M)
    assert lines
    for line in lines:
        result = run(line)
        assert result.code == 0, (line, result.err)
