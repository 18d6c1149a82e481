"""A progress bar on standard error."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


class Progress:
    """Told of every step of every run. With no bar and no listener it does nothing."""

    def __init__(self, bar: Any = None, print_every: int = 0) -> None:
        self._bar, self._print_every = bar, print_every
        self._listener, self._size = _listener.get(), ""
        self._task = None if bar is None else bar.add_task("seeding", total=None, status="")

    def size(self, k: int) -> None:
        """The runs that follow have k components."""
        self._size = f"{k} components, "

    def step(self, stage: str, number: int | None, trace: list[float]) -> None:
        if self._bar is None and self._listener is None:
            return
        name = self._size + (stage if number is None else f"{stage} {number + 1}")
        status = f"iteration {len(trace)}, objective {trace[-1]:.6f}"
        if self._listener is not None:
            self._listener(f"{name}, {status}")
        if self._bar is None:
            return
        self._bar.update(self._task, description=name, status=status)
        if self._print_every and len(trace) % self._print_every == 0:
            self._bar.console.print(f"{name}: {status}", highlight=False)

    def finish(self, converged: bool, trace: list[float]) -> None:
        if self._bar is not None:
            status = f"{len(trace)} iterations" + (f", objective {trace[-1]:.6f}" if trace else "")
            name = "converged" if converged else "not converged"
            self._bar.update(self._task, description=name, status=status, total=1, completed=1)


@contextmanager
def listening(listener: Callable[[str], None]) -> Iterator[None]:
    """Have the fits that this thread starts say what each of their steps is."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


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
