"""Format 1: a reader for each kind of object, with the fields that it had.

These lists never change. When a class does, its reader here makes the new object of the old fields.
Format 1 had no schema, so one is made of what the model knew of its columns.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw

from dualflat.api.formats import v2
from dualflat.data.fields import Field
from dualflat.data.schema import Schema, placeholders_of

Reader = Callable[..., Any]


def _picked(names: str, fields: dict[str, Any]) -> dict[str, Any]:
    """A name that ends in "?" may be absent."""
    wanted = {name.rstrip("?"): name.endswith("?") for name in names.split()}
    return {
        name: fields[name] for name, may_lack in wanted.items() if name in fields or not may_lack
    }


def _unchanged(kind: str, names: str) -> Reader:
    return lambda **fields: v2.READERS[kind](**_picked(names, fields))


def _of_numbers(kind: str, names: str) -> Reader:
    """An estimator all of whose columns were numbers."""

    def read(**fields: Any) -> Any:
        fields = _picked(f"settings n_features_in? feature_names_in? {names}", fields)
        known = {"schema": _numbers(fields)} if "n_features_in" in fields else {}
        return v2.READERS[kind](**fields, **known)

    return read


def _numbers(fields: dict[str, Any]) -> Schema:
    names, missing = fields.get("feature_names_in"), fields["settings"].get("missing_values")
    if names is None and missing is None:
        return Schema()
    width = fields["mixture"].n_columns if names is None else len(names)
    return Schema(
        tuple(
            Field(name, decimal=None, unit=None, placeholders=placeholders_of(missing, name))
            for name in (range(width) if names is None else names.tolist())
        ),
        None if names is None else nw.Implementation.UNKNOWN,
    )


class _Column(NamedTuple):
    """What has since been parted between the model of a column and the reading of it."""

    column: Any
    field: Field


def _column(*, missing: tuple[Any, ...], **fields: Any) -> _Column:
    c = v2.READERS["Column"](**_picked("name family reason levels step low high whole", fields))
    if c.family is None:
        return _Column(c, Field(c.name, "unused", reason=c.reason))
    kind = "count" if c.family in ("poisson", "negative_binomial") else "number"
    kind = "category" if c.family == "categorical" and not c.whole else kind
    return _Column(c, Field(c.name, kind, None, None, missing, c.levels, c.low, c.high))


def _layout(columns: tuple[_Column, ...], backend: Any) -> tuple[Any, Schema]:
    layout = v2.READERS["Layout"](columns=tuple(old.column for old in columns))
    return layout, Schema(tuple(old.field for old in columns), backend)


def _mixture_model(*, columns: list[_Column], layout: Any, **fields: Any) -> Any:
    fields = _picked(
        f"settings n_features_in feature_names_in? {_MIXTURE} n_components background "
        f"objective_trace candidates at_limit mixture_columns groups rivals tails",
        fields,
    )
    layout, schema = layout or (None, _numbers(fields))
    new = {"columns": [old.column for old in columns], "layout": layout, "schema": schema}
    return v2.READERS["MixtureModel"](**fields, **new)


def _outlier_detector(**fields: Any) -> Any:
    fields = _picked("settings n_features_in feature_names_in? model offset", fields)
    return v2.READERS["MixtureOutlierDetector"](**fields, schema=fields["model"].schema_)


_MIXTURE = "mixture converged? collapsed? n_iter? n_samples_seen?"
_ESTIMATORS = {
    "GaussianMixture": f"{_MIXTURE} lower_bound? lower_bounds?",
    "BregmanKMeans": "loss cluster_centers labels? inertia? weights n_iter converged smoothing "
    "temperature n_samples_seen? sklearn_output_config?",
    "BregmanNeighbors": "loss index n_samples_fit algorithm",
    "BayesianQDA": "classes class_count model",
    "RDA": "classes class_count model pooling shrinkage",
    "MixtureClassifier": "classes class_count model mixtures",
    "LocalBDA": "classes class_count stored",
    "LocalNearestMeans": "classes class_count stored",
    "HKNN": "classes class_count stored",
    "DANN": "classes class_count stored",
    "SVMKNN": "classes class_count stored",
    "MinimumRiskKNN": "classes class_count stored",
}
_OTHERS = {
    "ImageMixture": "settings mixture shape",
    "SpeckleMixture": "settings mixture dynamic_range labels",
    "ShapeIndex": "settings outlines tree",
    "Tree": "centres children members",
    "Groups": "model mixture stray logged",
    "Model": "family background rounding most_stray",
    "Background": "supports centres scales frequencies",
    "Rounding": "steps logged",
    "Tails": "mixtures surprises beyond worded",
    "Candidate": "n_components covariance log_likelihood n_parameters bic icl sound",
    "Scaler": "kind exact log_jacobian kept? middle? extent? reach? factor?",
    "Spectrum": "values vectors",
    "Pooled": "spectrum ridge scale log_jacobian",
    "Prior": "matrix scale q",
    "Shape": "map counts means units log_dets spectra",
    "Students": "scaler shape prior estimate",
    "Gaussians": "means counts floor spectra",
    "Chosen": "scaler gaussians shrinkage prior",
    "Predictive": "parts",
    "Densities": "scaler densities prior",
    "Mixture": "weights components",
    "Distribution": "family shape params source",
    "Family": "name arguments",
    "Generator": "name arguments",
    "Loss": "kind side options ndim",
    "Index": "loss stored tree",
    "Interval": "low high whole",
    "Sparse": "data indices indptr shape",
    "Random": "state legacy",
    "Library": "value",
}
READERS: dict[str, Reader] = {
    "MixtureModel": _mixture_model,
    "MixtureOutlierDetector": _outlier_detector,
    "Column": _column,
    "Layout": _layout,
    **{kind: _of_numbers(kind, names) for kind, names in _ESTIMATORS.items()},
    **{kind: _unchanged(kind, names) for kind, names in _OTHERS.items()},
}
