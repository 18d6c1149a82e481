"""A table's column of classes, which some rows may leave blank."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np

from dualflat.data.cells import Cells
from dualflat.data.contents import Contents
from dualflat.data.fields import Field
from dualflat.data.files.sheets import Sheet
from dualflat.data.inference import in_order, spellings
from dualflat.data.learning import given_field
from dualflat.data.tally import Tally
from dualflat.data.words import spelled
from dualflat.numeric.arrays import Array

MOST_CLASSES = 1000
_UNKNOWN = re.compile(r"(?i)[-–—.]+|-\d+(\.0*)?|unknown|unlabell?ed")


def classes_in(sheet: Sheet, name: str) -> tuple[Field, Array]:
    """The classes as they are written, and the code of each row that is not empty.

    No model keeps them, so one row is enough to make a class.
    """
    pieces, counts = [piece.table.cells(0) for piece in sheet.filled_pieces([name])], Counter[Any]()
    for cells in pieces:
        counts += cells.listed.weighed(np.ones(len(cells.listed.places)))
    field = given_field(next(sheet.pieces([name])).table, name, name)
    levels = sorted(spellings(Contents(Tally(words=counts), field, sheet.dialect)), key=in_order)
    field = replace(field, kind="category", levels=tuple(levels))
    return field, np.concatenate([codes_of(field, cells) for cells in pieces])


def codes_of(field: Field, cells: Cells) -> Array:
    """−1 for a row that has no class."""
    return np.nan_to_num(field.values(cells), nan=-1).astype(np.intp)


class KnownGroups(NamedTuple):
    """What --labels says."""

    labels: Array  # for each row
    names: dict[int, str]  # of the groups, as the table writes them

    @classmethod
    def of(cls, sheet: Sheet, name: str, k: int | None) -> Self:
        """Numbers that can be the groups' own are kept. Other classes are numbered in order."""
        field, codes = classes_in(sheet, name)
        written = list(map(spelled, field.levels))
        numbers = np.array(list(map(_number, written)), int)
        known = numbers != -1
        if not 0 < known.sum() <= (k or MOST_CLASSES):
            room = f"-k {k} has room for 1 to {k}" if k else f"it takes 1 to {MOST_CLASSES:,}"
            raise ValueError(f"--labels finds {known.sum():,} class(es) in {name!r}, and {room}")
        if numbers.min() < -1 or numbers.max() >= (k or known.sum()):
            numbers = np.where(known, known.cumsum() - 1, -1)
        names = {int(j): text for j, text in zip(numbers, written, strict=True) if j >= 0}
        return cls(np.append(numbers, -1)[codes], names)

    @property
    def note(self) -> str:
        named = ", ".join(f"group {j} is {name!r}" for j, name in self.names.items())
        return f"{np.count_nonzero(self.labels >= 0):,} row(s) have a known label: {named}"


def _number(label: str) -> int:
    """−1 for a placeholder, and −2 for a name."""
    if _UNKNOWN.fullmatch(label):
        return -1
    return int(float(label)) if re.fullmatch(r"\d{1,9}(\.0*)?", label) else -2
