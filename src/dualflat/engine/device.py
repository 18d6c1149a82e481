"""The sweep in PyTorch, on a tensor's own device. Forms and sums are small, and stay in NumPy."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dualflat.engine.codes import Codes
from dualflat.engine.forms import IMPOSSIBLE, SUM_CUTOFF, Affine, Form, Quadratic
from dualflat.engine.joint import Joint
from dualflat.engine.kernels.expanded import LINEAR, PRODUCTS
from dualflat.engine.lift import Lift
from dualflat.numeric import checks
from dualflat.numeric.arrays import Array
from dualflat.numeric.domains import Domain
from dualflat.numeric.warnings import filtered


def like(x: Tensor, values: Any) -> Tensor:
    """On the device of x; in float64, where that device has it."""
    moved = values if isinstance(values, Tensor) else torch.from_numpy(np.array(values))
    if moved.is_floating_point():
        return moved.detach().to(x.device, torch.float64 if has_doubles(x) else torch.float32)
    return moved.to(x.device)


def has_doubles(x: Tensor) -> bool:
    return x.device.type != "mps"


def entries(x: Tensor) -> int:
    """In a block's temporaries: few enough for a CPU's cache, or enough to keep a GPU busy."""
    return 1 << (19 if x.device.type == "cpu" else 26)


def takes(form: Form, x: Tensor) -> bool:
    """Whether the form can be scored here. Others are, a chunk at a time, on the host."""
    if not has_doubles(x) or x.ndim != 2 or x.is_complex():
        return False
    if isinstance(form, Joint):
        pairs = zip(form.parts, form.lift.columns, strict=True)
        return not any(form.extras) and all(takes(part, x[:1, own]) for part, own in pairs)
    is_plain = isinstance(form, Codes) or (
        isinstance(form, Affine | Quadratic) and type(form.lift) is Lift
    )
    return is_plain and (form.lift.statistic is None or runs(form.lift.statistic, x))


def runs(function: Callable[[Any], Any], x: Tensor) -> bool:
    """Whether a function of rows is written for any array namespace, and not for NumPy alone."""
    try:
        with filtered("error"):
            result = function(x[:1].double())
    except Exception:
        return False
    return isinstance(result, Tensor) and result.device == x.device


def is_inside(x: Tensor, domain: Domain) -> bool:
    if domain.rule is not None or not x.numel():
        return False
    low, high = float(x.min()), float(x.max())
    fits = max(domain.low, checks.DATA.low) <= low and high <= min(domain.high, checks.DATA.high)
    return fits and not (domain.whole and x.is_floating_point() and bool((x != x.floor()).any()))


class TensorBackend(NamedTuple):
    """A `sweep.Backend` for rows and weights on a device."""

    x: Tensor
    weights: Tensor | None

    def supports(self, form: Form) -> bool:
        return takes(form, self.x)

    def sums(self, form: Form, lift: Lift, hard: bool) -> tuple[float, Array]:
        return sums(self.x, self.weights, form, lift, hard)


def sums(
    x: Tensor, weights: Tensor | None, form: Form, lift: Lift, hard: bool
) -> tuple[float, Array]:
    """What `sweep` gets from its kernels."""
    parts = _parts(form, lift, x)
    total, found = (
        like(x, 0.0),
        [like(x, np.zeros((len(lift.anchors), p.lift.width))) for p in parts],
    )
    for span, table, features in _scored(x, parts):
        best, labels = table.max(dim=0)
        if hard:
            table.zero_().scatter_(0, labels[None], 1.0)
        else:
            table.sub_(best).masked_fill_(table < SUM_CUTOFF, -torch.inf).exp_()
            best += (scale := table.sum(dim=0)).log()
            table /= scale
        if weights is not None:
            table *= weights[span]
            best *= weights[span]
        total += best.sum()
        for part, own, into in zip(parts, features, found, strict=True):
            into += part.sums(table, *own)
    return float(total), torch.cat(found, dim=1).cpu().numpy()


def evaluated(x: Tensor, form: Form, what: str) -> Tensor | None:
    """Each row's "labels", "posteriors" or log-sum-exp "totals"; None if some row is impossible."""
    k = len(form.lift.anchors)
    shape, dtype = (
        (len(x), k)[: 1 + (what == "posteriors")],
        torch.int64 if what == "labels" else torch.float64,
    )
    result, is_possible = torch.empty(shape, dtype=dtype, device=x.device), like(x, True)
    for span, table, _ in _scored(x, _parts(form, form.lift, x)):
        best, labels = table.max(dim=0)
        is_possible &= (best > IMPOSSIBLE).all()
        result[span] = (
            labels
            if what == "labels"
            else table.logsumexp(0)
            if what == "totals"
            else table.softmax(0).T
        )
    return result if is_possible else None


class _Part:
    """One plain form on its columns, with its parameters on the device."""

    def __init__(self, form: Any, lift: Lift, columns: slice, x: Tensor) -> None:
        self.lift, self._columns = lift, columns
        self._origin, self._anchors = (
            like(x, lift.origin)[:, None],
            like(x, lift.anchors)[..., None],
        )
        theta = form.expansion if isinstance(form, Quadratic) else form.theta
        self._theta = None if theta is None else like(x, theta)
        self._scored_apart, self._summed_apart = (
            list[int]() if own.apart is None else own.apart.tolist() for own in (form.lift, lift)
        )
        if self._scored_apart:
            self._centres, self._bias = like(x, form.centres)[..., None], like(x, form.bias)
            self._whiteners = like(x, form.whiteners).expand(
                len(form.bias), *form.whiteners.shape[1:]
            )
        if lift.order == PRODUCTS and self._summed_apart:
            self._triangle = torch.triu_indices(*[len(lift.origin)] * 2, device=x.device)

    @property
    def height(self) -> int:
        return len(self._origin) if self._theta is None else self.lift.width

    def features(self, block: Tensor) -> tuple[Tensor, Tensor | None]:
        """t(x) and its expansion, with a column for each row."""
        t, statistic = block[:, self._columns], self.lift.statistic
        t = self.lift.checked(t if statistic is None else statistic(t).reshape(len(t), -1)).T
        if self._theta is None:
            return t, None
        m, lifted = len(t), t.new_empty((self.lift.width, t.shape[1]))
        lifted[0], u, place = 1, torch.sub(t, self._origin, out=lifted[1 : 1 + m]), 1 + m
        if self.lift.order == PRODUCTS:
            for a in range(m):
                torch.mul(u[a], u[a:], out=lifted[place : (place := place + m - a)])
        elif self.lift.order != LINEAR:
            torch.mul(u, u, out=lifted[place:])
        return t, lifted

    def scores(self, t: Tensor, lifted: Tensor | None) -> Tensor:
        table = (
            t.new_empty((len(self._anchors), t.shape[1]))
            if lifted is None
            else self._theta @ lifted
        )
        for j in self._scored_apart:
            w, gaps = self._whiteners[j], t - self._centres[j]
            table[j] = self._bias[j] - 0.5 * (
                w @ gaps if w.ndim == 2 else w[:, None] * gaps
            ).square_().sum(0)
        return table

    def sums(self, table: Tensor, t: Tensor, lifted: Tensor | None) -> Tensor:
        found = t.new_empty((len(table), self.lift.width)) if lifted is None else table @ lifted.T
        for j in self._summed_apart:
            weighted = (u := t - self._anchors[j]) * table[j]
            is_full = self.lift.order == PRODUCTS
            second = (weighted @ u.T)[*self._triangle] if is_full else (weighted * u).sum(1)
            found[j] = torch.cat([table[j].sum()[None], weighted.sum(1), second])
        return found


def _parts(form: Form, lift: Any, x: Tensor) -> list[_Part]:
    if not isinstance(form, Joint):
        return [_Part(form, lift, slice(None), x)]
    return [_Part(*own, x) for own in zip(form.parts, lift.parts, lift.columns, strict=True)]


def _scored(x: Tensor, parts: list[_Part]) -> Iterator[tuple[slice, Tensor, list[Any]]]:
    step = max(256, entries(x) // (len(parts[0].lift.anchors) + sum(p.height for p in parts)))
    for start in range(0, len(x), step):
        block = x[start : start + step].double()
        features = [part.features(block) for part in parts]
        table, *others = (part.scores(*own) for part, own in zip(parts, features, strict=True))
        yield slice(start, start + step), sum(others, table), features
