"""Values that have checks of their own, and so are saved by what they are made from."""

import functools
import inspect
from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from dualflat.catalogue.lookup import as_loss, member_loss
from dualflat.families import Distribution, Family, Independent, Product, registry
from dualflat.geometry.generator import Conjugate, Generator
from dualflat.geometry.losses import Divergence
from dualflat.geometry.registry import GENERATORS
from dualflat.geometry.simplex import OnSimplex
from dualflat.io.archive import Unavailable
from dualflat.mixtures.mixture import Mixture, unchecked_mixture
from dualflat.neighbors.index import Index
from dualflat.numeric.domains import Domain

_BIT_GENERATORS = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"


def _arguments(x: Any) -> dict[str, Any]:
    """What its class was called with."""
    try:
        return {name: getattr(x, name) for name in inspect.signature(type(x)).parameters}
    except AttributeError as error:
        raise ValueError(
            f"{type(x).__name__} cannot be saved unless it keeps each argument as an attribute of "
            f"the same name, as a dataclass does: {error}"
        ) from None


def _family_fields(family: Family) -> dict[str, Any]:
    if type(family) is Independent:
        return {"name": "independent", "arguments": {"family": family.base, "d": family.d}}
    if type(family) is Product:
        factors = list(zip(family.factors, family.widths, strict=True))
        return {"name": "product", "arguments": {"factors": factors}}
    if registry.class_named(family.name) is not type(family):
        raise ValueError(
            f"{type(family).__name__} cannot be saved, as a file holds only a family's name; "
            f"decorate the class with @families.register()"
        )
    return {"name": family.name, "arguments": _arguments(family)}


def _family(name: str, arguments: dict[str, Any]) -> Family:
    if (kind := Independent if name == "independent" else registry.class_named(name)) is None:
        raise Unavailable(f"needs the family {name!r:.60}; import the code that registers it first")
    return kind(**arguments)


_GENERATORS = GENERATORS | {"on_simplex": OnSimplex}


def _generator_fields(g: Generator) -> dict[str, Any]:
    for name, kind in _GENERATORS.items():
        if type(g) is kind:
            return {"name": name, "arguments": _arguments(g)}
    if isinstance(g, Conjugate) or type(g.conjugate) in _GENERATORS.values():
        return {"name": "conjugate", "arguments": {"primal": g.conjugate}}
    raise ValueError(f"{g!r} cannot be saved: it is made of functions, and a file holds no code")


def _generator(name: str, arguments: dict[str, Any]) -> Generator:
    return arguments["primal"].conjugate if name == "conjugate" else _GENERATORS[name](**arguments)


def _loss_fields(loss: Divergence) -> dict[str, Any]:
    """Arrays have their number of axes, and Distributions a typical member."""
    points = "ndim" if loss.members is None else "typical"
    return dict(zip(("kind", "side", "options", points), loss.recipe[1], strict=True))


def _loss(**fields: Any) -> Divergence:
    return member_loss(**fields) if "typical" in fields else as_loss(**fields)


def _random_fields(rng: np.random.Generator | np.random.RandomState) -> dict[str, Any]:
    if isinstance(rng, np.random.RandomState):
        return {"state": rng.get_state(legacy=False), "legacy": True}
    return {"state": rng.bit_generator.state, "legacy": False}


def _random(state: dict[str, Any], legacy: bool) -> Any:
    bits = getattr(np.random, _BIT_GENERATORS[_BIT_GENERATORS.index(state["bit_generator"])])()
    if state["bit_generator"] == "MT19937" and not 0 <= state["state"]["pos"] <= 624:
        raise ValueError("the random state is out of range")
    bits.state = state
    return np.random.RandomState(bits) if legacy else np.random.Generator(bits)


def _sparse(data: Any, indices: Any, indptr: Any, shape: tuple[int, int]) -> Any:
    table = sparse.csr_array((data, indices, indptr), shape)
    table.check_format()
    return table


def _mixture(weights: Any, components: Distribution) -> Mixture:
    """The weights stay as they were: those of a fit with a background sum to less than 1."""
    return unchecked_mixture(weights, Mixture(weights, components).components)


def _named(*names: str) -> Callable[[Any], dict[str, Any]]:
    return lambda x: {name: getattr(x, name) for name in names}


# For each kind: its classes, a function that gives its fields, and one that reads them.
VALUES: dict[str, tuple[Any, Callable[[Any], dict[str, Any]], Callable[..., Any]]] = {
    "Mixture": (Mixture, _named("weights", "components"), _mixture),
    "Distribution": (Distribution, Distribution.stored, Distribution.restored),
    "Family": (Family, _family_fields, _family),
    "Generator": (Generator, _generator_fields, _generator),
    "Loss": (Divergence, _loss_fields, _loss),
    "Index": (Index, lambda x: {"loss": x.loss, "stored": x.stored, "tree": x.has_tree}, Index),
    "Interval": (Domain, _named("low", "high", "whole"), functools.partial(Domain, "")),
    "Sparse": (sparse.csr_array, _named("data", "indices", "indptr", "shape"), _sparse),
    "Random": (np.random.Generator | np.random.RandomState, _random_fields, _random),
    "Library": (nw.Implementation, _named("value"), nw.Implementation),
}
