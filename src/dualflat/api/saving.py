"""`save` and `load`."""

from typing import Any

from dualflat.api import formats
from dualflat.api.formats import v3
from dualflat.io import archive
from dualflat.io.atomic import PathLike


def save(model: Any, path: PathLike) -> None:
    """Write a fitted estimator, a Mixture or a Distribution to one file, whole or not at all.

    The file holds JSON and arrays, and no code. Of the training rows it holds none, unless the
    model is made of them, as neighbour searches and local classifiers are.
    """
    if not v3.is_model(model):
        hint = "; it is save(model, path)" if isinstance(model, str) else ""
        raise TypeError(
            f"save takes a dualflat estimator, Mixture or Distribution, not a "
            f"{type(model).__name__}{hint}"
        )
    archive.write(path, model, v3.taken_apart)


def load(path: PathLike) -> Any:
    """What `save` wrote. Nothing in the file is executed."""
    model = archive.read(path, formats.put_together)
    if not v3.is_model(model):
        raise ValueError(f"{path} holds no model")
    return model
