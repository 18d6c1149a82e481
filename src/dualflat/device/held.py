"""Blocks of rows on a device: those that fit stay there, and the rest are streamed at each pass."""

import contextvars
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice
from typing import Any, Generic, TypeVar

import numpy as np
import torch

from dualflat.device.array import DeviceArray
from dualflat.device.hardware import Hardware
from dualflat.engine.rows import Rows
from dualflat.engine.threads import serial
from dualflat.numeric.arrays import Remote, on_host
from dualflat.numeric.warnings import HostWarning, collected, muted, warn

T = TypeVar("T")
# How work fails if it needs an array on the host. Bad input fails there again, with its message.
HOST_ONLY = TypeError, AttributeError, NotImplementedError, ValueError


class Held(Generic[T]):
    def __init__(self, blocks: Callable[[int], Iterable[T]], device: Hardware) -> None:
        """`blocks(n)` gives all but the first n, on the device."""
        self._blocks, self._device = blocks, device
        self._kept: list[T] = []
        self._is_whole = False
        self.lock = threading.RLock()  # a search's runs share their sample

    def __iter__(self) -> Iterator[T]:
        yield from self._kept[:]
        if self._is_whole:
            return
        has_room = True
        for block in self._blocks(len(self._kept)):
            if has_room := has_room and self._device.has_room(0):
                self._kept.append(block)
            yield block
        self._is_whole = has_room


def held_copies(blocks: Callable[[], Iterable[Rows]], device: Hardware) -> Held[Rows]:
    return Held(lambda skipped: uploaded(islice(blocks(), skipped, None), device), device)


def uploaded(blocks: Iterable[Rows], device: Hardware) -> Iterator[Rows]:
    """Another thread reads and copies each block while the device works on the one before."""
    remaining, context = iter(blocks), contextvars.copy_context()
    copying = torch.cuda.Stream(device.place) if device.place.type == "cuda" else None
    working = torch.cuda.current_stream(device.place) if copying else None

    def copied(values: Any) -> DeviceArray:
        if copying is None or isinstance(values, DeviceArray):
            return moved(values, device)
        with torch.cuda.stream(copying):  # only pinned memory is copied beside other work
            tensor = device.put(values, is_pinned=True)
        tensor.record_stream(working)
        return DeviceArray(tensor, device)

    def fetch() -> Rows | None:
        block = mapped(copied, next(remaining, None))
        if copying is not None:
            copying.synchronize()
        return block

    with ThreadPoolExecutor(1) as reader:
        ahead = reader.submit(context.run, fetch)
        while (block := ahead.result()) is not None:
            ahead = reader.submit(context.run, fetch)
            yield block


def moved(values: Any, device: Hardware) -> DeviceArray:
    """Some of the user's numbers."""
    if not device.has_doubles and isinstance(values, np.ndarray):
        device.check_range(values)
    return DeviceArray.of(values, device)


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
        cause = _origin(error)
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


def sliced(rows: Rows, device: Hardware) -> Iterator[Rows]:
    for span in rows.spans(max(1, device.copied_entries // rows.columns)):
        yield mapped(lambda values, span=span: values[span], rows)  # type: ignore[misc]
