"""A frame is read as the file that it came from is, in a fit and in new rows."""

import io
import os
import pickle
import subprocess
import sys
import unicodedata
import warnings
from decimal import Decimal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reading import read

import dualflat as df

ESTIMATORS = {
    "auto": lambda: df.MixtureModel(2, "auto", random_state=0),
    "normal": lambda: df.MixtureModel(2, "normal", random_state=0),
    "gaussian": lambda: df.GaussianMixture(2, random_state=0),
    "k-means": lambda: df.BregmanKMeans(2, random_state=0),
    "qda": df.BayesianQDA,
    "local": lambda: df.LocalBDA(n_neighbors=4),
    "neighbors": df.BregmanNeighbors,
}
every_estimator = pytest.mark.parametrize("make", ESTIMATORS.values(), ids=ESTIMATORS)
GROUP = np.arange(120) % 2


def answer(model, X):
    method = next(name for name in ("predict_proba", "transform") if hasattr(model, name))
    found = getattr(model, method)(X)
    return found.toarray() if hasattr(found, "toarray") else found


def written(table, **forms):
    return table.assign(**{name: table[name].map(form.format) for name, form in forms.items()})


@pytest.fixture
def shops(rng):
    sales, margin = rng.normal(700 + 4000 * GROUP, 90), rng.normal(30 + 20 * GROUP, 3)
    return pd.DataFrame({"sales": sales.round(2), "margin": margin.round(1)})


@every_estimator
def test_grouped_digits_in_a_frame(make, shops):
    text = written(shops, sales="{:,.2f}")
    of_numbers, of_text = make().fit(shops, GROUP), make().fit(text, GROUP)
    for model in of_numbers, of_text:
        assert_allclose(answer(model, text), answer(of_numbers, shops), atol=1e-9)


@every_estimator
def test_a_percent_sign_may_not_come_or_go_unless_the_values_agree(make, shops):
    signed, stored = written(shops, margin="{}%"), shops.assign(margin=shops.margin / 100)
    for fitted, asked in (shops, signed), (signed, shops):
        with pytest.raises(df.InputError, match="in the fit") as error:
            answer(make().fit(fitted, GROUP), asked)
        assert error.value.column == "margin"
    for fitted, asked in (stored, signed), (signed, stored):
        model = make().fit(fitted, GROUP)
        assert_allclose(answer(model, asked), answer(model, fitted), atol=1e-6)


@every_estimator
def test_a_saved_model_names_a_column_that_has_shifted_or_is_words(make, shops, tmp_path):
    df.save(make().fit(shops, GROUP), tmp_path / "m")
    model = df.load(tmp_path / "m")
    with pytest.warns(df.DataWarning, match="120 cell.* beyond the range") as caught:
        answer(model, shops.assign(margin=shops.margin * 100))
    assert [warning.message.column for warning in caught] == ["margin"]
    with pytest.raises(df.InputError) as error:
        answer(model, written(shops, sales="{} units"))
    found = error.value
    assert (found.row, found.column, found.value) == (0, "sales", f"{shops.sales[0]} units")


def test_another_currency_is_refused(shops):
    model = ESTIMATORS["gaussian"]().fit(written(shops, sales="${}"))
    assert model.schema_["sales"].unit == "$"
    with pytest.raises(ValueError, match=r"'sales' of X is in €, and was in \$"):
        model.predict(written(shops, sales="€{}"))


def test_a_model_reads_a_doubtful_cell_in_its_own_notation():
    german = pd.DataFrame({"pay": ["24.100,50", "25.900,25", "26.300,75"]})
    english = pd.DataFrame({"pay": ["24.1", "25.95", "26.3"]})
    for table, expected in (german, 25_300), (english, 25.3):
        model = df.GaussianMixture().fit(table)
        assert model.impute(pd.DataFrame({"pay": ["25.300"]})).item() == expected


def test_multiples():
    cells = ["€300K", "€13.9M", "$1.2bn", "£4m", "2.5K", "€0", "-€1,5M", "€12k"]
    found = read(pd.DataFrame({"fee": cells}))[1][0]
    assert_array_equal(found, [300_000, 13_900_000, 1.2e9, 4e6, 2500, 0, -1_500_000, 12_000])
    assert read(pd.DataFrame({"length": ["4m", "5m"] * 9}))[0]["length"].kind == "category"


def test_bounds_count_as_missing_for_a_model_that_takes_no_intervals(rng):
    table = pd.DataFrame({"lab": ["<0.5"] * 120 + [">3000", *rng.normal(3, 0.2, 79).round(2)]})
    schema, (x,), told = read(table)
    assert (schema["lab"].has_bounds, np.isnan(x).sum()) == (True, 121)
    assert "121 cell(s) with bounds that count as missing" in told


@pytest.mark.parametrize("family", ["auto", "normal"])
@pytest.mark.parametrize("wrap", [np.asarray, pd.DataFrame, pl.DataFrame])
def test_a_placeholder_matches_in_single_precision(family, wrap, rng):
    x = rng.normal(8, 1, (100, 1)).astype(np.float32)
    x[:10] = -999.9
    model = df.MixtureModel(1, family, missing_values=-999.9).fit(wrap(x))
    assert_allclose(np.asarray(model.impute(wrap(x)))[:10], x[10:].mean(), 1e-2)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.table])
def test_every_library_has_dates_refused_and_names_checked(library, shops):
    dated = library(shops.assign(day=pd.date_range("2020-01-01", periods=len(shops))))
    with pytest.raises(ValueError, match="'day' of X holds dates"):
        df.GaussianMixture().fit(dated)
    assert ESTIMATORS["auto"]().fit(dated).columns_[2].reason == "dates"
    with pytest.raises(ValueError, match="same order"):
        df.BregmanKMeans(2).fit(library(shops)).predict(library(shops[["margin", "sales"]]))


def test_a_date_of_polars_is_no_number_outside_estimators(shops):
    dated = pl.from_pandas(shops.assign(day=pd.date_range("2020-01-01", periods=len(shops))))
    with pytest.raises(ValueError, match="dates"):
        df.pairwise(dated, divergence="squared_euclidean")


@pytest.mark.parametrize("forms", [("NFC", "NFD"), ("NFD", "NFC"), ("NFC", "NFC")])
def test_accents_match_however_they_are_composed(forms, shops, tmp_path):
    fitted, asked = (
        shops.assign(city=np.where(GROUP, unicodedata.normalize(form, "Zürich"), "Bern"))
        for form in forms
    )
    fitted.to_csv(tmp_path / "t.csv", index=False)
    model = ESTIMATORS["auto"]().fit(tmp_path / "t.csv")
    assert model.schema_["city"].levels == ("Bern", "Z\u00fcrich")
    assert_array_equal(model.score_samples(asked), model.score_samples(fitted))


@pytest.mark.parametrize("name", ["auto", "gaussian", "k-means", "qda"])
@pytest.mark.parametrize("kind", ["xarray", "lazy", "csr"])
def test_other_containers(kind, name, shops):
    x = shops.to_numpy()
    if kind == "csr":
        with warnings.catch_warnings(action="ignore"):  # that its support is in beta
            X = pytest.importorskip("torch").tensor(x).to_sparse_csr()
    else:
        X = xarray.DataArray(x) if kind == "xarray" else pl.LazyFrame(x)
    found, expected = (answer(ESTIMATORS[name]().fit(own, GROUP), own) for own in (X, x))
    assert_allclose(found, expected, 1e-6, 1e-9)


@pytest.mark.parametrize("library", [pa.table, pd.DataFrame, pl.DataFrame])
def test_ids_of_64_bits(library, shops):
    table = library({"n": 1234567890123456789 + np.arange(120)} | shops.to_dict("list"))
    model = ESTIMATORS["auto"]().fit(table)
    assert model.mixture_columns_ == ["sales", "margin"]
    assert model.columns_[0].reason.startswith("an identifier")


@pytest.mark.parametrize("name", ["auto", "k-means"])
def test_a_frames_row_of_sums_is_not_fitted(name, shops):
    table = pd.concat([shops, shops.sum().to_frame().T], ignore_index=True)
    with pytest.warns(df.DataWarning, match="skips the last 1 row"):
        model = ESTIMATORS[name]().fit(table)
    assert (model.n_samples_seen_, len(getattr(model, "labels_", table))) == (120, 121)
    with warnings.catch_warnings(action="ignore"):
        assert model.fit(df.Chunks(table, keep_totals=True)).n_samples_seen_ == 121


def test_chunks_and_dask_are_read_as_one_table(shops):
    """The first chunk alone would not show that its points group digits."""
    pay = [f"{1 + i % 9}.{100 + 7 * i}" for i in range(60)] + [f"{i},25" for i in range(900, 960)]
    table = shops.assign(pay=pay, kind=np.where(np.isin(np.arange(120), [3, 110]), "rare", "usual"))
    whole = df.MixtureModel(1, "auto").fit(table)
    assert (whole.schema_["pay"].decimal, whole.schema_["kind"].levels) == (",", ("rare", "usual"))
    for X in [table[:60], table[60:]], dd.from_pandas(table, npartitions=2):
        model = df.MixtureModel(1, "auto").fit(X)
        assert model.schema_ == whole.schema_
        assert model.score(X) == pytest.approx(whole.score(table), 1e-6)


def test_a_stream_keeps_its_notation_and_widens_its_ranges():
    model = df.BregmanKMeans(1).partial_fit(pd.DataFrame({"x": ["1,5", "2,25"]}))
    model.partial_fit(pd.DataFrame({"x": ["9.000", "9.100"]}))
    assert model.cluster_centers_.item() == pytest.approx((1.5 + 2.25 + 9000 + 9100) / 4)
    assert model.schema_["x"].low < 1.5 < 9100 < model.schema_["x"].high


@pytest.mark.parametrize(
    ("name", "x", "is_left_out"),
    [
        ("key", lambda rng: rng.integers(12, size=400), False),
        ("Air Quality Index", lambda rng: rng.lognormal(4, 0.5, 400).round(), False),
        ("visit_id", lambda rng: rng.poisson(20, 400), False),
        ("key", lambda rng: rng.choice(10**9, 400, replace=False), True),
        ("customer_id", lambda rng: rng.integers(80, size=400), True),
        ("postal_code", lambda rng: rng.choice(rng.integers(10_000, 99_999, 40), 400), True),
        ("#", lambda rng: np.sort(np.append(np.arange(360), np.arange(0, 360, 9))), True),
        (
            "day",
            lambda rng: 20230000 + 100 * rng.integers(1, 13, 400) + rng.integers(1, 29, 400),
            True,
        ),
        ("income", lambda rng: rng.choice(10**9, 400, replace=False), False),
    ],
)
def test_a_name_only_breaks_a_tie(name, x, is_left_out, rng):
    table = pd.DataFrame({name: x(rng), "y": rng.normal(size=400)})
    assert (df.MixtureModel(1, "auto").fit(table).columns_[0].family is None) == is_left_out


def test_ages_stay_a_measurement(data):
    for name, column in ("mixed/patients", "age"), ("models/election", "AGE"):
        table = pd.read_csv(data / f"{name}.csv.gz")[[column]]
        assert df.MixtureModel(1, "auto").fit(table).columns_[0].is_measured


def test_a_unit_in_a_name_does_not_outweigh_counts(rng):
    x = rng.negative_binomial(1, 0.2, 1500)
    for name in "visits", "visits_per_year":
        model = df.MixtureModel("auto", "auto", random_state=0).fit(pd.DataFrame({name: x}))
        assert (model.n_components_, model.columns_[0].family) == (1, "negative_binomial")


@pytest.mark.parametrize(
    ("cells", "family", "message"),
    [
        (3.0, "gamma", "constant"),
        ("a", "categorical", "2 to 200"),
        ("a", "poisson", "must hold num"),
    ],
)
def test_a_columns_family_is_obeyed_or_refused(cells, family, message, shops):
    with pytest.raises(df.InputError, match=message) as error:
        df.MixtureModel(1, "auto", column_families={"c": family}).fit(shops.assign(c=cells))
    assert error.value.column == "c"


def test_imputing_keeps_a_columns_notation_and_what_may_be_a_name(shops):
    table = written(shops, margin="{}%").assign(area=np.where(GROUP, "Asia", "Europe"))
    model, asked = ESTIMATORS["auto"]().fit(table), table[:4].copy()
    asked["area"], asked.loc[0, "margin"] = ["NA", "N/A", None, "Mars"], "NA"
    with pytest.warns(df.DataWarning):
        found = model.impute(asked)
    assert found.area.tolist() == ["NA", "Asia", "Europe", "Mars"]
    assert float(found.margin[0].removesuffix("%")) == pytest.approx(30, abs=2)
    assert found.margin[1:].tolist() == asked.margin[1:].tolist()


def test_an_error_keeps_its_fields_through_a_pickle(shops):
    with pytest.raises(df.InputError) as error:
        df.MixtureModel(1, "gamma").fit([shops[:50], shops[50:].assign(margin=-1.0)])
    found = pickle.loads(pickle.dumps(error.value))
    assert (found.argument, found.row, found.column, found.value) == ("X", 50, "margin", -1)
    assert str(found) == str(error.value)


@pytest.mark.long
def test_plain_arrays_need_no_arrow(tmp_path):
    code = """
import sys
sys.modules["pyarrow"] = sys.modules["pandas"] = None
import numpy as np, dualflat as df
X = np.random.default_rng(0).gamma(3, size=(99, 2))
df.BregmanKMeans(2).fit(X).predict(X), df.BayesianQDA().fit(X, np.arange(99) % 2).predict(X)
model = df.MixtureModel(1, "auto", missing_values=-1).fit(X)
df.save(model, sys.argv[1]), model.impute(X), model.sample(3)
df.load(sys.argv[1]).predict(X), df.GaussianMixture().fit([X, X])
"""
    done = subprocess.run([sys.executable, "-c", code, tmp_path / "m"], capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")


COLUMNS = {
    "measured": lambda rng, z: rng.normal(50 + 30 * z, 4).round(2),
    "skewed": lambda rng, z: rng.lognormal(2 * z, 0.5).round(4),
    "visits": lambda rng, z: rng.poisson(2 + 9 * z),
    "rating": lambda rng, z: 1 + rng.binomial(4, 0.2 + 0.6 * z),
    "money": lambda rng, z: [f"${x:,.2f}" for x in rng.normal(800 + 900 * z, 150)],
    "share": lambda rng, z: [f"{x:.1f}%" for x in rng.normal(20 + 30 * z, 5)],
    "german": lambda rng, z: [f"{x:.2f}".replace(".", ",") for x in rng.normal(9 + 9 * z)],
    "lab": lambda rng, z: ["<0.5" if x < 0.5 else f"{x:.2f}" for x in rng.lognormal(z)],
    "kids": lambda rng, z: np.array(["0", "1", "2", "3+"])[rng.binomial(3, 0.3 + 0.4 * z)],
    "city": lambda rng, z: np.array(["Bern", "bern", "Zürich", "NA"])[
        rng.integers(3, size=len(z)) + z
    ],
    "code": lambda rng, z: np.array(["007", "010", "120"])[rng.integers(2, size=len(z)) + z],
    "on": lambda rng, z: rng.random(len(z)) < 0.2 + 0.6 * z,
    "tea": lambda rng, z: np.where(rng.random(len(z)) < 0.2 + 0.6 * z, "Tea", None),
    "gappy": lambda rng, z: np.where(rng.random(len(z)) < 0.2, np.nan, rng.normal(5 * z).round(3)),
    "day": lambda rng, z: pd.date_range("2021-01-01", periods=len(z)),
    "id": lambda rng, z: 1000 + rng.permutation(len(z)),
}


@pytest.mark.long
@pytest.mark.filterwarnings("ignore::dualflat.DataWarning")
@settings(
    max_examples=2 * int(os.environ.get("DUALFLAT_STRESS", 1)), phases=[Phase.generate]
)  # to shrink a failure takes minutes
@given(st.sets(st.sampled_from(list(COLUMNS)[1:]), min_size=3), st.integers(0, 10**6))
def test_one_table_in_every_form_has_one_schema_and_one_set_of_labels(
    tmp_path_factory, names, seed
):
    rng, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("forms")
    z = rng.integers(2, size=150)
    table = pd.DataFrame({name: COLUMNS[name](rng, z) for name in ["measured", *sorted(names)]})
    table.to_csv(folder / "t.csv", index=False)
    table.to_excel(folder / "t.xlsx", index=False)
    table.to_parquet(folder / "t.parquet")
    as_text = pd.read_csv(io.StringIO(table.to_csv(index=False)), dtype=str, keep_default_na=False)
    first = ESTIMATORS["auto"]().fit(table)
    for X in *sorted(folder.iterdir()), pl.from_pandas(table), as_text:
        model = ESTIMATORS["auto"]().fit(X)
        assert model.schema_.fields == first.schema_.fields
        assert model.columns_ == first.columns_
        for own in model, first:
            assert_array_equal(np.hstack(list(own.predict(X))), first.predict(table))


def test_accounting_and_other_notations():
    cells = ["$(512.57)", "$ (1,000.50)", "USD 5.25", "R$ 5.25", "5.25 zł", "5.25 kr", "5,126E+02"]
    found = read(pd.DataFrame({"x": cells}))[1][0]
    assert_array_equal(found, [-512.57, -1000.5, 5.25, 5.25, 5.25, 5.25, 512.6])
    assert read(pd.DataFrame({"seat": ["12B", "7B", "9B"] * 9}))[0]["seat"].kind == "category"


def test_bare_hundreds_show_that_a_point_groups_digits():
    _, (x,), told = read(pd.DataFrame({"price": ["718", "1.034", "2.150", "1.490"]}))
    assert (x.tolist(), "decimal comma" in told) == ([718, 1034, 2150, 1490], True)
    model = df.GaussianMixture().fit(pd.DataFrame({"price": x}))
    with pytest.raises(df.InputError, match=r"could be 1\.034 or 1034"):
        model.predict(pd.DataFrame({"price": ["1.034"]}))


def test_units_that_shrink_are_noticed(rng):
    table = pd.DataFrame({"amount": rng.uniform(150, 4000, 200)})
    with pytest.warns(df.DataWarning, match="'amount' has 200 cell"):
        df.GaussianMixture().fit(table).predict(table / 1000)


@pytest.mark.filterwarnings("ignore::dualflat.DataWarning")
def test_answers_do_not_depend_on_the_rows_that_come_with_a_stray_word(shops):
    table = shops.assign(sales=shops.sales.astype(str).mask(shops.index == 5, "refused"))
    model = ESTIMATORS["gaussian"]().fit(table)
    found = np.hstack(list(model.score_samples([table[:5], table[5:6], table[6:]])))
    assert_allclose(found, model.score_samples(table))


def test_names_that_repeat_are_refused_and_others_that_are_no_text_go_by_position(shops, tmp_path):
    with pytest.raises(df.InputError, match="2 of column 'a'"):
        ESTIMATORS["auto"]().fit(shops.set_axis(["a", "a"], axis=1))
    model = df.GaussianMixture().fit(table := shops.set_axis([0, 1], axis=1))
    assert model.score(table.set_axis([1, 0], axis=1)) == model.score(table)
    with pytest.raises(ValueError, match="3 features"):
        model.predict(table.assign(more=1))
    table = shops.set_axis(pd.period_range("2020-01", periods=2, freq="M"), axis=1)
    for name in "auto", "k-means":
        df.save(model := ESTIMATORS[name]().fit(table), tmp_path / "m")
        assert_array_equal(df.load(tmp_path / "m").predict(table), model.predict(table))


def test_a_later_chunk_may_be_the_first_to_show_a_decimal_mark():
    model = df.BregmanKMeans(1)
    for cell in "1", "1,5", "1,125":
        model.partial_fit(pd.DataFrame({"x": [cell]}))
    assert model.cluster_centers_.item() == pytest.approx(3.625 / 3)


@pytest.mark.parametrize(
    "library", [pl.from_arrow, lambda t: t.to_pandas(types_mapper=pd.ArrowDtype)]
)
def test_imputing_keeps_decimals_exact(library, rng):
    cells = [None, *(Decimal(int(x)) + Decimal("0.01") for x in rng.normal(1e15, 1e12, 50))]
    table = library(pa.table({"x": pa.array(cells, pa.decimal128(20, 2))}))
    found = df.MixtureModel(1, "auto", column_families={"x": "gaussian"}).fit(table).impute(table)
    assert (found["x"].dtype, found["x"].to_list()[1:]) == (table["x"].dtype, cells[1:])
