"""What the schema makes of a table, with no model fitted."""

import warnings

import numpy as np

from dualflat import Chunks
from dualflat.data.learning import Wanted
from dualflat.engine.sources import reading
from dualflat.engine.sources.dispatch import as_source


def read(X, wanted="any"):
    """Its schema, its columns of numbers and codes, and the warnings."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        source = as_source(Chunks(X) if hasattr(X, "filled_pieces") else X)
        schema, found, _ = reading.read(source or X, None, Wanted(wanted))[:3]
        if source:
            found = np.vstack(found.fold(lambda chunk: [np.asarray(chunk.data)], list.__add__))
    return schema, np.asarray(found).T, "\n".join(str(warning.message) for warning in caught)


def values(X):
    """Of a file, by column: numbers or text, with None for a missing value."""
    schema, columns, _ = read(X)
    numbers = dict(zip((field.name for field in schema.used), columns.tolist(), strict=True))
    with warnings.catch_warnings(action="ignore"):
        tables = [
            chunk.data
            for chunk in (X if isinstance(X, Chunks) else Chunks(X)).read(every_row=False)
        ]
    found = {}
    for place, field in enumerate(schema.fields):
        if field.kind == "number":
            found[field.name] = [None if x != x else x for x in numbers[field.name]]
            continue
        listed = [table.cells(place).listed for table in tables]
        cells = [own.labels[i] for own in listed for i in own.places]
        codes = numbers.get(field.name, [np.nan] * len(cells))
        found[field.name] = [
            field.levels[int(code)]
            if code == code
            else None
            if field.is_placeholder(cell)
            else cell
            for cell, code in zip(cells, codes, strict=True)
        ]
    return found


def told(X):
    return read(X)[2]
