"""A plain thread pool, with BLAS held to one thread while it works.

Results are merged in the order of their items, so the thread count never changes them.
"""

import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import joblib
import scipy.linalg  # noqa: F401  (loads the BLAS that kernels call, for the controller to find)
from threadpoolctl import ThreadpoolController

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


def fold(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    merge: Callable[[Result, Result], Result],
) -> Result:
    """`functools.reduce(merge, map(work, items))`, with the work shared among threads."""
    if _caller.failures:
        raise CancelledError
    if len(items) == 1:
        return work(items[0])
    with parallel():
        threads = min(_caller.threads or 1, len(items))
        if threads == 1:
            return functools.reduce(merge, map(work, items))
        return _fold_on_threads(work, items, merge, threads)


def gather(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`list(map(work, items))`, with the work shared among threads."""
    return fold(lambda item: [work(item)], items, list.__iadd__) if items else []


def _fold_on_threads(
    work: Callable[[Item], Result],
    items: Sequence[Item],
    merge: Callable[[Result, Result], Result],
    threads: int,
) -> Result:
    lock = threading.Lock()
    tickets = iter(range(len(items)))
    finished: dict[int, Result] = {}
    failures: list[BaseException] = []
    total: Any = None
    merged = 0

    def drain() -> None:
        nonlocal total, merged
        outer = _caller.threads, _caller.failures
        try:
            # Folds inside `work` run serially, and stop at the first failure, such as Ctrl-C.
            _caller.threads, _caller.failures = 1, failures
            while not failures and (ticket := next(tickets, None)) is not None:
                result = work(items[ticket])
                with lock:
                    finished[ticket] = result
                    while merged in finished:
                        result = finished.pop(merged)
                        total = merge(total, result) if merged else result
                        merged += 1
        except BaseException as failure:
            failures.append(failure)
        finally:
            _caller.threads, _caller.failures = outer

    def assist() -> None:
        with _blas()[2].limit(limits=1):
            drain()

    try:
        assistants = []
        with suppress(RuntimeError):  # a pool takes no work once the main thread has ended
            for _ in range(threads - 1):
                assistants.append(_process.pool.submit(assist))
        drain()
        for assistant in assistants:
            if not assistant.cancel():
                assistant.result()
    except BaseException as failure:
        failures.append(failure)
    if failures:
        raise failures[0]
    return total
