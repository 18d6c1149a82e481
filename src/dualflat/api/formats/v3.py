"""Format 3: each kind of object, and the attribute that each of its fields is kept in.

The fields' names are the format. An attribute may be renamed freely, here and in its class. A field
that goes, or changes its meaning, needs a new version and a reader for this one.
"""

import datetime
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from dualflat.api.formats.values import VALUES
from dualflat.families import Distribution
from dualflat.io.archive import Record
from dualflat.mixtures.mixture import Mixture
from dualflat.numeric.arrays import is_tensor, on_host


@dataclass(frozen=True)
class Kind:
    """An object that is made of its attributes. A field that ends in "?" may be absent."""

    path: str  # of its class, which is imported only when a file has one
    attributes: dict[str, str]

    @property
    def cls(self) -> Any:
        module, name = self.path.rsplit(".", 1)
        return getattr(importlib.import_module(f"dualflat.{module}"), name)

    def write(self, x: Any) -> dict[str, Any]:
        return {
            field.rstrip("?"): getattr(x, attribute)
            for field, attribute in self.attributes.items()
            if hasattr(x, attribute)
        }

    def read(self, /, **fields: Any) -> Any:
        found = {
            attribute: fields[field.rstrip("?")]
            for field, attribute in self.attributes.items()
            if not field.endswith("?") or field[:-1] in fields
        }
        if issubclass(self.cls, tuple):
            return self.cls(**found)
        x = self._blank(fields)
        for attribute, value in found.items():
            object.__setattr__(x, attribute, value)
        return x

    def _blank(self, fields: dict[str, Any]) -> Any:
        return object.__new__(self.cls)


class Named(Kind):
    """Names and levels such as pandas's intervals are kept as text, by which they later match."""

    def write(self, x: Any) -> dict[str, Any]:
        levels = tuple(map(_label, x.levels))
        return super().write(x) | {"name": _label(x.name), "levels": levels}


@dataclass(frozen=True)
class Estimator(Kind):
    """It also has the `settings` that it is made with."""

    # Settings that an earlier file lacks, with the values that give the answers that it gave
    formerly: Mapping[str, Any] | None = None

    def write(self, x: Any) -> dict[str, Any]:
        if not all(
            field.endswith("?") or hasattr(x, own) for field, own in self.attributes.items()
        ):
            raise ValueError(
                f"this {type(x).__name__} is not fitted yet, so there is nothing to save"
            )
        given = x._to_save() if hasattr(x, "_to_save") else x.get_params(deep=False)
        settings = {name: _plain(value) for name, value in given.items()}
        settings.pop("device", None)  # the machine that opens it may have none
        if "checkpoint" in settings:  # a path of the machine that fitted it
            settings["checkpoint"] = None
        fields = {"settings": settings} | super().write(x)
        if isinstance(fields.get("mixture_columns"), list):
            fields["mixture_columns"] = list(map(_label, fields["mixture_columns"]))
        return fields

    def read(self, /, **fields: Any) -> Any:
        x = super().read(**fields)
        if hasattr(x, "_after_loading"):
            x._after_loading()
        return x

    def _blank(self, fields: dict[str, Any]) -> Any:
        return self.cls(**{**(self.formerly or {}), **fields["settings"]})


def _public(fields: str, suffix: str = "") -> dict[str, str]:
    """Fields that are named after documented attributes, or after those of a plain record."""
    return {field: field.rstrip("?") + suffix for field in fields.split()}


def _fitted(fields: str) -> dict[str, str]:
    return _public(fields, "_")


_COLUMNS = _fitted("schema n_features_in feature_names_in?")
_MIXTURE = _fitted(
    "mixture converged? collapsed? n_iter? n_samples_seen? log_likelihood? n_parameters?"
) | {"covariates?": "_covariates"}
_CLASSES = _COLUMNS | _fitted("classes class_count")
_TRAINED, _STORED = _CLASSES | {"model": "_model"}, _CLASSES | {"stored": "_stored"}

KINDS: dict[str, Kind] = {
    "MixtureModel": Estimator(
        "estimators.mixture_model.MixtureModel",
        _COLUMNS
        | _MIXTURE
        | _fitted("n_components background objective_trace candidates at_limit")
        | _fitted("columns mixture_columns")
        | {"groups": "_groups", "layout": "_layout", "rivals": "_rivals", "tails": "_tails"},
    ),
    "GaussianMixture": Estimator(
        "estimators.gaussian_mixture.GaussianMixture",
        _MIXTURE | _fitted("schema? n_features_in? feature_names_in? lower_bound? lower_bounds?"),
    ),
    "BayesianGaussianMixture": Estimator(
        "estimators.bayesian_mixture.BayesianGaussianMixture",
        _MIXTURE
        | _fitted("schema? n_features_in? feature_names_in? lower_bound? lower_bounds?")
        | _fitted("weight_concentration mean_precision degrees_of_freedom")
        | _fitted("weight_concentration_prior? mean_prior? mean_precision_prior?")
        | _fitted("degrees_of_freedom_prior? covariance_prior?"),
    ),
    "MixtureRegressor": Estimator(
        "estimators.regressor.MixtureRegressor",
        _COLUMNS
        | _fitted("weights n_components log_likelihood n_parameters converged collapsed n_iter")
        | _fitted("candidates")
        | {
            name: f"_{name}"
            for name in (
                "formula",
                "coef",
                "nuisance",
                "uncertainty",
                "covariates",
                "size",
                "notes",
            )
        },
    ),
    "MixtureOutlierDetector": Estimator(
        "estimators.outliers.MixtureOutlierDetector",
        _COLUMNS | _fitted("model? offset") | {"rarity?": "_rarity"},
        {"method": "single"},
    ),
    "BregmanKMeans": Estimator(
        "estimators.kmeans.BregmanKMeans",
        _COLUMNS
        | _fitted("cluster_centers labels? inertia? weights n_iter converged")
        | _fitted("smoothing temperature n_samples_seen?")
        | {"loss": "_loss", "sklearn_output_config?": "_sklearn_output_config"},
    ),
    "BregmanNeighbors": Estimator(
        "estimators.neighbors.BregmanNeighbors",
        _COLUMNS | _fitted("n_samples_fit algorithm") | {"loss": "_loss", "index": "_index"},
    ),
    "BayesianQDA": Estimator("classify.qda.BayesianQDA", _TRAINED),
    "RDA": Estimator("classify.rda.RDA", _TRAINED | _fitted("pooling shrinkage")),
    "MixtureClassifier": Estimator(
        "classify.mixtures.MixtureClassifier", _TRAINED | _fitted("mixtures log_likelihood?")
    ),
    "LocalBDA": Estimator("classify.local_bda.LocalBDA", _STORED, {"metric": "fixed"}),
    "LocalNearestMeans": Estimator("classify.hulls.LocalNearestMeans", _STORED),
    "HKNN": Estimator("classify.hulls.HKNN", _STORED),
    "DANN": Estimator("classify.votes.DANN", _STORED, {"metric_neighbors": "published"}),
    "SVMKNN": Estimator("classify.votes.SVMKNN", _STORED),
    "MinimumRiskKNN": Estimator("classify.votes.MinimumRiskKNN", _STORED),
    "ImageMixture": Estimator(
        "vision.images.ImageMixture", _fitted("mixture shape log_likelihood?")
    ),
    "SpeckleMixture": Estimator(
        "vision.ultrasound.SpeckleMixture", _fitted("mixture dynamic_range labels log_likelihood?")
    ),
    "ShapeIndex": Estimator(
        "vision.shape_index.ShapeIndex",
        _fitted("outlines neighbors? neighbor_divergences?") | {"tree": "_tree"},
    ),
    "Tree": Kind("vision.shape_index.Tree", _public("centres children members")),
    "Schema": Kind("data.schema.Schema", _public("fields library")),
    "Field": Named(
        "data.fields.Field",
        _public("name kind decimal unit placeholders levels low high has_bounds keeps_case reason")
        | _public("intervals?"),
    ),
    "Column": Named(
        "tables.columns.Column",
        _public("name family reason levels step low high whole piles limits is_hurdle power"),
    ),
    "Terms": Kind("data.terms.Terms", _public("role schema is_in_table")),
    "Design": Kind("tables.design.Design", _public("terms centre whitener units")),
    "Covariates": Kind("tables.covariates.Covariates", _public("design logits covariances")),
    "Formula": Kind(
        "tables.regression.Formula",
        _public("family design y offset trials is_exposure is_by_name baseline"),
    ),
    "Uncertainty": Kind(
        "tables.information.Uncertainty", _public("coef nuisance logits weights least")
    ),
    "Layout": Kind("tables.layout.Layout", _public("columns")),
    "Groups": Kind(
        "tables.groups.FittedModel",
        _public("model mixture scales component_groups") | {"stray": "background"},
    ),
    "Model": Kind(
        "tables.groups.ModelSpec",
        _public("family background rounding") | {"most_stray": "most_background"},
    ),
    "Background": Kind(
        "tables.background.Background", _public("supports centres scales frequencies")
    ),
    "Rounding": Kind("families.scale.Rounding", _public("steps scales")),
    "Logarithm": Kind("numeric.scales.Logarithm", {}),
    "Probit": Kind("numeric.scales.Probit", _public("low high")),
    "Power": Kind("numeric.scales.Power", _public("exponent origin unit")),
    "Tails": Kind("tables.tails.Tails", _public("mixtures surprises beyond worded")),
    "Rarity": Kind("tables.rarity.Rarity", _public("views mixtures known beyond")),
    "View": Kind("tables.rarity.View", _public("columns centres units is_compressed")),
    "Candidate": Kind(
        "tables.candidates.Candidate",
        _public("n_components covariance log_likelihood n_parameters bic icl sound")
        | _public("aic? evidence? entropy? smallest? has_tails? n_groups?"),
    ),
    "Scaler": Kind(
        "classify.scaling.Scaler",
        {"kind": "_kind", "exact": "_exact", "log_jacobian": "log_jacobian", "kept?": "_kept"}
        | {"middle?": "_middle", "extent?": "_extent", "reach?": "_reach", "factor?": "_factor"}
        | _public("encoding?"),
    ),
    "Encoding": Kind(
        "classify.encoding.Encoding",
        _public("columns categories incomplete means units correlations"),
    ),
    "TableDensities": Kind(
        "classify.automatic.TableDensities", _public("schema layout models prior")
    ),
    "Spectrum": Kind("classify.spectrum.Spectrum", _public("values vectors")),
    "Pooled": Kind(
        "classify.spectrum.Pooled",
        {"spectrum": "_spectrum", "ridge": "_ridge", "scale": "_scale"} | _public("log_jacobian"),
    ),
    "Prior": Kind("classify.qda.Prior", _public("matrix scale q")),
    "Shape": Kind(
        "classify.qda._Shape",
        {"map": "_map", "counts": "counts", "means": "_means", "units": "_units"}
        | {"log_dets": "_log_dets", "spectra": "_spectra"},
    ),
    "Students": Kind(
        "classify.qda._Students",
        {"scaler": "_scaler", "shape": "_shape", "prior": "prior", "estimate": "_estimate"},
    ),
    "Gaussians": Kind(
        "classify.rda._Gaussians",
        {"means": "_means", "counts": "_counts", "floor": "_floor", "spectra": "_spectra"},
    ),
    "Chosen": Kind(
        "classify.rda._Chosen",
        {
            "scaler": "_scaler",
            "gaussians": "_gaussians",
            "shrinkage": "_shrinkage",
            "prior": "_prior",
        },
    ),
    "Predictive": Kind("classify.mixtures._Predictive", {"parts": "_parts"}),
    "Densities": Kind(
        "classify.mixtures._Densities",
        {"scaler": "_scaler", "densities": "_densities", "prior": "_prior"},
    ),
}
READERS: dict[str, Callable[..., Any]] = {name: kind.read for name, kind in KINDS.items()}
READERS |= {name: read for name, (_, _, read) in VALUES.items()}
_NAMES = {f"dualflat.{kind.path}": name for name, kind in KINDS.items()}


def is_model(x: Any) -> bool:
    return isinstance(x, Mixture | Distribution) or isinstance(KINDS.get(_name_of(x)), Estimator)


def taken_apart(x: Any) -> Any:
    """A Record; or for a tensor, such as `labels_`, its array."""
    if is_tensor(x):
        return on_host(x)
    if name := _name_of(x):
        return Record(name, KINDS[name].write(x))
    for name, (classes, write, _) in VALUES.items():
        if isinstance(x, classes):
            return Record(name, write(x))
    raise ValueError(
        f"{x!r:.80} cannot be saved, as a model file holds no code and no foreign objects. Use "
        f"names, numbers, arrays, dicts, built-in generators and registered families"
    )


def _name_of(x: Any) -> str:
    return _NAMES.get(f"{type(x).__module__}.{type(x).__name__}", "")


def _label(label: Any) -> Any:
    if isinstance(label, tuple):
        return tuple(map(_label, label))
    return label if isinstance(label, str | int | float | datetime.date | None) else str(label)


def _plain(setting: Any) -> Any:
    if isinstance(setting, np.random.SeedSequence):
        return np.random.default_rng(setting)
    return np.asarray(setting) if hasattr(setting, "to_numpy") else setting
