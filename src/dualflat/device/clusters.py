"""k-means on a device: exact labels, and sums that take in only the rows that move."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from dualflat.cluster.labels import nearest, nearest_in
from dualflat.cluster.points import Points
from dualflat.device.array import DeviceArray, version_of
from dualflat.device.hardware import Hardware
from dualflat.device.held import Held
from dualflat.device.screen import MANY_TIES, Centres, candidates, place
from dualflat.device.sweeps import summed_by_label
from dualflat.engine.groups import means_of
from dualflat.engine.kernels.groups import add_change
from dualflat.engine.rows import Rows
from dualflat.geometry.losses import Divergence
from dualflat.neighbors.frame import sample_of
from dualflat.numeric.arrays import Array, on_host


class DeviceClusters:
    def __init__(
        self,
        points: Points,
        blocks: Held[Rows],
        device: Hardware,
        k: int,
        origin: Array,
        resolution: Any,
    ) -> None:
        self._loss, self._frame, self._blocks = points.loss, _frame_of(points), blocks
        if not (device.has_doubles or self._loss.centre_edges):  # no digits to spare for an offset
            origin = np.median(self._loss.statistic(sample_of(points.rows)), axis=0)
        self._device, self._origin = device, origin
        # What cannot be done here fails now, and not in the middle of a run.
        place(self._frame, first := DeviceArray.of(points.rows.block(slice(1)), device), float)
        self._loss.statistic(first)
        self._labels: list[Tensor] = []
        self._sums = np.zeros((2, k, 1 + len(origin)))  # as in `GroupSums`
        self._resolution = np.append(0, np.broadcast_to(resolution, len(origin)))

    @property
    def labels(self) -> DeviceArray:
        return DeviceArray(torch.cat(self._labels).int(), self._device)

    @property
    def totals(self) -> Array:
        return self._sums[0, :, 0]

    def means(self) -> Array:
        return means_of(self._sums[0]) + self._origin

    def relabel(self, centres: Array) -> bool:
        placed, before = Centres(self._frame, centres, self._device), self._labels
        # In float32, what a row takes away is not what it added.
        is_afresh = not (before and self._device.has_doubles)
        change, self._labels, has_moved = self._zeros(), [], not before
        with self._blocks.lock:
            for number, rows in enumerate(self._blocks):
                self._labels.append(new := _labels(rows, self._loss, centres, placed))
                moved: Any = (new != before[number]).nonzero()[:, 0] if before else ()
                has_moved |= len(moved) > 0
                if is_afresh:
                    self._add(rows, new, change)
                elif len(moved):
                    self._move(rows.take(moved), before[number][moved], new[moved], change)
            worn = np.empty(len(centres), dtype=bool)
            if is_afresh:
                self._sums[:] = on_host(change)
            elif has_moved and add_change(on_host(change), self._resolution, self._sums, worn):
                self._recount()
        return has_moved

    def _recount(self) -> None:
        sums = self._zeros()
        for rows, labels in zip(self._blocks, self._labels, strict=True):
            self._add(rows, labels, sums)
        self._sums[:] = on_host(sums)

    def _zeros(self) -> Tensor:
        return torch.zeros(self._sums.shape, dtype=self._device.real, device=self._device.place)

    def _add(self, rows: Rows, labels: Tensor, sums: Tensor) -> None:
        sums[0] += summed_by_label(*self._terms(rows), labels, sums.shape[1])

    def _move(self, rows: Rows, old: Tensor, new: Tensor, change: Tensor) -> None:
        (gaps, weights), k = self._terms(rows), change.shape[1]
        change[0] += summed_by_label(gaps, weights, new, k) - summed_by_label(gaps, weights, old, k)
        change[1] += summed_by_label(np.abs(gaps), weights, old, k)

    def _terms(self, rows: Rows) -> tuple[Any, Any]:
        weights = rows.block_weights()
        gaps = self._loss.statistic(rows.block()) - self._origin
        # A row of weight 0 may have an infinite statistic.
        return (gaps if rows.weights is None else np.where(weights[:, None] > 0, gaps, 0)), weights


def _frame_of(points: Points) -> Any:
    if not (points.loss.is_affine and points.loss.averages):
        raise NotImplementedError
    return points.frame


def _labels(rows: Rows, loss: Divergence, centres: Array, placed: Centres) -> Tensor:
    """The host decides between centres that even the full product cannot tell apart."""
    listed, is_sure = candidates(rows, [placed], 1, 1)
    labels = listed[:, 0]
    if len(tied := (~is_sure).nonzero()[:, 0]):
        if len(tied) > MANY_TIES * len(rows):
            placed.device.says("labelling rows whose centres are too close to call")
        found = nearest(loss, Rows(on_host(rows.table[tied])), centres)
        labels[tied] = placed.device.put(found).long()
    return labels


@version_of(nearest_in)
def _nearest_in(x: Any, loss: Divergence, centres: Array) -> Any:
    placed = Centres(_frame_of(Points(loss, Rows(x), like=centres)), centres, x.device)
    return DeviceArray(_labels(Rows(x), loss, centres, placed).int(), x.device)
