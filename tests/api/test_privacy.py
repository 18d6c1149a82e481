"""Values are planted in a table, and sought in every number and string that a model keeps."""

import io
import pickle
import pickletools
import re
import zipfile

import numpy as np
import pandas as pd
import pytest

import dualflat as df

pytestmark = pytest.mark.filterwarnings("ignore::dualflat.DataWarning")
N = 400
GROUP = np.arange(N) % 2


def in_file(path):
    with zipfile.ZipFile(path) as archive:
        text = archive.read("model.json").decode()
        arrays = [np.load(io.BytesIO(archive.read(n))) for n in archive.namelist() if "npy" in n]
    numbers = list(map(float, re.findall(r"-?\d+\.?\d*(?:e[-+]?\d+)?", text)))
    return text, [np.array(numbers), *(x.ravel() for x in arrays if x.dtype.kind in "fi")]


def in_pickle(model):
    content, arrays = pickle.dumps(model, 4), []
    for operation, value, _ in pickletools.genops(content):
        if operation.name.startswith(("BININT", "BINFLOAT", "LONG1")):
            arrays.append([float(value)])
        elif isinstance(value, bytes) and len(value) % 8 == 0:
            arrays.append(np.frombuffer(value))
    return content.decode("latin-1"), arrays


def leaks(kept, table, words=()):
    """The planted words, and the cells that stand there as they are or as logarithms, or as the
    ends of a range that is kept by its middle and its width."""
    text, arrays = kept
    numbers = np.concatenate([np.asarray(x, float) for x in arrays])
    numbers = np.unique(numbers[(np.abs(numbers) < 1e12)])
    short = np.unique(
        np.concatenate([np.asarray(x, float) for x in arrays[1:] if len(x) < 20] or [[0]])
    )
    short = short[np.abs(short) < 1e12]
    ends = [np.add.outer(short, share * short).ravel() for share in (-1, -0.5, 0.5, 1)]
    cells = table.to_numpy(float).ravel()
    extremes = np.concatenate([table.min(), table.max()])
    found = [word for word in words if word in text]
    for sought, among in (cells, numbers), (extremes, np.sort(np.concatenate(ends))):
        for x in sought, np.log(sought):
            near = among[among.searchsorted(x - 1e-12 * np.abs(x)).clip(max=len(among) - 1)]
            found += sought[np.isclose(near, x, 1e-12, 0)].tolist()
    return found


@pytest.fixture
def numbers(rng):
    return pd.DataFrame(
        {
            "height": rng.normal(150 + 30 * GROUP, 5),
            "spend": rng.lognormal(3 + GROUP, 0.8),
            "views": 100_003.0 + 7 * rng.negative_binomial(3, 0.001, N),
        }
    )


def both(model, path):
    df.save(model, path / "m")
    return in_file(path / "m"), in_pickle(model)


def test_the_search_finds_what_is_there(numbers, tmp_path):
    for kept in both(
        df.BregmanNeighbors().fit(numbers.rename(columns={"spend": "Quux"})), tmp_path
    ):
        assert len(set(leaks(kept, numbers, ["Quux"]))) == 1 + len(np.unique(numbers))


@pytest.mark.parametrize("is_file", [False, True])
def test_an_automatic_fit_keeps_no_cell(is_file, numbers, tmp_path):
    table = numbers.assign(
        height=numbers.height.astype(object).mask(numbers.index == 9, "Dr Quux refused"),
        rating=np.where(numbers.index == 5, 987_654, 1 + np.arange(N) % 5),
        band=np.where(numbers.index == 6, 2517, 1000 + 1000 * (np.arange(N) % 3)),
        job=np.where(numbers.index == 7, "Mayor of Zork", np.where(GROUP, "nurse", "cook")),
        site="Plugh Clinic",
        batch=55_512_345,
        mail=[f"xyzzy{i}@example.org" for i in range(N)],
        case_id=7_000_001 + np.arange(N),
    )
    if is_file:
        table.to_csv(tmp_path / "t.csv", index=False)
    planted = pd.concat([numbers, table[["batch", "case_id"]]], axis=1).assign(a=987_654, b=2517)
    words = "Quux", "Zork", "Plugh", "xyzzy", "987654"
    for kind in df.MixtureModel("auto", "auto", random_state=0), df.MixtureOutlierDetector():
        model = kind.fit(tmp_path / "t.csv" if is_file else table)
        for kept in both(model, tmp_path):
            assert leaks(kept, planted, words) == []
            assert "nurse" in kept[0]
        for name, x in numbers.items():
            assert model.schema_[name].low < x.min() < x.max() < model.schema_[name].high


@pytest.mark.parametrize(
    "model",
    [
        df.GaussianMixture(2, random_state=0),
        df.MixtureModel(2, "gamma", background=True, random_state=0),
        df.MixtureModel(2, column_families={"views": "poisson"}, family="auto", random_state=0),
        df.BregmanKMeans(2, "kl", random_state=0),
        df.BayesianQDA(),
        df.BayesianQDA(scaling="range"),
        df.RDA(),
        df.MixtureClassifier(1),
    ],
    ids=lambda model: type(model).__name__,
)
def test_no_other_model_that_is_not_made_of_rows_keeps_one(model, numbers, tmp_path):
    for kept in both(model.fit(numbers, GROUP), tmp_path):
        assert leaks(kept, numbers) == []


@pytest.mark.parametrize("kind", [df.GaussianMixture, df.MixtureModel, df.BregmanKMeans])
def test_a_stream_keeps_no_cell(kind, numbers, tmp_path):
    model = kind(2, random_state=0).partial_fit(numbers[:200]).partial_fit(numbers[200:])
    for kept in both(model, tmp_path):
        assert leaks(kept, numbers) == []


@pytest.mark.parametrize("weight_type", ["auto", "frequency"])
def test_a_weight_makes_a_category_recur_only_if_it_is_said_to_be_a_count(
    weight_type, numbers, tmp_path
):
    table = numbers[:150].assign(job=["Mayor of Zork", *["nurse", "cook"] * 74, "cook"])
    table["name"] = [f"Quux {i}" for i in range(150)]
    model = df.MixtureModel(1, "auto", weight_type=weight_type)
    for kept in both(model.fit(table, sample_weight=np.full(150, 900)), tmp_path):
        assert ["Zork" in kept[0], "Quux" in kept[0]] == [weight_type == "frequency"] * 2
