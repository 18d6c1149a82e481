"""What the command says: results on standard output, and all else on standard error."""

import json
import logging
import math
import os
import re
import shlex
import signal
import sys
import threading
import time
import warnings
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len
from rich.console import Console

from dualflat.numeric.messages import DataWarning, InPython, Keyword, Place, Setting, message_of

BAD_INPUT, BAD_FILE, NO_MEMORY = 1, 3, 4  # 2 is for bad arguments
_PULSE = 10.0  # seconds between the lines of a long job

_FLAGS = {
    "n_components": "-k",
    "n_clusters": "-k",
    "max_components": "--max-k",
    "missing_values": "--missing",
    "column_families": "--family",
    "y": "--response",
    "quotes": "--no-quotes",
}
_ARGUMENTS: dict[str | None, str] = {
    "X": "the table",
    "sample_weight": "--weights",
    "y": "--response",
    "offset": "--offset",
    "trials": "--trials",
    "covariates": "--covariates",
}
_VALUES = {".": "point", ",": "comma"}
_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: Any) -> str:
    """Text that cannot move a terminal's cursor."""
    return _CONTROLS.sub(lambda found: repr(found[0])[1:-1], str(text))


def worded(message: str) -> str:
    """A library's message in the command's terms. Text that has no parts stays as it is."""
    return "".join(map(_term, getattr(message, "parts", [message])))


def _term(part: Any) -> str:
    match part:
        case InPython():
            return ""
        case Place(argument=argument):
            return part.worded(_ARGUMENTS.get(argument, argument), first_row=1)
        case Keyword(name=name):
            return f"--parameter {name}=…"
        case Setting(name=name, value=value, column=column):
            flag = _FLAGS.get(name, f"--{name.replace('_', '-')}")
            if value is None or isinstance(value, bool):
                return flag
            value = value[0] if isinstance(value, list) else value
            value = _VALUES[value] if name == "decimal" else value
            return f"{flag} {shlex.quote(str(value) if column is None else f'{column}={value}')}"
    return str(part)


def notify(*messages: str, kind: str = "note", style: str = "yellow") -> None:
    for message in messages:
        console = _console(stderr=True)
        console.print(f"{kind}:", style=style, end=" ")
        console.print(plain(worded(message)))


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
    """A spinner if someone is watching, and otherwise a line now and then, for a log."""
    from dualflat.fitting.progress import listening

    start, done, latest = time.monotonic(), threading.Event(), deque[str](maxlen=1)

    def report() -> None:
        while not done.wait(_PULSE):
            words = ": ".join([f"{task} for {time.monotonic() - start:.0f} s", *latest])
            notify(words, kind="progress", style="dim")

    if sys.stderr.isatty():
        status = _console(stderr=True).status(task)
        with status, listening(lambda words: status.update(f"{task}: {words}")):
            yield
        return
    (pulse := threading.Thread(target=report, daemon=True)).start()
    try:
        with listening(latest.append):
            yield
    finally:
        done.set()
        pulse.join()


@contextmanager
def explained() -> Iterator[None]:
    """A user's mistake is one line and an exit code. Any other is ours, and has a traceback."""
    if hasattr(signal, "SIGTERM"):  # so that drafts and spools are cleared away
        signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    warnings.showwarning = lambda message, *_, **__: _show_warning(message)
    try:
        with _telling_of_compiling():
            yield
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _fail(f"{place}{error.strerror or error}", BAD_FILE)
    except ModuleNotFoundError as error:
        _fail(f"this needs {error.name}, which is not installed; a lean install lacks it", BAD_FILE)
    except MemoryError:
        _fail("out of memory; use fewer columns or groups", NO_MEMORY)
    except (ValueError, NotImplementedError) as error:
        _fail(message_of(error), BAD_INPUT)


class _CompilingNote(logging.Handler):
    _is_told = False

    def emit(self, record: logging.LogRecord) -> None:
        if not self._is_told:
            self._is_told = True
            notify(
                "compiling code for this machine. Later runs will reuse it, and `dualflat compile` "
                "prepares all of it in advance"
            )


@contextmanager
def _telling_of_compiling() -> Iterator[None]:
    log = logging.getLogger("dualflat.compiling")
    log.setLevel(logging.INFO)
    log.addHandler(note := _CompilingNote())
    try:
        yield
    finally:
        log.removeHandler(note)
        log.setLevel(logging.NOTSET)


def _show_warning(warning: Any) -> None:
    notify(message_of(warning), kind="note" if isinstance(warning, DataWarning) else "warning")


def _fail(message: str, code: int) -> None:
    notify(message, kind="error", style="bold red")
    sys.exit(code)


def _console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)
