"""Tables and brute-force search under an affine loss.

The work on all pairs is done on the device. The few pairs that decide a search, or that cancel in a
table, go through the loss's own formula on the host, so results are those of the host.
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from dualflat.device.array import DeviceArray
from dualflat.device.hardware import Hardware
from dualflat.device.held import Held, attempted, sliced, uploaded
from dualflat.device.screen import MANY_TIES, Centres, candidates
from dualflat.device.sweeps import spans
from dualflat.engine.rows import Rows
from dualflat.engine.tables import ENTRIES, TRUSTED, check_size
from dualflat.engine.threads import gather
from dualflat.neighbors.frame import Frame, sample_of
from dualflat.neighbors.index import Index
from dualflat.neighbors.loss import Loss
from dualflat.neighbors.shortlist import ranked
from dualflat.numeric.arrays import Array, on_host

_SPARE = 16  # candidates beyond those asked for
_RANKED = 256  # queries that one thread ranks at a time


class DeviceIndex:
    """An index whose stored rows are placed on a device once, as far as they fit."""

    def __init__(self, index: Index, device: Hardware) -> None:
        self.index, self.device = index, device
        sample = sample_of(stored := Rows(index.stored))
        frame = Frame(index.loss, sample, sample)

        parts = stored.spans(max(1, device.entries // frame.width))

        def blocks(skipped: int) -> Iterator[Centres]:
            for span in parts[skipped:]:
                yield Centres(frame, stored.block(span), device, span.start)

        self._blocks, self._n_blocks = Held(blocks, device), len(parts)

    def nearest(self, queries: Array, k: int, device: Hardware) -> tuple[Array, Array]:
        """As `Index.nearest`, which also takes the queries that the device leaves in doubt."""
        index = self.index

        def listed(blocks: Iterator[Rows]) -> list[tuple[Array, Array]]:
            found = (candidates(own, self._blocks, k, k + _SPARE) for own in blocks)
            return [(on_host(lists.sort().values), on_host(is_sure)) for lists, is_sure in found]

        with self._blocks.lock:
            blocks = uploaded(sliced(Rows(queries), device, (k + _SPARE) * self._n_blocks), device)
            each = attempted(listed, blocks, device, lambda: [])
        if not each:
            return index.nearest(queries, k)
        lists, is_sure = map(np.concatenate, zip(*each, strict=True))
        losses, rows = np.empty((len(queries), k)), np.empty((len(queries), k), dtype=np.intp)

        def rank(which: Array) -> None:
            found = ranked(index.loss, queries[which].astype(float), index.stored, lists[which])
            losses[which], rows[which] = (own[:, :k] for own in found)

        sure = np.flatnonzero(is_sure)
        gather(rank, [sure[start : start + _RANKED] for start in range(0, len(sure), _RANKED)])
        if not is_sure.all():
            if np.mean(~is_sure) > MANY_TIES:
                device.says("a search among rows that are too close to call")
            losses[~is_sure], rows[~is_sure] = index.nearest(queries[~is_sure], k)
        return losses, rows


def table(loss: Loss, x: Array, centres: Array, device: Hardware) -> Tensor:
    """D(x, c) is D(x, m) for the centres' mean m, plus the score of c less that of m."""
    check_size(len(x), len(centres))
    frame = Frame(loss, sample_of(Rows(x)), sample_of(Rows(centres)))
    placed, points = Centres(frame, centres, device), DeviceArray.of(x, device)
    reference = Centres(frame, middle := centres.mean(axis=0, keepdims=True), device)
    own, rounding = device.put(loss.finite(x, middle) / frame.unit), frame.rounding(np.float64)
    result = torch.empty((len(x), len(centres)), dtype=torch.float64, device=device.place)

    def scores(centres: Centres, span: slice) -> tuple[Tensor, Tensor]:
        lower, norms = centres.lower_bounds(points[span])
        errors = torch.addcmul(centres.errors[:, 0], norms, centres.errors[:, 1])
        return lower.add_(errors), errors

    for span in spans(points, len(centres)):
        (values, errors), (offsets, more) = scores(placed, span), scores(reference, span)
        values += own[span, None] - offsets
        sizes = errors.add_(more).div_(rounding).add_(own[span, None].abs())
        doubtful = torch.nonzero(~(values > TRUSTED * sizes) | ~offsets.isfinite())
        values *= frame.unit
        for part in doubtful.split(max(1, ENTRIES // x.shape[1])) if len(doubtful) else ():
            rows, columns = on_host(part.T)
            values[*part.T] = device.put(loss.between(x[span][rows], centres[columns]))
        result[span] = values
    return result
