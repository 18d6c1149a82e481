"""The least likely rows of a table, for the report."""

from typing import Any, NamedTuple

import numpy as np

from dualflat.cli.chosen import Chosen
from dualflat.data.schema import Values
from dualflat.estimators.mixture_model import MixtureModel
from dualflat.numeric.messages import row_number
from dualflat.tables.blame import surprise_by_column

_UNUSUAL, _WIDEST = 10, 40  # rows and columns


def unusual_rows(chosen: Chosen, model: MixtureModel, shows_rows: bool) -> dict[str, Any]:
    """The least likely rows, and in each the column that counts most."""
    schema, names = (
        chosen.values.schema.select(chosen.used),
        [name for name in model.mixture_columns_ if name in chosen.columns],
    )
    shown = [name for name in chosen.sheet.names if name in (*names, *chosen.described)]
    shown = shown[: _WIDEST * shows_rows]
    found, start = list[_Unusual](), 0
    for piece, values, weights in chosen.pieces(schema):
        tails = model.tail_probability(values)
        tails = tails if weights is None else np.where(weights == 0, 1, tails)
        first = start if chosen.sheet.file.parts else piece.rows
        for i in np.argsort(tails, kind="stable")[:_UNUSUAL]:
            found.append(
                _Unusual(tails[i], row_number(first, i), start + i, values.take(np.array([i])))
            )
        found, start = sorted(found, key=lambda row: row[:2])[:_UNUSUAL], start + len(values)
    X = Values.joined([row.values for row in found])
    culprits = _culprits(model, X, names) if 1 < len(names) <= _WIDEST else [None] * len(X)
    cells = _cells(chosen, shown, [row.position for row in found])
    rows = zip(found, model.predict(X), culprits, cells, strict=True)
    return {"names": shown, "rows": [(row.number + 1, row.tail, *rest) for row, *rest in rows]}


class _Unusual(NamedTuple):
    tail: float
    number: int  # in the table
    position: int  # among the rows that are not empty
    values: Values


def _cells(chosen: Chosen, names: list[str], positions: list[int]) -> list[dict[str, Any]]:
    """Some rows as they were written."""
    rows: dict[int, dict[str, Any]] = {position: {} for position in positions}
    start = 0
    for table, *_ in chosen.sheet.filled_pieces(names) if names else ():
        for position in (own for own in positions if 0 <= own - start < table.n_rows):
            for name in names:
                cell = table.native[name][position - start].as_py()
                rows[position][name] = next(iter(cell.values())) if isinstance(cell, dict) else cell
        start += table.n_rows
    return list(rows.values())


def _culprits(model: MixtureModel, X: Values, names: list[str]) -> list[str | None]:
    try:
        blame = surprise_by_column(lambda own: -np.log(model.tail_probability(own)), X, names)
        return [names[i] for i in blame.argmax(axis=1)]
    except ValueError:  # the family takes no gaps
        return [None] * len(X)
