import datetime
import json
import pickle
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import released_tables
from saved_models import LABELS, MAKERS, MIXED, NAMED, X, answers, parts
from scipy import sparse
from sklearn.base import BaseEstimator

import dualflat as df
from dualflat import families, geometry, load, save
from dualflat.api import formats
from dualflat.families import registry
from dualflat.io import archive

VERSION_1 = Path(__file__).parent / "version_1"
VERSION_2, VERSION_3 = (VERSION_1.with_name(f"version_{n}") for n in (2, 3))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.dualflat"


@pytest.fixture
def again(path):
    return lambda model: (save(model, path), load(path))[1]


def rewritten(source, target, change):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            new.writestr(name, change(name, old.read(name)))


@pytest.mark.parametrize("name", MAKERS)
def test_a_model_comes_back_whole(name, again):
    model = MAKERS[name]()
    loaded = again(model)
    assert type(loaded) is type(model)
    assert repr(loaded) == repr(model)
    np.testing.assert_equal(answers(loaded), answers(model))
    assert {a for a in vars(model) if a[0] != "_"} == {a for a in vars(loaded) if a[0] != "_"}


def test_every_public_estimator_is_among_them():
    public = (getattr(module, name) for module in (df, df.vision) for name in module.__all__)
    kinds = {kind for kind in public if isinstance(kind, type) and issubclass(kind, BaseEstimator)}
    assert kinds <= {type(load(file)) for file in VERSION_2.glob("*.dualflat")}


@pytest.mark.parametrize(
    ("folder", "name"),
    [
        (old, file.stem)
        for old in (VERSION_1, VERSION_2)
        for file in sorted(old.glob("*.dualflat"))
        if file.stem in MAKERS
    ]
    + [(VERSION_3, name) for name in MAKERS],
    ids=lambda value: getattr(value, "name", value),
)
def test_released_files_still_give_their_answers(folder, name, again):
    expected = json.loads((folder / f"{name}.json").read_text())
    for model in (opened := load(folder / f"{name}.dualflat")), again(opened):
        found = answers(model)
        for method, values in expected.items():
            np.testing.assert_allclose(found[method], values, rtol=1e-3, atol=1e-6)


@pytest.mark.filterwarnings("ignore::dualflat.DataWarning")
@pytest.mark.parametrize("name", released_tables.MAKERS)
def test_version_1_reads_awkward_tables_as_it_did(name, again):
    expected = json.loads((VERSION_1 / f"tables/{name}.json").read_text())
    for model in (opened := load(VERSION_1 / f"tables/{name}.dualflat")), again(opened):
        found = released_tables.answers(model, released_tables.MAKERS[name][1])
        for method, values in expected.items():
            # Rows 3 and 4 have an unseen rating and a negative count, which were once scored as
            # if they were only missing. So is row 8 of the array, for which -9 is no placeholder.
            odd = (
                {"frame": [3, 4], "array": [3, 4, 8]}.get(name, [])
                if method == "score_samples"
                else []
            )
            np.testing.assert_allclose(
                np.delete(found[method], odd, 0), np.delete(values, odd, 0), rtol=1e-9
            )


def test_version_1_counts_bounds_as_missing_and_says_so():
    model, rows = load(VERSION_1 / "tables/frame.dualflat"), released_tables.TABLE[:3]
    with pytest.warns(df.DataWarning, match="'lab' has 1 cell.* with bounds"):
        bounded = model.score_samples(rows)
    blank = rows.assign(lab=rows.lab.replace("<0.5", ""))
    np.testing.assert_array_equal(bounded, model.score_samples(blank))


@pytest.mark.parametrize(
    ("folder", "version"),
    [(VERSION_1, formats.v1), (VERSION_2, formats.v2), (VERSION_3, formats.v3)],
    ids=["1", "2", "3"],
)
def test_released_files_know_every_family_generator_and_kind(folder, version):
    stored = archive.read(folder / "parts.zip", formats.put_together)
    today = {repr(part): type(part) for part in parts()}  # which may have families added since
    assert len(stored) > 30
    for part in stored:
        assert today.get(repr(part)) is type(part) or isinstance(part, np.random.Generator)
    documents = (
        zipfile.ZipFile(file) for file in folder.iterdir() if file.suffix in (".zip", ".dualflat")
    )
    text = "".join(
        (archive.read("model.json").decode(), archive.close())[0] for archive in documents
    )
    assert set(re.findall(r'"kind": "(\w+)", "fields"', text)) == set(version.READERS)


def test_every_family_and_generator_of_today_comes_back(path):
    archive.write(path, given := parts(), formats.v3.taken_apart)
    for ours, theirs in zip(archive.read(path, formats.put_together), given, strict=True):
        assert type(ours) is type(theirs)
        assert repr(ours) == repr(theirs) or isinstance(ours, np.random.Generator)


def test_frames_and_intervals_are_saved_as_plain_values(again):
    table = NAMED.assign(band=pd.cut(NAMED.a, 3))
    model = df.MixtureModel(2, "auto", random_state=np.random.SeedSequence(1)).fit(table)
    np.testing.assert_array_equal(again(model).score_samples(table), model.score_samples(table))
    model = df.BregmanKMeans(2, init=NAMED[:2]).set_output(transform="pandas").fit(NAMED)
    pd.testing.assert_frame_equal(again(model).transform(NAMED), model.transform(NAMED))
    model = df.RDA(cost=(1 - np.eye(3)).astype(object)).fit(X, LABELS)
    assert list(again(model).predict(X)) == list(LABELS)


def test_names_categories_and_placeholders_are_kept(again):
    loaded = again(model := MAKERS["automatic"]())
    assert loaded.columns_ == model.columns_
    assert set(loaded.sample(200)[0]["kind"]) == set(LABELS)
    table = MIXED.assign(c=-9)[MIXED.columns[::-1]]
    pd.testing.assert_frame_equal(loaded.impute(table), model.impute(table))
    assert loaded.background_ == model.background_


def test_a_shared_covariance_is_stored_once(path, rng):
    save(df.Mixture.from_kde(rng.normal(size=(1000, 30))), path)
    assert path.stat().st_size < 1.1 * 8 * (1000 * 31 + 900)
    assert load(path).components.values[1].strides[0] == 0


@pytest.mark.parametrize(
    "model",
    [
        df.BregmanNeighbors(2, geometry.Mahalanobis(np.diag([1, 2, 3.0]))),
        df.BregmanNeighbors(2, geometry.KullbackLeibler().conjugate),
        df.BregmanNeighbors(2, "alpha", divergence_params={"alpha": 0.3}),
        df.BregmanKMeans(2, "kl", init=X[:2], temperature=0.5),
        df.BregmanKMeans(2, random_state=np.random.RandomState(1)),
        df.MixtureModel(2, families.Product(["gamma", ("gaussian", 2)]), random_state=0),
        df.MixtureModel(2, algorithm="kmle", random_state=np.random.default_rng(1)),
    ],
    ids=lambda model: type(model).__name__,
)
def test_settings_of_every_type(model, again):
    np.testing.assert_equal(answers(again(model.fit(X))), answers(model))


def test_a_generator_goes_on_where_it_was(again):
    model = df.GaussianMixture(2, random_state=np.random.default_rng(1)).fit(X)
    np.testing.assert_array_equal(again(model).sample(5)[0], model.sample(5)[0])


def test_sparse_rows_labelled_costs_and_dates(again):
    search = df.BregmanNeighbors(2, "kl").fit(sparse.csr_matrix(X))
    np.testing.assert_equal(again(search).kneighbors(X), search.kneighbors(X))
    names = ["cat", "bee", "ant"]
    cost = pd.DataFrame([[0, 1, 900], [1, 0, 1], [5, 1, 0]], names, names)
    model = df.RDA(cost=cost, class_prior=pd.Series([1, 2, 3], names)).fit(NAMED, LABELS)
    np.testing.assert_array_equal(again(model).predict(NAMED + 1), model.predict(NAMED + 1))
    days = np.array([datetime.date(2020, 1, 1 + i % 3) for i in range(60)])
    assert list(again(df.RDA().fit(X, days)).classes_) == list(days[:3])


def test_a_lazy_classifier_goes_on_learning(again):
    model = again(df.HKNN().partial_fit(X[:30], LABELS[:30])).partial_fit(X[30:], LABELS[30:])
    np.testing.assert_allclose(model.predict_proba(X), df.HKNN().fit(X, LABELS).predict_proba(X))


@dataclass(frozen=True)
class Stretched(families.CustomFamily):
    power: float = 2
    support = families.domains.POSITIVE

    def statistic(self, x):
        return x**self.power

    def log_normalizer(self, natural):
        return -np.log(-natural)

    def gradient(self, natural):
        return -1 / natural


def test_a_family_of_ones_own_goes_by_its_registered_name(path, monkeypatch):
    member = Stretched(3).from_natural(-2.0)
    with pytest.raises(ValueError, match="register"):
        save(member, path)
    with monkeypatch.context() as patch:
        patch.setitem(registry._families, "stretched", Stretched)
        save(member, path)
        assert load(path) == member
    with pytest.raises(ValueError, match="needs the family 'stretched'; import"):
        load(path)


@pytest.mark.parametrize(
    "model",
    [
        df.BregmanKMeans(2, geometry.CustomGenerator(np.square, lambda x: 2 * x), random_state=0),
        df.BregmanKMeans(2, init=lambda X, k, random_state: X[:k]),
    ],
)
def test_a_callable_is_refused_and_the_old_file_stays(model, path):
    path.write_text("old")
    with pytest.raises(ValueError, match="cannot be saved"):
        save(model.fit(X), path)
    assert [file.read_text() for file in path.parent.iterdir()] == ["old"]


def test_what_is_no_fitted_model_is_refused(path):
    for kind in df.MixtureModel, df.GaussianMixture, df.BregmanKMeans, df.LocalBDA:
        with pytest.raises(ValueError, match="not fitted"):
            save(kind(), path)
    with pytest.raises(TypeError, match=r"save\(model, path\)"):
        save(str(path), MAKERS["mixture"]())


def test_foreign_and_newer_files(path):
    for content in b"", b"a,b\n1,2\n", pickle.dumps([1]):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a dualflat model"):
            load(path)
    with path.open("wb") as file:
        np.savez(file, x=X)
    with pytest.raises(ValueError, match="not a dualflat model"):
        load(path)
    source = VERSION_1 / "mixture.dualflat"
    rewritten(source, path, lambda _, data: data.replace(b'"version": 1', b'"version": 99'))
    with pytest.raises(ValueError, match=r"version 99.*upgrade"):
        load(path)


def test_a_pickle_inside_is_never_opened(path, tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}]), allow_pickle=True)
    objects = (tmp_path / "objects.npy").read_bytes()
    rewritten(
        VERSION_1 / "mixture.dualflat", path, lambda n, data: data if "json" in n else objects
    )
    with pytest.raises(ValueError, match="damaged"):
        load(path)


def test_a_file_that_unpacks_to_far_more_is_refused_at_once(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", b" " * (1 << 27))
    with pytest.raises(ValueError, match="unpacks to 134 MB"):
        load(path)
