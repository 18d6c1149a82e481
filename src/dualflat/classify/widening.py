"""A later chunk of training rows, whose categories may be new."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from typing import Any

import numpy as np

from dualflat.data.fields import Field
from dualflat.data.schema import Schema
from dualflat.data.tables import as_table, unwrapped
from dualflat.data.words import MOST_LEVELS
from dualflat.estimators import shell


def widened(estimator: Any, X: Any) -> tuple[Schema, Any]:
    """The schema with the chunk's new categories after the known ones, and the chunk's numbers."""
    estimator, schema = copy(estimator), shell.schema_of(estimator)
    if any(field.kind == "category" for field in schema.used):
        estimator.schema_ = schema.changed(_with_new_levels(schema, X))
    return shell.chunk_to_learn(estimator, X, True)


def _with_new_levels(schema: Schema, X: Any) -> Iterator[Field]:
    table = as_table(unwrapped(X))
    for field, place in zip(schema.used, schema.places(table), strict=True):
        cells = table.cells(place)
        while field.kind == "category" and len(field.levels) < MOST_LEVELS:
            is_new = np.isnan(field.values(cells)) & ~field.is_surely_missing(cells)
            label = cells.listed.labels[cells.listed.places[is_new.argmax()]]
            if not is_new.any() or label in field.levels:
                break
            field = replace(field, levels=(*field.levels, label))
        yield field
