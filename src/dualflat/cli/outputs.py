"""Rows given back to the user, in which a cell that we do not compute is as it was."""

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dualflat.cli import messages
from dualflat.data.files import header
from dualflat.data.files.sheets import Piece, Sheet
from dualflat.data.filling import Fill
from dualflat.data.reading import Reading
from dualflat.data.tally import Tally
from dualflat.data.text import MIXED
from dualflat.engine.threads import gather
from dualflat.io import output

_WHOLE = "^(0|-?[1-9][0-9]*)?$"
# At most 17 digits, as a float has, and no zero or sign in front that it would lose.
_DIGITS = "^(-?(0|[1-9][0-9]{{0,14}})([{0}][0-9]+)?([eE][-+]?[0-9]{{1,2}})?)?$"
_TOO_LONG = "[1-9]([.,]?[0-9]){17}"


class Output:
    def __init__(self, sheet: Sheet, path: Path | None, verbatim: bool) -> None:
        self.sheet, self._path, self._verbatim = sheet, path, verbatim
        self._decimals: dict[str, str] = {}  # the mark of each column that was read as numbers
        self._fractional: set[str] = set()  # those that may be given numbers that are not whole
        self._answers: dict[str, pa.Array] = {}  # none, of each type
        self._types: dict[str, pa.DataType] | None = None

    def learn(self, reading: Reading, fills: Iterable[Fill] = ()) -> None:
        """How a model has read the table, which is the same for every piece."""
        for place, field in zip(reading.places, reading.fields, strict=True):
            if field.kind != "category":
                self._decimals[reading.table.columns[place]] = field.decimal or "."
        filled = (self.sheet.names[own.place] for own in fills if own.values.dtype.kind == "f")
        self._fractional = {name for name in filled if self._may_have_gaps(name, reading)}

    def extended(
        self, piece: Piece, new: Mapping[str, Any], cells: pa.RecordBatch | None = None
    ) -> pa.Table:
        """A piece's rows, or `cells` in their place, and new columns, whose names give way to the
        table's own. If those are only for the rows that are not empty, the rest get blanks."""
        sheet, cells = self.sheet, piece.table.native if cells is None else cells
        new = {
            name: x if isinstance(x, pa.Array) else pa.array(x) for name, x in new.items()
        } or self._answers
        self._answers = {name: x[:0] for name, x in new.items()}
        columns = [x.field(0) if x.type == MIXED else x for x in cells.columns]
        names, metadata = header.names_of([*sheet.names, *new]), None
        if output.is_parquet(self._path):
            columns = list(map(self._typed, sheet.names, columns))
            metadata = sheet.file.metadata.metadata if sheet.file.parts else None
        if sheet.file.parts or (any(sheet.file.titles) and not output.is_parquet(self._path)):
            names[: len(sheet.names)] = sheet.file.titles
        answers = [_spread(x, piece) for x in new.values()]
        fields = [field.with_type(x.type) for field, x in zip(cells.schema, columns, strict=True)]
        fields += [pa.field("", x.type) for x in answers]
        named = [field.with_name(name) for field, name in zip(fields, names, strict=True)]
        return pa.table([*columns, *answers], schema=pa.schema(named, metadata))

    def write(self, pieces: Iterable[pa.Table]) -> None:
        file, decimal = self.sheet.file, self.sheet.dialect.decimal or self.sheet.survey.mark or "."
        has_mark = file.encoding.replace("_", "-").lower() not in ("utf-8", "utf8", "ascii")
        write(
            pieces,
            self._path,
            output.Style(file.separator or ",", decimal, has_mark, not self._verbatim),
        )

    def _typed(self, name: str, cells: pa.Array) -> pa.Array:
        """In Parquet, text that is plain numbers belongs as numbers."""
        self._types = self._lossless_types() if self._types is None else self._types
        return _cast(cells, self._types[name]) if name in self._types else cells

    def _lossless_types(self) -> dict[str, pa.DataType]:
        """In one pass, each column keeps those of its types that every piece suits."""
        sheet, candidates = self.sheet, {}
        for name in (sheet.names[place] for place in sheet.file.untyped):
            patterns = {} if name in self._fractional else {pa.int64(): _WHOLE}
            if name in self._decimals:
                patterns[pa.float64()] = _DIGITS.format(self._decimals[name])
            if sheet.survey.tallies[name].n_numbers:
                candidates[name] = patterns

        def suited(cells: pa.RecordBatch, name: str) -> dict[pa.DataType, str]:
            return {
                kind: own for kind, own in candidates[name].items() if _suit(cells[name], kind, own)
            }

        for piece in sheet.pieces(names := list(candidates)) if candidates else ():
            candidates = dict(
                zip(names, gather(partial(suited, piece.table.native), names), strict=True)
            )
        return {name: next(iter(kinds)) for name, kinds in candidates.items() if kinds}

    def _may_have_gaps(self, name: str, reading: Reading) -> bool:
        counts = self.sheet.survey.tallies.get(name, Tally()).counts
        return bool(counts["blank"] or counts["word"]) or any(
            f.placeholders for f in reading.fields
        )


def write(pieces: Iterable[pa.Table], path: Path | None, style: output.Style) -> None:
    if count := output.write(pieces, path, style):
        messages.notify(
            f"{count:,} cell(s) that a spreadsheet would run as formulas got a leading apostrophe; "
            f"--verbatim leaves them as they are"
        )


def _suit(cells: pa.Array, kind: pa.DataType, pattern: str) -> bool:
    if pc.match_substring_regex(cells, pattern).false_count:
        return False
    if kind == pa.float64():
        return not pc.match_substring_regex(cells, _TOO_LONG).true_count
    try:
        return _cast(cells, kind) is not None
    except pa.ArrowInvalid:  # beyond 64 bits
        return False


def _cast(cells: pa.Array, kind: pa.DataType) -> pa.Array:
    return pc.replace_substring(pc.if_else(pc.equal(cells, ""), None, cells), ",", ".").cast(kind)


def _spread(answers: pa.Array, piece: Piece) -> pa.Array:
    if piece.kept is None or len(answers) == piece.table.n_rows:
        return answers
    places = np.full(piece.table.n_rows, -1)
    places[piece.kept] = np.arange(len(answers))
    return answers.take(pa.array(places, mask=places < 0))
