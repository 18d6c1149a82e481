"""Each divergence does what its declaration says, and no more."""

import numpy as np
import pytest
from closures import closures
from numpy.testing import assert_allclose

from dualflat import Mixture, divergence, families, pairwise
from dualflat.catalogue.declarations import ALL_SIDES, DIVERGENCES
from dualflat.catalogue.lookup import as_loss

SETTINGS = {"alpha": 0.3, "beta": 1.5, "matrix": np.eye(3), "f": lambda u: (u - 1) ** 2}
ROWS = np.array([[0.2, 0.3, 0.5], [0.6, 0.3, 0.1]])
MEMBERS = families.Categorical().at(p=ROWS)
# Mixtures of categoricals are categoricals, so every form of a divergence has the same value.
MIXTURES = [Mixture(row, families.Categorical().at(p=np.eye(3))) for row in ROWS]


@pytest.mark.parametrize("name", DIVERGENCES)
def test_all_the_forms_of_a_divergence_agree(name):
    own = DIVERGENCES[name]
    options = {key: SETTINGS[key] for key in own.options if key in SETTINGS}
    if not (own.arrays or own.distributions):
        with pytest.raises(ValueError, match="no divergence between arrays"):
            pairwise(ROWS, name)
        return
    ndim = 2 if name in ("logdet", "von_neumann") else 1
    points = ROWS if ndim == 1 else ROWS[..., None] * np.eye(3)
    table = pairwise(points, name, **options)
    is_plain = name in ("squared_euclidean", "mahalanobis", "bregman")
    assert is_plain or np.isclose(table[0, 1], table[1, 0]) == own.is_symmetric
    for use, operands in (own.distributions, MEMBERS), (own.mixtures, MIXTURES):
        if name == "jensen":  # whose generator is KL's for arrays, and the family's for the others
            assert_allclose(divergence(*operands, name), -np.log(np.sqrt(ROWS.prod(axis=0)).sum()))
        elif use:
            assert_allclose(divergence(*operands, name, **options), table[0, 1], 1e-7)
        elif not own.mixtures:
            with pytest.raises(ValueError, match="no divergence between"):
                divergence(*operands, name, **options)
    if not own.loss:
        with pytest.raises(ValueError, match="divergence must be one of"):
            as_loss(name, "right", options, ndim)
        return
    for side in ALL_SIDES[: 2 if name == "renyi" else 3]:
        loss = as_loss(name, side, options, ndim)
        assert loss.has_centroid == (side in own.centroid_sides)
        assert name == "f" or not closures(loss)
        both = table if own.is_symmetric and name != "l2" else table + table.T
        expected = {"right": table, "left": table.T, "symmetric": both}[side]
        rows = loss.prepared(loss.flat(points))
        assert_allclose(loss.table(rows, rows), expected, 1e-9, 1e-15)
