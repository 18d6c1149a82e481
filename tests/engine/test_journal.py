import numpy as np
import pytest
from members import blobs
from sklearn.base import clone
from source_cases import assert_same, fitted

from dualflat import BregmanKMeans, GaussianMixture, MixtureModel
from dualflat.io.journal import Journal

MODELS = [
    MixtureModel(3, n_init=1, random_state=0),
    MixtureModel("auto", "auto", max_components=2, random_state=0),
    BregmanKMeans(6, n_init=2, tol=0, random_state=0),
    BregmanKMeans(3, temperature=1, random_state=0),
]


@pytest.fixture
def notes(monkeypatch):
    """Counts the passes that are noted, and stops the fit after `limit` of them."""
    state, note = {"count": 0, "limit": None}, Journal.note

    def counted(*arguments):
        note(*arguments)
        state["count"] += 1
        if state["count"] == state["limit"]:
            raise KeyboardInterrupt

    monkeypatch.setattr(Journal, "note", counted)
    return state


@pytest.mark.long_if("automatic")
@pytest.mark.parametrize("model", MODELS, ids=["plain", "automatic", "k-means", "soft"])
@pytest.mark.parametrize("is_chunked", [False, True])
def test_a_stopped_fit_resumes_to_the_same_result(model, is_chunked, notes, tmp_path, rng):
    X = blobs(rng, 12_000, 2, 3, 1.5)[0]
    X = np.split(X, 3) if is_chunked else X
    expected, model = fitted(model, X), clone(model).set_params(checkpoint=tmp_path / "c")
    fitted(model, X)
    whole, notes["count"], notes["limit"] = notes["count"], 0, notes["count"] - 1
    with pytest.raises(KeyboardInterrupt):
        fitted(model, X)
    assert_same(fitted(clone(model), X), expected)
    assert notes["count"] <= whole + 3
    assert not (tmp_path / "c").exists()


def test_a_checkpoint_keeps_its_seed_and_serves_no_other_rows(notes, tmp_path, rng):
    X, notes["limit"] = rng.normal(size=(500, 2)), 5
    (tmp_path / "mine.txt").touch()
    model = GaussianMixture(3, n_init=1, tol=0, max_iter=8, checkpoint=tmp_path)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    with pytest.raises(ValueError, match="other rows"):
        model.fit(X + 1)
    with pytest.warns(match="converge"):
        model.fit(X)
    assert (notes["count"], [path.name for path in tmp_path.iterdir()]) == (9, ["mine.txt"])
