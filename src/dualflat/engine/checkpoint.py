"""Tying a checkpoint's journal to the rows of a fit, and to its random state."""

from dataclasses import replace

import numpy as np

from dualflat.engine.rows import Rows
from dualflat.engine.sources.marks import mark_of
from dualflat.io.atomic import PathLike
from dualflat.io.journal import Journal
from dualflat.numeric.arrays import Seed, as_rng


def journalled(rows: Rows, folder: PathLike | None, seed: Seed) -> tuple[Rows, np.random.Generator]:
    """The rows, with a journal if there is a folder for one, and the generator to fit them with."""
    if folder is None:
        return rows, as_rng(seed)
    mark = rows.full.totals.mark if rows.full else mark_of(rows.exact, np.arange(len(rows)))
    journal, rng = Journal(folder, mark), as_rng(seed)
    if not isinstance(seed, int | np.integer):  # it would be in another state next time
        if (state := journal.recall(("seed",))) is None:
            journal.note(("seed",), rng.bit_generator.state)
        else:
            rng.bit_generator.state = state
    return replace(rows, journal=journal), rng
