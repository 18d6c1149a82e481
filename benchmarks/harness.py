"""Run one contestant in a process of its own, under a time limit."""

import math
import multiprocessing
import time
from collections.abc import Callable

import psutil

TIME_LIMIT = 120  # seconds; gmmx has been seen to hang on two cores


def isolated(function: Callable, *arguments, limit=TIME_LIMIT, memory=math.inf, start="spawn"):
    """`function(*arguments)` from a fresh process, or a string that says why there is none."""
    context = multiprocessing.get_context(start)
    receiver, sender = context.Pipe(duplex=False)
    process = context.Process(target=_report, args=(sender, function, arguments))
    process.start()
    sender.close()
    try:
        deadline = time.monotonic() + limit
        while not receiver.poll(0.25):
            if time.monotonic() > deadline:
                return "timed out"
            if psutil.Process(process.pid).memory_info().rss > memory:
                return "too large"
        return receiver.recv()
    except EOFError:
        return "crashed"
    finally:
        process.join(2)  # a clean exit releases its semaphores
        process.kill()
        process.join()


def best_time(function: Callable, budget: float = 1.0, least: int = 2) -> float:
    """The shortest of at least `least` calls, and of as many more as fit in `budget` seconds."""
    times: list[float] = []
    while len(times) < least or sum(times) < budget:
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def per_step(fit: Callable, few: int = 2, many: int = 12) -> float:
    """The time of one iteration of `fit(steps)`: a difference of fits leaves out fixed costs."""
    short, long = best_time(lambda: fit(few)), best_time(lambda: fit(many))
    return (long - short) / (many - few)


def duration(seconds) -> str:
    if isinstance(seconds, str):
        return seconds
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        if seconds >= size or unit == "µs":
            return f"{seconds / size:.3g} {unit}"
    raise AssertionError


def ratio(theirs, ours) -> str:
    failure = next((value for value in (theirs, ours) if isinstance(value, str)), None)
    return failure or f"{theirs / ours:.1f}×"


def row(*cells) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(title: str, *cells: str) -> None:
    print(f"\n{title}\n")
    row(*cells)
    row(*"-" * len(cells))


def _report(sender, function, arguments) -> None:
    import warnings

    warnings.simplefilter("ignore")
    try:
        sender.send(function(*arguments))
    except Exception as error:
        sender.send(f"failed ({type(error).__name__})")
