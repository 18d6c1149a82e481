"""What the command says: results on standard output, and all else on standard error."""

import json
import math
import os
import re
import signal
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len
from rich.console import Console

BAD_INPUT, BAD_FILE, NO_MEMORY = 1, 3, 4  # 2 is for bad arguments

# The library speaks of Python's arguments, and counts rows from 0.
_WORDING: list[tuple[str, Any]] = [
    (r"missing_values=\{'(.*)': (\S+)\}", r"--missing '\1=\2'"),
    (r"weight_type='(\w+)'", r"--weight-type \1"),
    (r"\bweight_type\b", "--weight-type"),
    (r"\bmax_components\b", "--max-k"),
    (r"\bn_c(?:omponents|lusters)=", "-k "),
    (r" ?\(n_samples=\d+\)", ""),
    (r"\bn_samples=(\d+) should be >=", r"\1 rows are too few for"),
    (r"sample_weight\[(\d+)\]", lambda found: f"row {int(found[1]) + 1}"),
    (r"\bsample_weight\b", "--weights"),
    (r"\brow (\d+)(?=(?:, column .*)? of X\b)", lambda found: f"row {int(found[1]) + 1}"),
    (r"the argument (\w+)=…, or its Generator", r"--parameter \1=…"),
    (r"; raise max_iter or tol|, or use family='auto'", ""),
    (r"(?<![-'\"/\\])\bX\b(?![-'\"/\\]|\.\w)", "the table"),
]
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: Any) -> str:
    """Text that cannot move a terminal's cursor."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(text))


def reworded(message: str) -> str:
    for pattern, replacement in _WORDING:
        message = re.sub(pattern, replacement, message)
    return message


def notify(*messages: str, kind: str = "note", style: str = "yellow") -> None:
    for message in messages:
        console = _console(stderr=True)
        console.print(f"{kind}:", style=style, end=" ")
        console.print(plain(message))


def show(title: str, rows: Sequence[Sequence[Any]], left: int = 1) -> None:
    """A table whose first row is its head. No cell is cut or wrapped, so it can be piped."""
    console, cells = _console(), [list(map(plain, row)) for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    console.print(plain(title), style="bold", end="\n\n")
    for number, row in enumerate(cells):
        gaps = (" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True))
        padded = (
            c + g if i < left else g + c for i, (c, g) in enumerate(zip(row, gaps, strict=True))
        )
        console.print("  ".join(padded).rstrip(), style=None if number else "dim")
    console.print()


def say(lines: Iterable[str]) -> None:
    for line in lines:
        _console().print(plain(line))


def show_json(value: Any) -> None:
    def simple(x: Any) -> Any:
        x = x.tolist() if hasattr(x, "tolist") else x
        if isinstance(x, dict):
            return {str(key): simple(item) for key, item in x.items()}
        if isinstance(x, list | tuple):
            return list(map(simple, x))
        return None if isinstance(x, float) and not math.isfinite(x) else x

    print(json.dumps(simple(value), indent=2, default=str))


@contextmanager
def working(task: str) -> Iterator[None]:
    """A spinner, if someone is watching."""
    if not sys.stderr.isatty():
        yield
        return
    with _console(stderr=True).status(task):
        yield


@contextmanager
def explained() -> Iterator[None]:
    """A user's mistake is one line and an exit code. Any other is ours, and has a traceback."""
    if hasattr(signal, "SIGTERM"):  # so that drafts and spools are cleared away
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: notify(reworded(str(message)), kind="warning")
    try:
        yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}", BAD_FILE)
    except MemoryError:
        _fail("out of memory; use fewer columns or groups", NO_MEMORY)
    except (ValueError, NotImplementedError) as error:
        _fail(reworded(str(error)), BAD_INPUT)


def _fail(message: str, code: int) -> None:
    notify(message, kind="error", style="bold red")
    sys.exit(code)


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
