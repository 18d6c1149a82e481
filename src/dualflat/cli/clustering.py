"""dualflat cluster"""

from pathlib import Path
from typing import Any

import numpy as np

from dualflat.api.saving import save
from dualflat.cli import messages, outputs, predicting
from dualflat.cli.chosen import Chosen
from dualflat.cli.inputs import assignment, value
from dualflat.estimators.kmeans import BregmanKMeans
from dualflat.numeric.arrays import Array
from dualflat.tables.contrasts import moments

_DECISIVE = 0.9  # a share of the total variance


def fitted(
    chosen: Chosen,
    k: int,
    divergence: str,
    parameters: list[str],
    standardises: bool,
    settings: dict[str, Any],
    client: Any,
) -> BregmanKMeans:
    given = {str(name): value(text) for name, text in map(assignment, parameters)}
    chosen.load_numbers()
    chosen.tell()
    for name in chosen.columns:
        if np.isnan(chosen.values[name]).any():
            raise ValueError(
                f"k-means takes no gaps, and {name!r} has some; dualflat fit does, and dualflat "
                f"predict --fill fills them"
            )
    divergence = divergence.replace("-", "_")
    if standardises:  # as a divergence, so that the centres and a saved model keep the units
        variances = _variances(chosen)
        divergence, given = (
            "mahalanobis",
            {"matrix": np.diag(1 / np.where(variances, variances, 1))},
        )
    elif divergence == "squared_euclidean":
        _tell_of_scales(chosen)
    model = BregmanKMeans(k, divergence, divergence_params=given or None, **settings)
    with messages.working("clustering"), chosen.located(client):
        X, weights = chosen.rows(client)
        return model.fit(X, sample_weight=weights)


def _variances(chosen: Chosen) -> Array:
    weights = np.ones(len(chosen.values)) if chosen.sample_weight is None else chosen.sample_weight
    return np.array(
        [
            moments(chosen.values[name][:, None], weights[:, None])[2].item()
            for name in chosen.columns
        ]
    )


def _tell_of_scales(chosen: Chosen) -> None:
    variances = _variances(chosen)
    if len(variances) > 1 and variances.max() > _DECISIVE * variances.sum():
        messages.notify(
            f"{chosen.columns[variances.argmax()]!r} has {variances.max() / variances.sum():.1%} "
            f"of the variance, so it all but decides the clusters. If that is due to its units, "
            f"pass --standardise"
        )


def conclude(
    chosen: Chosen,
    model: BregmanKMeans,
    model_path: Path | None,
    output: Path | None,
    verbatim: bool,
    as_json: bool,
) -> None:
    sheet, centres = chosen.sheet, model.cluster_centers_
    if model_path is not None:
        save(model, model_path)
    if output is not None:
        predicting.label(model, outputs.Output(sheet, output, verbatim), is_new=False)
    if as_json:
        clusters = [
            {
                "cluster": j,
                "share": share,
                "centre": dict(zip(chosen.columns, centres[j], strict=True)),
            }
            for j, share in enumerate(model.weights_)
        ]
        return messages.show_json(
            {"rows": sheet.n_rows, "inertia": model.inertia_, "clusters": clusters}
        )
    rows = [["", *(f"cluster {j}" for j in range(len(centres)))]]
    rows.append(["share", *(f"{share:.1%}" for share in model.weights_)])
    rows += [
        [name, *(f"{x:.5g}" for x in own)]
        for name, own in zip(chosen.columns, centres.T, strict=True)
    ]
    title = f"{len(centres)} cluster(s) in {sheet.n_rows:,} rows"
    messages.show(f"{title}; total {model.divergence} {model.inertia_:.6g}", rows)
