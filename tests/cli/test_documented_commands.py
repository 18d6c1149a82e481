import re
from pathlib import Path

import pandas as pd
import pytest
from PIL import Image
from skimage import data

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.long_if("vision")
@pytest.mark.parametrize("page", ["command.md", "vision.md"])
def test_the_shell_blocks_run(page, run, people, rng):
    people.rename(columns={"era": "region"}).to_csv("people.csv", index=False)
    pd.read_csv("people.csv").head(20).to_excel("new.xlsx", index=False)
    pd.DataFrame(rng.gamma(2, size=(99, 5))).add_prefix("band").to_csv("spectra.csv", index=False)
    Image.fromarray(data.chelsea()[::8, ::8]).save("photo.jpg")
    # A block whose output is shown is run by test_docs.py.
    blocks = re.findall(r"```sh\n([^`]*)```\n(?!\n```text)", (DOCS / page).read_text("utf-8"))
    lines = re.findall(r"^dualflat ([^#\n]*)", "".join(blocks), re.M)
    assert lines
    for line in lines:
        result = run(line)
        assert result.code == 0, (line, result.err)
