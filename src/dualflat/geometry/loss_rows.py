"""The checks that make a user's points the rows of a loss."""

from typing import Any

import numpy as np

from dualflat.engine.threads import gather
from dualflat.geometry.evaluate import are_distributions
from dualflat.geometry.losses import Divergence
from dualflat.neighbors.loss import touches
from dualflat.numeric import checks
from dualflat.numeric.arrays import Matrix
from dualflat.numeric.domains import off_edges


def point_ndim(X: Any, name: str = "X") -> int:
    """2 for a stack of matrices, and 1 for a table."""
    if are_distributions(X):
        raise TypeError(f"{name} must be an array here, like the other points, and no Distribution")
    return 2 if len(getattr(X, "shape", None) or checks.as_numbers(X, "X").shape) == 3 else 1


def as_rows(X: Any, loss: Divergence, name: str = "X") -> Matrix:
    """The checked points of X, one flat row each. They are copied only if they have to be."""
    if loss.members is not None:
        rows = np.atleast_2d(loss.members.checked(X, name))
        if rows.ndim > 2 or not len(rows):
            raise ValueError(
                f"{name} must be a batch with one axis, not of shape {rows.shape[:-1]}"
            )
        return rows
    is_stack = point_ndim(X, name) == 2
    if loss.ndim == 2:
        stack = checks.as_floats(X, name)
        if stack.ndim != 3 or stack.shape[1] != stack.shape[2] or not stack.size:
            raise ValueError(
                f"{loss.name} needs a stack of square matrices, but {name} has shape {stack.shape}"
            )
        checks.as_table(loss.flat(stack), name)
        checks.check_values(stack, loss.domain, 2, loss.name, name)
        return loss.flat(loss.domain.tidy(stack) if loss.domain.tidy else stack)
    if is_stack:
        raise ValueError(
            f"{name} is a stack of matrices, and {loss.name} is a divergence on vectors; "
            f"use 'logdet' or 'von_neumann', or flatten them"
        )
    table = checks.as_table(X, name, mapper=gather, within=loss.domain, owner=loss.name)
    return loss.prepared(np.asarray(table) if isinstance(table, np.ndarray) else table)


def check_off_edge(table: Matrix, loss: Divergence, name: str = "X") -> None:
    """Raise if the loss puts a row in the slot where a 0 makes it infinite."""
    if loss.members is not None and (loss.point_edges or not loss.centre_edges):
        loss.members.check_interior(table, name, f"{loss.name} on this side")
    if touches(table, loss.point_edges):
        text = (
            "values off the edge of its domain on this side, or nearly every centre is infinitely "
            "far ('kl' on the right side and 'jensen_shannon' take such rows)"
        )
        checks.check_table(table, off_edges(loss.point_edges, text), loss.name, name)
