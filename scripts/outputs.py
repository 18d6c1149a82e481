"""Write the output that the manual shows: python scripts/outputs.py [PAGE ...]

A page's `python` blocks run in order, in one namespace and an empty folder. What a block prints
is shown in a `text` block straight after it. An `sh` block runs too if a `text` block follows it,
and then holds only `dualflat` commands. A picture that the code saves, and that the page shows
under the same name, is copied beside the page. tests/test_docs.py checks the pages against the
same run.
"""

import contextlib
import io
import math
import re
import shlex
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path

import matplotlib
import numpy as np

from dualflat.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]

_BLOCK = re.compile(
    r"^(?P<source>```(?P<language>python|sh)\n(?P<code>.*?)^```\n)"
    r"(?:\n```text\n(?P<shown>.*?)^```\n)?",
    re.DOTALL | re.MULTILINE,
)
_NUMBER = re.compile(r"(-?\d+(?:\.\d*)?(?:e[-+]?\d+)?)")
_SETTLED = 1e-5  # a fit stops about this near to its optimum, so further digits may differ
_PICTURE = re.compile(r"!\[[^\]]*\]\(([^)/]+)\)")


def blocks(text: str) -> list[re.Match[str]]:
    """The blocks of a page that are run."""
    found = _BLOCK.finditer(text)
    return [block for block in found if block["language"] == "python" or block["shown"] is not None]


def pictures(text: str) -> list[str]:
    """The names of the pictures that lie beside a page, and which its code must therefore save."""
    return _PICTURE.findall(text)


def run(text: str) -> Iterator[tuple[re.Match[str], str]]:
    """Run a page in the current folder, and give each block with what it printed."""
    namespace: dict[str, object] = {}
    matplotlib.use("agg")
    with np.printoptions(), matplotlib.rc_context():
        for block in blocks(text):
            printed = io.BytesIO()  # the command writes tables as bytes
            stdout = io.TextIOWrapper(printed, "utf-8", write_through=True)
            with contextlib.redirect_stdout(stdout):
                if block["language"] == "python":
                    exec(block["code"], namespace)
                else:
                    _run_commands(block["code"])
            lines = printed.getvalue().decode().strip("\n").splitlines()
            yield block, "".join(line.rstrip() + "\n" for line in lines)
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")


def _run_commands(code: str) -> None:
    for line in code.replace("\\\n", " ").splitlines():
        program, *arguments = shlex.split(line, comments=True)
        if program != "dualflat":
            raise ValueError(f"only dualflat commands can have their output shown, not {line!r}")
        with warnings.catch_warnings(action="ignore"):  # the command's notes, on standard error
            app(arguments, prog_name=program, standalone_mode=False)


def agree(shown: str, printed: str) -> bool:
    """Whether two outputs are the same, but for spacing and another CPU's rounding."""
    ours, theirs = _NUMBER.split(shown), _NUMBER.split(printed)
    if len(ours) != len(theirs):
        return False
    words = zip(ours[::2], theirs[::2], strict=True)
    numbers = zip(ours[1::2], theirs[1::2], strict=True)
    return all("".join(a.split()) == "".join(b.split()) for a, b in words) and all(
        _are_close(Decimal(a), Decimal(b)) for a, b in numbers
    )


def _are_close(a: Decimal, b: Decimal) -> bool:
    """Whole numbers are usually counts, and must be equal."""
    last_place = min(a.as_tuple().exponent, b.as_tuple().exponent)
    if last_place >= 0:
        return a == b
    is_rounding = abs(a - b) <= Decimal(1).scaleb(last_place)
    return is_rounding or math.isclose(a, b, rel_tol=_SETTLED, abs_tol=1e-12)


def refresh(page: Path) -> None:
    """Rewrite the outputs of a page that no longer agree, and its pictures."""
    text = page.read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for block, printed in reversed(list(run(text))):
            if not agree(block["shown"] or "", printed):
                output = f"\n```text\n{printed}```\n" if printed else ""
                text = text[: block.start()] + block["source"] + output + text[block.end() :]
        for name in pictures(text):
            shutil.copy(name, page.parent)
    page.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or PAGES:
        with warnings.catch_warnings(action="error"):
            refresh(page)
