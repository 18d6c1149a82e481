"""Models of awkward tables as format 1 saved them, and the rows that each was asked about.

The files in api/version_1/tables were written by the last commit of that format, 3955d5c.
"""

import numpy as np
import pandas as pd
import polars as pl

import dualflat as df

_t = np.arange(90)
_group = _t % 3
TABLE = pd.DataFrame(
    {
        "dose": np.exp(_group + np.sin(7.0 * _t) / 3).round(3),
        "lab": np.where(
            _t % 11 == 0, "<0.5", (5 * _group + np.cos(_t * _t) + 2).round(2).astype(str)
        ),
        "visits": _t * _t % 7 * (1 + _group) + _t % 2,
        "rating": 1 + _group + _t % 2,
        "on": _t % 4 > 0,
        "region": pd.Categorical(np.array(["NA", "EU", "Zürich"])[(_t // 2 + _group) % 3]),
        "answer": np.where(_t == 5, "once", np.array(["yes", "Yes", "no", "none"])[_t % 4]),
        "code": np.array(["01", "02", "10"])[_t % 3],
        "dial": np.array([0.5, 1.5])[_t // 3 % 2],
        "same": 7.0,
    }
)
ASKED = TABLE[:12].assign(
    dose=TABLE.dose.mask(_t == 2),
    rating=TABLE.rating.mask(_t == 3, 9).mask(_t == 6),
    visits=TABLE.visits.mask(_t == 4, -1).mask(_t == 8, -9),
)
NUMBERS = TABLE[["dose", "visits", "rating", "same"]]
_SETTINGS = {
    "column_families": {"dial": "categorical"},
    "missing_values": {"answer": "none", "visits": -9},
    "random_state": 0,
}
_POLARS = pl.DataFrame(TABLE.drop(columns="region").to_dict("list"))

MAKERS = {
    "frame": (lambda: df.MixtureModel(2, "auto", **_SETTINGS).fit(TABLE), ASKED),
    "polars": (lambda: df.MixtureModel(2, "auto", **_SETTINGS).fit(_POLARS), _POLARS[:12]),
    "array": (
        lambda: df.MixtureModel(2, "auto", random_state=0).fit(NUMBERS.to_numpy()),
        ASKED[NUMBERS.columns].to_numpy(),
    ),
    "placeholders": (
        lambda: df.MixtureModel(2, "normal", missing_values={"visits": -9}, random_state=0).fit(
            TABLE[["dose", "visits"]]
        ),
        ASKED[["dose", "visits"]],
    ),
}


def answers(model, asked):
    methods = "predict_proba", "score_samples", "tail_probability"
    found = {name: getattr(model, name)(asked).tolist() for name in methods}
    return found | {"impute": np.asarray(model.impute(asked), dtype=object)[:, 0].tolist()}
