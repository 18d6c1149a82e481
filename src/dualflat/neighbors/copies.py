"""Repeated rows."""

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.engine.threads import gather
from dualflat.numeric.arrays import Array, Matrix, last_sums


def first_copies(table: Matrix, k: int) -> Array:
    """The numbers of all rows but those that come after k copies of themselves, or nearly so."""
    rows = Rows(table)
    spans = rows.spans(max(16, (1 << 18) // rows.columns))
    mix = np.random.default_rng(0).random(rows.columns)
    total = (lambda x: x.sum(axis=1)) if rows.is_sparse else last_sums
    keys = np.concatenate(gather(lambda span: total(rows.block(span, True) * mix), spans))
    # With its number in its low bits, a key sorts stably, and far faster than by argsort.
    bits = np.uint64(len(keys).bit_length())
    keys = np.sort(keys.view(np.uint64) >> bits << bits | np.arange(len(keys), dtype=np.uint64))
    order = (keys - (keys >> bits << bits)).astype(np.intp)
    is_copy = np.zeros(len(order), dtype=bool)
    suspects = 1 + np.flatnonzero(np.diff(keys >> bits) == 0)

    def compare(part: Array) -> None:
        this, last = (rows.block(order[which], True) for which in (part, part - 1))
        is_copy[part] = total(abs(this - last)) == 0

    gather(compare, np.array_split(suspects, len(spans)))
    places = np.arange(len(order))
    return np.sort(order[places - np.maximum.accumulate(np.where(is_copy, 0, places)) < k])
