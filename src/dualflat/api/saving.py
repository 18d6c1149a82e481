"""`save` and `load`."""

from typing import Any

from dualflat.api import formats
from dualflat.api.formats import v3
from dualflat.io import archive
from dualflat.io.atomic import PathLike


def save(model: Any, path: PathLike) -> None:
    """Write a model to one file, which appears whole or not at all.

    The file holds JSON and arrays, and no code. It holds none of the training rows, unless the
    model is made of them, as neighbour searches and local classifiers are.

    Parameters
    ----------
    model : fitted estimator, Mixture or Distribution
    path : str or path
        The file to write. The usual suffix is ".dualflat".

    Examples
    --------
    >>> from dualflat import GaussianMixture, load, save
    >>> model = GaussianMixture().fit([[0], [1], [5]])
    >>> save(model, "model.dualflat")
    >>> print(load("model.dualflat").means_.round(3))
    [[2.]]
    """
    if not v3.is_model(model):
        hint = "; it is save(model, path)" if isinstance(model, str) else ""
        raise TypeError(
            f"save takes a dualflat estimator, Mixture or Distribution, not a "
            f"{type(model).__name__}{hint}"
        )
    archive.write(path, model, v3.taken_apart)


def load(path: PathLike) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one.

    Unlike a pickle, the file is only read, and nothing in it is executed.

    Parameters
    ----------
    path : str or path

    Returns
    -------
    fitted estimator, Mixture or Distribution

    Examples
    --------
    >>> from dualflat import families, load, save
    >>> save(families.Poisson().at(rate=3), "counts.dualflat")
    >>> load("counts.dualflat")
    Poisson().at(rate=3.)
    """
    model = archive.read(path, formats.put_together)
    if not v3.is_model(model):
        raise ValueError(f"{path} holds no model")
    return model
