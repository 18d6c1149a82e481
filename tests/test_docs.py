import re
import runpy
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

ROOT = Path(__file__).parents[1]
outputs = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/outputs.py")))


@pytest.mark.parametrize(
    "page",
    [page for page in outputs.PAGES if outputs.blocks(page.read_text("utf-8"))],
    ids=lambda page: page.name,
)
def test_a_page_runs_without_a_warning_and_prints_what_it_shows(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = page.read_text("utf-8")
    for block, printed in outputs.run(text):
        if not outputs.agree(block["shown"] or "", printed):
            assert printed == block["shown"], "run make outputs"
    assert all(Path(name).exists() for name in outputs.pictures(text))


@pytest.mark.parametrize(
    ("shown", "printed", "is_same"),
    [
        ("[0.25 0.75]", "[0.26  0.74]", True),
        ("[0.5   0.125]", "[0.499 0.125]", True),
        ("[-0.  1.]", "[0. 1.]", True),
        ("1.2e-17", "0.0", True),
        ("0.25", "0.27", False),
        ("0.5", "0.52", False),
        ("[1. 2.]", "[1. 3.]", False),
        ("3 groups", "4 groups", False),
        ("3 groups", "3 components", False),
        ("0.25", "-0.25", False),
        ("", "1", False),
    ],
)
def test_outputs_may_differ_by_rounding_alone(shown, printed, is_same):
    assert outputs.agree(shown, printed) == is_same


def test_refreshing_a_page_adds_replaces_and_removes_outputs(tmp_path):
    codes = [
        "```python\nx = 6\nprint(x)\n```\n",
        "```python\nprint(7 * x)\n```\n",
        "```python\n```\n",
    ]

    def page(*shown):
        after = [text and f"\n```text\n{text}\n```\n" for text in shown]
        return "\nWords.\n\n".join(map(str.__add__, codes, after))

    (path := tmp_path / "page.md").write_text(page("", "41", "stale"))
    outputs.refresh(path)
    assert path.read_text() == page("6", "42", "")


def test_the_catalogue_is_that_of_the_registries():
    script = runpy.run_path(str(ROOT / "scripts/catalogue.py"))
    assert script["page"]() == script["PAGE"].read_text(encoding="utf-8"), "run make catalogue"


@pytest.mark.long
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
