"""The `Device` and `Backend` that the lower layers are given."""

import functools
from collections.abc import Callable
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

import numpy as np

from dualflat.cluster.points import Points
from dualflat.device.clusters import DeviceClusters
from dualflat.device.hardware import Hardware
from dualflat.device.held import Held, attempted, held_copies, mapped, sliced, uploaded
from dualflat.device.tensors import OnDevice, is_view
from dualflat.engine.rows import Rows
from dualflat.numeric.arrays import Array, on_host

T = TypeVar("T")
_FEWEST = 1 << 16  # entries; the host is done with fewer before a device has been told of them


class TorchDevice(Hardware):
    def holding(self, rows: Rows) -> "TorchBackend | None":
        full: Any = rows.full
        if full is not None and isinstance(full.parts, OnDevice):
            there = Held(lambda skipped: islice(full.blocks(), skipped, None), self, is_view)
            return TorchBackend(there, self)
        if full is not None and not rows.is_sparse:
            return TorchBackend(held_copies(full.blocks, self), self)
        if not self._takes(rows):
            return None
        # Rows keep their backend. If it kept them too, the card would wait for a collection.
        return TorchBackend(held_copies(functools.partial(sliced, replace(rows), self), self), self)

    def answers(self, question: Callable[[Rows], Array], rows: Rows, width: int) -> Array:
        def by_block(_: Any) -> Array:
            blocks = uploaded(sliced(rows, self, width), self)
            return np.concatenate([on_host(question(block)) for block in blocks])

        if not self._takes(rows):
            return question(rows)
        return attempted(by_block, None, self, lambda: question(rows))

    def _takes(self, rows: Rows) -> bool:
        if rows.is_sparse:
            self.says("work on sparse rows")
        return not rows.is_sparse and rows.table.size >= _FEWEST


class TorchBackend:
    def __init__(self, blocks: Held[Rows], device: Hardware) -> None:
        self._blocks, self._device = blocks, device

    def fold(self, work: Callable[[Rows], T], merge: Callable[[T, T], T]) -> T:
        with self._blocks.lock:
            results = (attempted(work, block, self._device) for block in self._blocks)
            return functools.reduce(merge, (mapped(on_host, own) for own in results))

    def clusters(
        self, points: Points, k: int, origin: Array, resolution: Any
    ) -> DeviceClusters | None:
        def made(points: Points) -> DeviceClusters | None:
            return DeviceClusters(points, self._blocks, self._device, k, origin, resolution)

        return attempted(made, points, self._device, lambda: None)
