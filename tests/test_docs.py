import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
BLOCKS = {
    page.name: re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


@pytest.mark.parametrize("page", [name for name, blocks in BLOCKS.items() if blocks])
def test_code_blocks_run_without_a_warning(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec("\n".join(BLOCKS[page]), {})


def test_the_catalogue_is_that_of_the_registries():
    script = runpy.run_path(str(ROOT / "scripts/catalogue.py"))
    assert script["page"]() == script["PAGE"].read_text(encoding="utf-8"), "run make catalogue"


def test_the_dask_script_runs(tmp_path, rng):
    (script,) = re.findall(
        r"```py\n(.*?)```", (ROOT / "docs/large-data.md").read_text("utf-8"), re.S
    )
    (tmp_path / "script.py").write_text(script)
    (tmp_path / "rows").mkdir()
    # Sixteen clear groups, as every step of a slow fit would be a round trip to the workers.
    rows = rng.normal(size=(900, 3)) + 20 * (np.arange(900)[:, None] // [1, 4, 16] % 4)
    pd.DataFrame(rows, columns=list("abc")).to_parquet(tmp_path / "rows/0.parquet")
    subprocess.run([sys.executable, "script.py"], cwd=tmp_path, check=True, capture_output=True)
    assert pd.read_parquet(tmp_path / "labelled")["group"].nunique() == 16
