"""The kinds of object that a model file can hold, and their fields.

The names here are the format. Released files must always open, so a field that is renamed or
added in the code needs a migration, and tests/api/version_1 holds us to that.
"""

import datetime
import functools
import importlib
import inspect
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from dualflat.families import Distribution, Family, Independent, Product, registry
from dualflat.geometry.generator import Conjugate, Generator
from dualflat.geometry.losses import Divergence
from dualflat.geometry.named_losses import as_loss
from dualflat.geometry.registry import GENERATORS
from dualflat.geometry.simplex import OnSimplex
from dualflat.io.archive import Record, Unavailable
from dualflat.mixtures.mixture import Mixture
from dualflat.neighbors.index import Index
from dualflat.numeric.arrays import is_tensor, on_host
from dualflat.numeric.domains import Domain

_COLUMNS = "n_features_in_ feature_names_in_?"
_FITTED = f"{_COLUMNS} mixture_ converged_? collapsed_? n_iter_? n_samples_seen_?"
_CLASSES = f"{_COLUMNS} classes_ class_count_"

# Each kind's class, and the attributes that make it up. A field is named as its attribute, less
# the underscores at either end, and "?" marks one that may be absent.
_ESTIMATORS = {
    "MixtureModel": (
        "estimators.mixture_model",
        f"{_FITTED} n_components_ background_ objective_trace_ candidates_ at_limit_ columns_ "
        f"mixture_columns_ _groups _layout _rivals _tails",
    ),
    "GaussianMixture": (
        "estimators.gaussian_mixture",
        "n_features_in_? feature_names_in_? mixture_ converged_? collapsed_? n_iter_? "
        "n_samples_seen_? lower_bound_? lower_bounds_?",
    ),
    "MixtureOutlierDetector": ("estimators.outliers", f"{_COLUMNS} model_ offset_"),
    "BregmanKMeans": (
        "estimators.kmeans",
        f"{_COLUMNS} _loss cluster_centers_ labels_? inertia_? weights_ n_iter_ converged_ "
        f"smoothing_ temperature_ n_samples_seen_? _sklearn_output_config?",
    ),
    "BregmanNeighbors": (
        "estimators.neighbors",
        f"{_COLUMNS} _loss _index n_samples_fit_ algorithm_",
    ),
    "BayesianQDA": ("classify.qda", f"{_CLASSES} _model"),
    "RDA": ("classify.rda", f"{_CLASSES} _model pooling_ shrinkage_"),
    "MixtureClassifier": ("classify.mixtures", f"{_CLASSES} _model mixtures_"),
    "LocalBDA": ("classify.local_bda", f"{_CLASSES} _stored"),
    "LocalNearestMeans": ("classify.hulls", f"{_CLASSES} _stored"),
    "HKNN": ("classify.hulls", f"{_CLASSES} _stored"),
    "DANN": ("classify.votes", f"{_CLASSES} _stored"),
    "SVMKNN": ("classify.votes", f"{_CLASSES} _stored"),
    "MinimumRiskKNN": ("classify.votes", f"{_CLASSES} _stored"),
    "ImageMixture": ("vision.images", "mixture_ shape_"),
    "SpeckleMixture": ("vision.ultrasound", "mixture_ dynamic_range_ labels_"),
    "ShapeIndex": ("vision.shape_index", "outlines_ _tree"),
}
_PARTS = {
    "Tree": ("vision.shape_index", "centres children members"),
    "Column": ("tables.columns", "name family reason levels step low high whole has_text missing"),
    "Layout": ("tables.layout", "columns backend"),
    "Groups": ("tables.groups", "model mixture stray logged"),
    "Model": ("tables.groups", "family background rounding most_stray"),
    "Background": ("tables.strays", "supports centres scales frequencies"),
    "Rounding": ("families.scale", "steps logged"),
    "Tails": ("tables.tails", "mixtures surprises beyond worded"),
    "Candidate": (
        "tables.selection",
        "n_components covariance log_likelihood n_parameters bic icl sound",
    ),
    "Scaler": (
        "classify.scaling",
        "_kind _exact log_jacobian _kept? _middle? _extent? _reach? _factor?",
    ),
    "Spectrum": ("classify.spectrum", "values vectors"),
    "Pooled": ("classify.spectrum", "_spectrum _ridge _scale log_jacobian"),
    "Prior": ("classify.qda", "matrix scale q"),
    "_Shape": ("classify.qda", "_map counts _means _units _log_dets _spectra"),
    "_Students": ("classify.qda", "_scaler _shape prior _estimate"),
    "_Gaussians": ("classify.rda", "_means _counts _floor _spectra"),
    "_Chosen": ("classify.rda", "_scaler _gaussians _shrinkage _prior"),
    "_Predictive": ("classify.mixtures", "_parts"),
    "_Densities": ("classify.mixtures", "_scaler _densities _prior"),
}
_OBJECTS = {name.strip("_"): (name, *entry) for name, entry in (_ESTIMATORS | _PARTS).items()}
_BIT_GENERATORS = "MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"


def is_model(value: Any) -> bool:
    return isinstance(value, Mixture | Distribution) or _kind_of(value) in _ESTIMATORS


def taken_apart(x: Any) -> Any:
    """A Record; or for a tensor, such as `labels_`, its array."""
    if is_tensor(x):
        return on_host(x)
    if (kind := _kind_of(x)) is not None:
        return Record(kind, _fields(kind, x))
    for kind, (classes, fields, _) in _VALUES.items():
        if isinstance(x, classes):
            return Record(kind, fields(x))
    raise ValueError(
        f"{x!r:.80} cannot be saved, as a model file holds no code and no foreign objects. Use "
        f"names, numbers, arrays, dicts, built-in generators and registered families"
    )


def put_together(record: Record) -> Any:
    kind, fields = record
    if kind in _VALUES:
        return _VALUES[kind][2](**fields)
    if kind not in _OBJECTS:
        raise Unavailable(f"holds a {kind!r:.60}, which this release lacks; upgrade dualflat")
    cls, attributes = _class(kind), _attributes(kind)
    if issubclass(cls, tuple):
        return cls(**fields)
    x = cls(**fields["settings"]) if kind in _ESTIMATORS else object.__new__(cls)
    for attribute, is_optional in attributes.items():
        if attribute.strip("_") in fields or not is_optional:
            object.__setattr__(x, attribute, fields[attribute.strip("_")])
    return x


def _kind_of(x: Any) -> str | None:
    kind = type(x).__name__.strip("_")
    return kind if kind in _OBJECTS and type(x) is _class(kind) else None


def _class(kind: str) -> Any:
    name, module, _ = _OBJECTS[kind]
    return getattr(importlib.import_module(f"dualflat.{module}"), name)


def _attributes(kind: str) -> dict[str, bool]:
    return {name.rstrip("?"): name.endswith("?") for name in _OBJECTS[kind][2].split()}


def _fields(kind: str, x: Any) -> dict[str, Any]:
    fields, attributes = {}, _attributes(kind)
    if kind in _ESTIMATORS:
        if not all(is_optional or hasattr(x, name) for name, is_optional in attributes.items()):
            raise ValueError(f"this {kind} is not fitted yet, so there is nothing to save")
        fields["settings"] = x._to_save() if hasattr(x, "_to_save") else x.get_params(deep=False)
        fields["settings"] = {name: _plain(value) for name, value in fields["settings"].items()}
        if "checkpoint" in fields["settings"]:  # a path of the machine that fitted it
            fields["settings"]["checkpoint"] = None
    elif kind == "Column":  # such as pandas's intervals, which later match by their text
        plain = str | int | float | datetime.date
        x = replace(x, levels=tuple(v if isinstance(v, plain) else str(v) for v in x.levels))
    return fields | {name.strip("_"): getattr(x, name) for name in attributes if hasattr(x, name)}


def _plain(setting: Any) -> Any:
    if isinstance(setting, np.random.SeedSequence):
        return np.random.default_rng(setting)
    return np.asarray(setting) if hasattr(setting, "to_numpy") else setting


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
    return Mixture.unchecked(weights, Mixture(weights, components).components)


def _named(*names: str) -> Callable[[Any], dict[str, Any]]:
    return lambda x: {name: getattr(x, name) for name in names}


# Values with checks of their own: their classes, their fields, and the way back.
_VALUES: dict[str, tuple[Any, Callable[[Any], dict[str, Any]], Callable[..., Any]]] = {
    "Mixture": (Mixture, _named("weights", "components"), _mixture),
    "Distribution": (Distribution, Distribution.stored, Distribution.restored),
    "Family": (Family, _family_fields, _family),
    "Generator": (Generator, _generator_fields, _generator),
    "Loss": (
        Divergence,
        lambda loss: dict(zip(("kind", "side", "options", "ndim"), loss.recipe[1], strict=True)),
        as_loss,
    ),
    "Index": (Index, lambda x: {"loss": x.loss, "stored": x.stored, "tree": x.has_tree}, Index),
    "Interval": (Domain, _named("low", "high", "whole"), functools.partial(Domain, "")),
    "Sparse": (sparse.csr_array, _named("data", "indices", "indptr", "shape"), _sparse),
    "Random": (np.random.Generator | np.random.RandomState, _random_fields, _random),
    "Library": (nw.Implementation, _named("value"), nw.Implementation),
}
