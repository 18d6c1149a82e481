"""Blocks of rows on a device: those that fit stay there, and the rest are streamed at each pass."""

import contextvars
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from dualflat.device.array import DeviceArray
from dualflat.device.hardware import Hardware, usual
from dualflat.engine.rows import Rows
from dualflat.engine.threads import serial
from dualflat.numeric.arrays import Remote, on_host
from dualflat.numeric.warnings import HostWarning, collected, muted, warn

T = TypeVar("T")
# How work fails if it needs an array on the host. Bad input fails there again, with its message.
HOST_ONLY = TypeError, AttributeError, NotImplementedError, ValueError


class Held(Generic[T]):
    def __init__(
        self,
        blocks: Callable[[int], Iterable[T]],
        device: Hardware,
        is_free: Callable[[T], bool] = lambda _: False,
    ) -> None:
        """`blocks(n)` gives all but the first n, on the device. One that `is_free` may stay."""
        self._blocks, self._device, self._is_free = blocks, device, is_free
        self._kept: list[T] = []
        self._is_whole = False
        self.lock = threading.RLock()  # a search's runs share their sample

    def __iter__(self) -> Iterator[T]:
        yield from self._kept[:]
        if self._is_whole:
            return
        has_room = True
        for block in self._blocks(len(self._kept)):
            if has_room := has_room and (self._is_free(block) or self._device.has_room()):
                self._kept.append(block)
            yield block
        self._is_whole = has_room


def held_copies(blocks: Callable[[], Iterable[Rows]], device: Hardware) -> Held[Rows]:
    return Held(lambda skipped: uploaded(islice(blocks(), skipped, None), device), device)


def uploaded(blocks: Iterable[Rows], device: Hardware) -> Iterator[Rows]:
    """Each block is read, and on CUDA copied too, while the device works on the one before."""
    if device.place.type != "cuda":  # whose libraries may not take calls from two threads
        return (mapped(partial(moved, device=device), block) for block in _ahead(blocks))
    copying, working = torch.cuda.Stream(device.place), torch.cuda.current_stream(device.place)

    def copied(values: Any) -> DeviceArray:
        with torch.cuda.stream(copying):  # only pinned memory is copied beside other work
            found = moved(values, device, is_pinned=True)
        copying.synchronize()
        found.viewed(lambda tensor: tensor.record_stream(working) or tensor)
        return found

    return _ahead(mapped(copied, block) for block in blocks)


def _ahead(items: Iterable[T]) -> Iterator[T]:
    """Another thread makes each item while the one before is in use."""
    fetch = partial(contextvars.copy_context().run, next, iter(items), None)
    with ThreadPoolExecutor(1) as reader:
        coming = reader.submit(fetch)
        while (item := coming.result()) is not None:
            coming = reader.submit(fetch)
            yield item


def moved(values: Any, device: Hardware, is_pinned: bool = False) -> DeviceArray:
    """Some of the user's numbers."""
    if not device.has_doubles and isinstance(values, np.ndarray):
        device.check_range(values := usual(values))
    return DeviceArray.of(values, device, is_pinned)


def mapped(function: Callable[[Any], Any], item: Any) -> Any:
    """With `function` of each array in some Rows, or in tuples, lists and dicts of such things."""
    if isinstance(item, np.ndarray | Remote):
        return function(item)
    if isinstance(item, Rows):
        names = "table", "weights", "actual", "aligned", "bounds"
        arrays = {name: mapped(function, getattr(item, name)) for name in names}
        return replace(item, device=None, journal=None, **arrays)
    if isinstance(item, dict):
        return {name: mapped(function, own) for name, own in item.items()}
    if isinstance(item, tuple | list):
        return getattr(item, "_make", type(item))(mapped(function, own) for own in item)
    return item


def attempted(
    work: Callable[[Any], T], item: Any, device: Hardware, host: Callable[[], T] | None = None
) -> T:
    """`work(item)` on the device if it can be, and otherwise on the `host`."""
    try:
        # The device works in order, and each thread would need temporaries of its own.
        with serial(), collected() as warnings:
            result = work(item)
    except HOST_ONLY as error:
        cause = f"{_origin(error)}: {error}"
    else:
        for warning in warnings:
            warn(warning)
        return result
    with muted(HostWarning):
        result = host() if host else work(mapped(on_host, item))
    device.says("work that has no version for a device", f" (it stopped in {cause})")
    return result


def _origin(error: Exception) -> str:
    """The innermost function that is neither plumbing nor NumPy's."""
    calls = [
        (frame.f_globals["__name__"], frame.f_code.co_name)
        for frame, _ in traceback.walk_tb(error.__traceback__)
    ]
    plumbing = "numpy", "dualflat.numeric", "dualflat.device.array"
    return ".".join([call for call in calls if not call[0].startswith(plumbing)][-1])


def sliced(rows: Rows, device: Hardware, width: int = 0) -> Iterator[Rows]:
    """Into blocks that leave room for an answer of so many entries for each row."""
    for span in rows.spans(max(1, device.copied_entries // (rows.columns + width))):
        yield mapped(lambda values, span=span: values[span], rows)  # type: ignore[misc]
