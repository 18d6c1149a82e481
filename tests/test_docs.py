import re
import runpy
from pathlib import Path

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
