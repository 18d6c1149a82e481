"""Short lists of each point's nearest centres under an affine loss, from bounds on the scores.

Points and centres are placed in a `Frame`, as on the host. A float16 product lists most points'
centres, a full one lists the rest, and the loss's own formula has the last word on ties.
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflat.device.array import DeviceArray, tensor_of, version_of
from dualflat.device.hardware import Hardware
from dualflat.device.sweeps import spans
from dualflat.engine.rows import Rows
from dualflat.neighbors.frame import Frame, placed
from dualflat.neighbors.loss import touches
from dualflat.numeric.arrays import Array

MANY_TIES = 0.05  # a share of the points, left to the host, that is worth telling of
_LONGEST_ROUGH_LIST = 128  # beyond which float16 would leave most points in doubt


class Lists(NamedTuple):
    """Some centres for each point, with bounds on their scores."""

    centres: Tensor
    lower: Tensor
    upper: Tensor
    beyond: Tensor  # (points, 1): a lower bound for every centre that is not listed

    def narrowed(self, k: int) -> tuple[Tensor, Tensor]:
        """The lists with −1 for each centre that cannot be among the k nearest, and whether they
        are sure to hold those."""
        upper = self.upper.nan_to_num(torch.inf, torch.inf)
        limit = upper if upper.shape[1] == 1 else upper.topk(k, largest=False).values[:, -1:]
        is_sure = limit[:, 0] < self.beyond.amin(1)
        return self.centres.masked_fill(self.lower > limit, -1), is_sure


class Centres:
    """Some that are on a device, as rows (−θ, b − e_b, −e_θ). They are numbered from `first`."""

    def __init__(self, frame: Frame, centres: Array, device: Hardware, first: int = 0) -> None:
        self.frame, self.device, self._centres, self._first = frame, device, centres, first
        vectors = np.empty((len(centres), frame.width), _real(device))
        self.errors = device.put(frame.centres(centres, vectors))
        self.vectors = device.put(vectors)

    def lists(self, points: Rows, room: int, is_rough: bool) -> Lists:
        """Of `room` centres for each point, or all if they are fewer."""
        room = min(room, len(self._centres))
        is_rough = is_rough and room <= _LONGEST_ROUGH_LIST
        if is_rough and self._halves is not None and not self._has_edges(points.table):
            from dualflat.device.fused.screen import halved, lists

            # Where there is room, rows that stay on the device keep their copy in float16.
            kept: list[Any] = points.once(self.frame, lambda _: [])
            if not (own := kept and kept[0]):
                vectors = place(self.frame, points.block(), np.float32)
                own = halved(vectors[:, :-2], vectors[:, -1])
                kept += [own] * self.device.has_room()
            found = Lists(*lists(own, self._halves, room, self.device.entries))
        else:
            x = points.table
            each = [self._lists(x[span], room) for span in spans(x, len(self._centres))]
            found = Lists(*map(torch.cat, zip(*each, strict=True)))
        return found._replace(centres=found.centres + self._first)

    def lower_bounds(self, x: Any) -> tuple[Tensor, Tensor]:
        """For all pairs, with NaN for one that is unknown; and the points' norms."""
        x = x.astype(float, copy=False)
        vectors, loss = place(self.frame, x, _real(self.device)), self.frame.loss
        lower = vectors @ self.vectors.T
        if self._has_edges(x):
            c = DeviceArray.of(self._centres, self.device)
            pairs = [(x != edge, c == edge) for edge in loss.centre_edges]
            pairs += [(x == edge, c != edge) for edge in loss.point_edges]
            for own, theirs in pairs:
                lower.masked_fill_((own.astype("f4") @ theirs.T > 0).tensor, torch.inf)
        return lower, vectors[:, -1:]

    def _lists(self, x: Any, room: int) -> Lists:
        lower, norms = self.lower_bounds(x)
        lower.nan_to_num_(-torch.inf, torch.inf, -torch.inf)
        if room == 1:  # two plain reductions cost less than a selection
            least, centres = lower.min(1, keepdim=True)
        else:
            least, centres = lower.topk(room, largest=False)
        errors, beyond = self.errors[centres], lower.scatter_(1, centres, torch.inf).amin(1, True)
        return Lists(centres, least, least + 2 * (errors[..., 0] + norms * errors[..., 1]), beyond)

    def _has_edges(self, x: Any) -> bool:
        """Whether some pairs may be infinitely far apart."""
        return self._is_on_edge or touches(x, self.frame.loss.point_edges)

    @cached_property
    def _is_on_edge(self) -> bool:
        return touches(self._centres, self.frame.loss.centre_edges)

    @cached_property
    def _halves(self) -> Any:
        if not self.device.fuses:
            return None
        from dualflat.device.fused.screen import halved_centres

        norms = self.errors[:, 1] / self.frame.rounding(np.float64)
        return halved_centres(self.vectors[:, :-2], norms, self.vectors[:, -2] + self.errors[:, 0])


def candidates(points: Rows, blocks: Iterable[Centres], k: int, room: int) -> tuple[Tensor, Tensor]:
    """`Lists.narrowed` among several blocks of centres, which are gone over up to twice."""

    def among(points: Rows, is_rough: bool) -> tuple[Tensor, Tensor]:
        each = [block.lists(points, room, is_rough) for block in blocks]
        return Lists(*(torch.cat(own, 1) for own in zip(*each, strict=True))).narrowed(k)

    listed, is_sure = among(points, True)
    if points.remote.device.fuses and len(doubtful := (~is_sure).nonzero()[:, 0]):
        listed[doubtful], is_sure[doubtful] = among(Rows(points.table[doubtful]), False)
    return listed, is_sure


def place(frame: Frame, x: Any, dtype: Any) -> Tensor:
    """Rows (t, 1, ‖t‖)."""
    return tensor_of(frame.points(x, np.empty((len(x), frame.width), dtype, like=x)), x.device)


def _real(device: Hardware) -> Any:
    return np.float64 if device.has_doubles else np.float32


@version_of(placed)
def _placed(out: Any, x: Any, origin: Array, scale: Array, blur: float, most: float) -> None:
    t = ((x - origin) * scale).tensor
    if not x.device.has_doubles:  # the features themselves were rounded to float32
        blur += 0 if x.rest is not None else 2 * float(np.linalg.norm(origin * scale))
    norms = torch.linalg.vector_norm(t, dim=1) + blur
    is_lost = ~(norms < most)
    out[:, :-2], out[:, -2] = t.masked_fill_(is_lost[:, None], 0), 1
    out[:, -1] = norms.masked_fill_(is_lost, torch.nan)
