"""A plain thread pool, with BLAS held to one thread while it works.

Results are merged in the order of their items, so the thread count never changes them.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from itertools import takewhile
from typing import Any, Self, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads the BLAS that kernels call, for the controller to find)
from threadpoolctl import ThreadpoolController

from dualflat.numeric import interpreted

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Caller(threading.local):
    threads: int | None = None  # None outside `parallel`
    failures: Sequence[BaseException] = ()  # of the fold that this thread is working for


class _Process:
    """What all callers share. A forked child starts afresh: it inherits no threads."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.holders = 0
        self.limit: Any = None
        self.blas_threads = 1
        self.pool = ThreadPoolExecutor(max(32, os.cpu_count() or 1), "dualflat")


_caller = _Caller()
_process = _Process()


def _after_fork() -> None:
    global _process
    if _process.holders:
        with _blas()[2].limit():
            _process.limit.restore_original_limits()
    _process = _Process()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@functools.cache
def _blas() -> tuple[Any, Any, Any]:
    """All BLAS libraries; those limited per process; and those limited per thread (MKL)."""
    found = ThreadpoolController().select(user_api="blas")
    others = {library.internal_api for library in found.lib_controllers} - {"mkl"}
    return found, found.select(internal_api=list(others)), found.select(internal_api="mkl")


_cores = functools.cache(joblib.cpu_count)


@contextmanager
def parallel(n_jobs: int | None = None) -> Iterator[None]:
    """Run folds on `n_jobs` threads: −1 is every core, −2 all but one.

    None takes as many as BLAS was allowed, which honours OMP_NUM_THREADS, `threadpool_limits`
    and the share that joblib gives each worker. An enclosing `parallel` prevails.
    """
    if _caller.threads is not None:
        yield
        return
    process, (every, per_process, per_thread) = _process, _blas()
    # threadpoolctl lets only the thread that last set OpenBLAS set it again, until that thread
    # leaves a `with` of any limit. So we change it only inside one, and own it no longer.
    with process.lock, per_thread.limit():
        if process.holders == 0:
            allowed = [library.num_threads for library in every.lib_controllers]
            process.blas_threads = min([_cores(), *filter(None, allowed)])
            process.limit = per_process.limit(limits=1)
        process.holders += 1
    try:
        wanted = process.blas_threads if n_jobs is None else n_jobs
        _caller.threads = max(1, wanted if wanted > 0 else _cores() + 1 + wanted)
        with per_thread.limit(limits=1):
            yield
    finally:
        _caller.threads = None
        with process.lock, per_thread.limit():
            process.holders -= 1
            if process.holders == 0:
                process.limit.restore_original_limits()


@contextmanager
def serial() -> Iterator[None]:
    """Run folds on this thread alone, whatever an enclosing `parallel` allows."""
    outer, _caller.threads = _caller.threads, 1
    try:
        yield
    finally:
        _caller.threads = outer


def fold(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    merge: Callable[[Result, Result], Result],
) -> Result:
    """`functools.reduce(merge, map(work, items))`, with the work shared among threads."""
    if len(items) == 1 and not _caller.failures:
        return work(items[0])
    with parallel(), _Team(work, items, merge) as team:
        for ticket in team.tickets():
            team.hand_in(ticket, work(items[ticket]))
    return team.results[0]


def gather(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`list(map(work, items))`, with the work shared among threads."""
    if len(items) < 2 and not _caller.failures:
        return list(map(work, items))
    with parallel(), _Team(work, items) as team:
        for ticket in team.tickets():
            team.hand_in(ticket, work(items[ticket]))
    return team.results


class _Team:
    """The assistants of one fold, which take tickets as the calling thread does."""

    def __init__(self, work: Any, items: Sequence[Any], merge: Any = None) -> None:
        if _caller.failures:
            raise CancelledError
        self._work, self._items, self._merge = work, items, merge
        self.results: list[Any] = []  # in order; with a `merge`, only their total
        self._lock, self._left = threading.Lock(), iter(range(len(items)))
        self._finished: dict[int, Any] = {}
        self._merged = 0
        self._failures: list[BaseException] = []
        self._assistants: list[Future[None]] = []
        self._outer = _caller.threads, _caller.failures
        self._mode = interpreted.allowed if interpreted.caller.is_allowed else nullcontext

    def __enter__(self) -> Self:
        threads = min(_caller.threads or 1, len(self._items))
        try:
            with suppress(RuntimeError):  # a pool takes no work once the main thread has ended
                for _ in range(threads - 1):
                    self._assistants.append(_process.pool.submit(self._assist))
        except BaseException as failure:  # such as Ctrl-C, which `__exit__` raises
            self._failures.append(failure)
        if threads > 1:  # folds inside the work run serially, and stop at a failure such as Ctrl-C
            _caller.threads, _caller.failures = 1, self._failures
        return self

    def __exit__(self, kind: Any, failure: BaseException | None, traceback: Any) -> None:
        _caller.threads, _caller.failures = self._outer
        self._failures += [failure] if failure else []
        try:
            for assistant in self._assistants:
                if not assistant.cancel():
                    assistant.result()
        except BaseException as late:
            self._failures.append(late)
        if self._failures and self._failures[0] is not failure:
            raise self._failures[0]

    def tickets(self) -> Iterator[int]:
        return takewhile(lambda _: not self._failures, self._left)

    def hand_in(self, ticket: int, result: Any) -> None:
        with self._lock:
            self._finished[ticket] = result
            while self._merged in self._finished:
                result = self._finished.pop(self._merged)
                is_merged = self._merge is not None and self.results
                self.results.append(
                    self._merge(self.results.pop(), result) if is_merged else result
                )
                self._merged += 1

    def _assist(self) -> None:
        try:
            _caller.threads, _caller.failures = 1, self._failures
            with _blas()[2].limit(limits=1), self._mode():
                for ticket in self.tickets():
                    self.hand_in(ticket, self._work(self._items[ticket]))
        except BaseException as failure:
            self._failures.append(failure)
        finally:
            _caller.threads, _caller.failures = None, ()
