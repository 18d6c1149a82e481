"""A progress bar on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Progress:
    """Told of every step of every run. With no bar it does nothing."""

    def __init__(self, bar: Any = None, print_every: int = 0) -> None:
        self._bar, self._print_every = bar, print_every
        self._task = None if bar is None else bar.add_task("seeding", total=None, status="")

    def step(self, stage: str, number: int | None, trace: list[float]) -> None:
        if self._bar is None:
            return
        name = stage if number is None else f"{stage} {number + 1}"
        status = f"iteration {len(trace)}, objective {trace[-1]:.6f}"
        self._bar.update(self._task, description=name, status=status)
        if self._print_every and len(trace) % self._print_every == 0:
            self._bar.console.print(f"{name}: {status}", highlight=False)

    def finish(self, converged: bool, trace: list[float]) -> None:
        if self._bar is not None:
            status = f"{len(trace)} iterations" + (f", objective {trace[-1]:.6f}" if trace else "")
            name = "converged" if converged else "not converged"
            self._bar.update(self._task, description=name, status=status, total=1, completed=1)


@contextmanager
def progress(verbose: int, interval: int = 10) -> Iterator[Progress]:
    """Level 1 shows the bar. Level 2 also prints a line every `interval` iterations."""
    if not verbose:
        yield Progress()
        return
    from rich import progress as rich
    from rich.console import Console

    columns = "{task.description}", rich.BarColumn(20), "{task.fields[status]}"
    with rich.Progress(
        *columns,
        rich.TimeElapsedColumn(),
        console=Console(stderr=True),
        redirect_stdout=False,
        redirect_stderr=False,
    ) as bar:
        yield Progress(bar, interval if verbose > 1 else 0)
