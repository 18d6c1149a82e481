"""Two ways to sweep many components at the cost of the few that matter to each row.

Both exclude a component only by a bound on its score, and score the rest in float64.
"""

from typing import Any, Protocol

import numpy as np

from dualflat.engine.forms import IMPOSSIBLE, Affine, Form, Quadratic
from dualflat.engine.kernels import expanded, near, screened
from dualflat.engine.kernels.expanded import PRODUCTS
from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array
from dualflat.numeric.rounding import rounding

# In a step of a fit, a short list leaves out responsibilities below e^this, 1e-11, of a row's
# largest. That halves its length. Answers about rows keep all that rounding can see.
STEP_CUTOFF = -25.0
_FEWEST, _LEAST_WORK = 24, 3e7  # components, and multiply-adds of a sweep, for which a list may pay
_FEWEST_ROWS, _FEWEST_FULL = 500, 8  # and likewise rows, and components with full covariances
_LONGEST = 0.2  # the share of the components beyond which a list is slower than a product
_WIDE, _WIDE_BONUS = 128, 2  # a product must first transpose such rows, at the cost of so many more
_ROWS_A_COLUMN = 40  # below which comparing two whiteners costs more than it saves
_SMALL = 1 << 26  # distances that may be kept, even if they outweigh the rows


class Shortlist(Protocol):
    block_rows: int

    def sweep(
        self, span: slice, x: Array, weights: Array, totals: Array, labels: Array, sums: Array
    ) -> int:
        """As `Form.fused`, for as many of the block's first rows as it returns."""


class Screen:
    """For scores that are affine in the rows and their squares: a product in float32."""

    def __init__(self, form: Form, theta: Array, cutoff: float) -> None:
        lift, (k, width), self._cutoff = form.lift, theta.shape, cutoff
        is_alive, d = theta[:, 0] > IMPOSSIBLE, len(lift.origin)
        with np.errstate(all="ignore"):
            scales = np.append(1.0, np.abs(theta[:, 1:]).mean(axis=0))
            slopes = theta[:, 1:] / np.where(scales > 0, scales, 1)[1:]
            share = rounding(np.float32, width + 1)
            errors = share * np.linalg.norm(slopes, axis=1) + 1e-30
            bias = np.where(is_alive, theta[:, 0] + share * np.abs(theta[:, 0]), -1e30)
            screen = -np.column_stack([bias, slopes, errors]).astype(np.float32)
        self.is_in_range = is_alive.any() and np.abs(screen[is_alive]).max() < screened.LARGEST
        self.is_in_range &= scales.max() < -IMPOSSIBLE
        exact = np.zeros((k, 1 + (width - 1) // d, d + -d % screened.PADDING))
        peaks = theta[:, 0].copy()
        exact[:, 0, :d], exact[:, 1:, :d] = lift.anchors, theta[:, 1:].reshape(k, -1, d)
        if isinstance(form, Quadratic) and (apart := lift.apart) is not None:
            peaks[apart], exact[apart, 1] = form.bias[apart], 0
        self._model = np.ascontiguousarray(lift.origin), scales, screen, exact, peaks
        self.block_rows = max(16, min(2000, (1 << 20) // d), min(8 * k, (1 << 23) // width))

    def sweep(
        self, span: slice, x: Array, weights: Array, totals: Array, labels: Array, sums: Array
    ) -> int:
        most = 1 + _LONGEST * len(self._model[-1]) + _WIDE_BONUS * (x.shape[1] >= _WIDE)
        return screened.sweep(x, *self._model, most, weights, self._cutoff, totals, labels, sums)


class Distances:
    """For wide, full covariances: a lower bound on each row's distance from each component.

    A run keeps them from one sweep to the next, since ‖W′(x − c′)‖ is at least
    σ·‖W(x − c)‖ − ‖W′(c − c′)‖, where σ is the least singular value of W′W⁻¹.
    """

    block_rows = 4000

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self._rows: Rows | None = None
        self._form: Any = None
        self._whiteners = self._drifts = np.empty(0)
        self._blocks: dict[int, tuple[Array, Array]] = {}

    def move_to(self, form: Quadratic, rows: Rows, cutoff: float) -> None:
        k, last = len(form.bias), self._form
        if rows is not self._rows or len(last.bias) != k:
            self._blocks, self._drifts = {}, np.zeros((k, 2))
        else:

            def drifts(which: Array) -> Array:
                new, old = form.whiteners[which], last.whiteners[which]
                ratio = np.linalg.solve(old.mT, new.mT)
                squares = np.linalg.eigvalsh(ratio @ ratio.mT)
                least = np.sqrt(np.maximum(squares[:, 0] - 1e-9 * squares[:, -1], 0))
                shifts = new @ (form.centres - last.centres)[which, :, None]
                # Both leave room for the rounding of the bounds to float32.
                return np.column_stack(
                    [0.999999 * least, 1.000001 * np.linalg.norm(shifts, axis=(1, 2))]
                )

            self._drifts = np.concatenate(gather(drifts, np.array_split(np.arange(k), 8)))
        self._form, self._rows, self._cutoff = form, rows, cutoff
        self._whiteners = np.ascontiguousarray(form.whiteners.mT)

    def sweep(
        self, span: slice, x: Array, weights: Array, totals: Array, labels: Array, sums: Array
    ) -> int:
        form, table = self._form, np.empty((len(self._drifts), len(x)))
        if span.start not in self._blocks:
            self._blocks[span.start] = np.zeros(table.shape, np.float32), np.zeros(len(x), np.int64)
        model = form.centres, self._whiteners, form.bias, self._drifts
        near.score_near(x, *model, self._cutoff, *self._blocks[span.start], table)
        expanded.share(table, weights, self._cutoff, totals, labels)
        sums[:] = form.lift.sums(x, table)
        return len(x)


def shortlist(
    form: Form, rows: Rows, cutoff: float, distances: Distances | None = None
) -> Shortlist | None:
    """The kind that suits a form and these rows, if one does."""
    k, d = form.lift.anchors.shape
    if (
        type(form) not in (Affine, Quadratic)
        or rows.is_sparse
        or k * len(rows) * form.lift.width < _LEAST_WORK
    ):
        return None
    if form.lift.order != PRODUCTS:
        theta = form.expansion if isinstance(form, Quadratic) else form.theta
        if (
            k < (_FEWEST if d < _WIDE else 3)
            or len(rows) < _FEWEST_ROWS
            or form.lift.entries
            or theta is None
        ):
            return None
        screen = Screen(form, theta, cutoff)
        return screen if screen.is_in_range else None
    if distances is None or rows.full is not None or not isinstance(form, Quadratic):
        return None
    is_apart = form.expansion is None and form.whiteners.strides[0] and k >= _FEWEST_FULL
    if not is_apart or len(rows) < _ROWS_A_COLUMN * d or k > max(4 * d, _SMALL / len(rows)):
        return None
    distances.move_to(form, rows, cutoff)
    return distances
