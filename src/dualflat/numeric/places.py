"""Errors about a chunk of rows, reworded to say where in the whole it lies."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

_ROW = re.compile(r"(?<=\brow )\d+|(?<=sample_weight\[)\d+")


@contextmanager
def located(place: str | None, start: int) -> Iterator[None]:
    """`start` rows come before the chunk, in the file or partition that `place` names."""
    try:
        yield
    except ValueError as error:
        message = _ROW.sub(lambda found: str(int(found[0]) + start), str(error))
        raise ValueError(f"{place}: {message}" if place else message) from None
