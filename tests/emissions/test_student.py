import numpy as np
import pandas as pd
import pytest
from direct import maximised
from hypothesis import given
from hypothesis import strategies as st
from members import member
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from sklearn.metrics import adjusted_rand_score

import dualflat as df
from dualflat import Mixture, MixtureModel
from dualflat.families import Product, StudentT

FORMS = ["full", "tied", "diag", "spherical"]


def heavy(rng, n, d, nu=4, groups=2, gap=6):
    z = np.arange(n) % groups
    noise = (
        rng.normal(size=(n, d)) @ (np.eye(d) + 0.3 / d) / np.sqrt(rng.chisquare(nu, (n, 1)) / nu)
    )
    return noise + gap * z[:, None], z


def by_scipy(m, X):
    """Each row's log-density, over the columns that it shows."""
    logs = np.zeros((len(X), len(m)))
    for j, p in enumerate(m.components):
        t = p.to_scipy()
        for shown in np.unique(~np.isnan(X), axis=0):
            if shown.any():
                own = stats.multivariate_t(t.loc[shown], t.shape[np.ix_(shown, shown)], t.df)
                rows = (~np.isnan(X) == shown).all(axis=1)
                logs[rows, j] = own.logpdf(X[rows][:, shown])
    return special.logsumexp(logs, axis=1, b=m.weights)


def test_daily_returns(data):
    x = pd.read_csv(data / "models" / "sp500.csv.gz").to_numpy()
    model = MixtureModel(1, "student_t").fit(x)
    mean, scale, nu = (value.item() for value in model.mixture_.components.values)
    assert (nu, mean, scale**0.5) == pytest.approx((3.7202, 0.05496, 0.66745), abs=1e-4)
    assert model.log_likelihood_ == pytest.approx(-3608.524, abs=1e-3)


@pytest.mark.parametrize("nu", [0.8, 4, 15])
def test_one_column_is_scipys_fit(nu, rng):
    x = 3 + 2 * rng.standard_t(nu, 2000)
    best, at = maximised(
        lambda v: stats.t.logpdf(x, np.exp(v[0]), v[1], v[2]).sum(), [np.log(nu), 3, 2]
    )
    p = StudentT().fit(x[:, None])
    assert p.logpdf(x[:, None]).sum() == pytest.approx(best, abs=1e-6)
    assert p.params["df"] == pytest.approx(np.exp(at[0]), rel=1e-3)


@pytest.mark.parametrize("has_missing", [False, True])
@pytest.mark.parametrize("nu", [None, 3])
@pytest.mark.parametrize("form", FORMS)
def test_no_nearby_mixture_is_likelier(form, nu, has_missing, rng):
    X, weights = heavy(rng, 400, 3, gap=3)[0], rng.integers(1, 4, 400)
    X[(rng.random(X.shape) < 0.15) & has_missing] = np.nan
    model = MixtureModel(2, StudentT(form, nu), n_init=2, random_state=0)
    m = model.fit(X, sample_weight=weights).mixture_
    assert model.log_likelihood_ == pytest.approx(weights @ by_scipy(m, X), abs=1e-7)
    assert_allclose(m.logpdf(X), by_scipy(m, X), atol=1e-10)
    for name, value in m.components.params.items():
        is_shared = (name, form) == ("scale", "tied")
        way = rng.normal(size=value.shape[is_shared:])
        way = way + way.mT if value.ndim == 3 else way
        ahead, behind = (
            weights
            @ Mixture(
                m.weights, m.family.at(**m.components.params | {name: value + h * way})
            ).logpdf(X)
            for h in (1e-5, -1e-5)
        )
        assert abs(ahead - behind) / 2e-5 < 2e-2, name


@pytest.mark.filterwarnings("ignore::UserWarning")
@given(st.integers(0, 10**6), st.sampled_from(FORMS), st.sampled_from([1, 2, 12, 40]))
def test_a_step_never_lowers_the_likelihood(seed, form, d):
    rng = np.random.default_rng(seed)
    X = heavy(rng, rng.choice([60, 400]), d, rng.choice([0.7, 2, 1e5]), 3, rng.choice([0, 4]))[0]
    X[rng.random(X.shape) < rng.choice([0, 0.1])] = np.nan
    model = MixtureModel(3, StudentT(form), n_init=1, max_iter=40, tol=0, random_state=0).fit(X)
    assert np.diff(model.objective_trace_).min() > -1e-6


def test_outliers_do_not_take_a_component(rng):
    X, z = heavy(rng, 900, 4, nu=1.5, groups=3)
    assert (
        adjusted_rand_score(z, MixtureModel(3, "student_t", random_state=0).fit_predict(X)) > 0.85
    )
    chosen = MixtureModel("auto", "student_t", max_components=5, random_state=0)
    chosen.fit(X @ rng.normal(size=(4, 4)))
    assert (chosen.n_components_, chosen.mixture_.family) == (3, StudentT("tied"))
    assert chosen.n_parameters_ == 2 + 3 * 4 + 10 + 3


@pytest.mark.parametrize(("shift", "unit"), [(1e9, 1), (0, 1e-40), (1e45, 1e40)])
def test_origin_and_units_change_nothing(shift, unit, rng):
    X = heavy(rng, 400, 2)[0]
    plain, moved = (
        MixtureModel(2, "student_t", random_state=0).fit(x) for x in (X, X * unit + shift)
    )
    assert_allclose(*(m.mixture_.components.params["df"] for m in (plain, moved)), rtol=1e-3)


def test_gaussian_rows_get_a_gaussian_fit(rng):
    X = rng.uniform(size=(500, 3))
    t, gaussian = (MixtureModel(1, name).fit(X) for name in ("student_t", "gaussian"))
    assert t.log_likelihood_ == pytest.approx(gaussian.log_likelihood_, abs=0.2)
    huge = StudentT(df=1e14).at(mean=[0], scale=[[1]])
    assert Mixture([1], huge).logpdf(2.0) == pytest.approx(stats.norm.logpdf(2), abs=1e-9)


def test_it_is_a_factor_of_a_product_and_learns_from_a_stream(rng):
    X, z = heavy(rng, 30_000, 2)
    table = np.column_stack([X, rng.poisson(2 + 3 * z)])
    family = Product([("student_t", 2), "poisson"])
    whole, streamed = (MixtureModel(2, family, random_state=0) for _ in range(2))
    for chunk in np.split(table, 150):
        streamed.partial_fit(chunk)
    assert_allclose(whole.fit(table).mixture_.components.params["df_0"], 4, rtol=0.1)
    assert streamed.score(table) == pytest.approx(whole.score(table), abs=1e-3)


@pytest.mark.parametrize("family", [*map(StudentT, FORMS), StudentT(df=3.5)], ids=repr)
def test_marginals_conditionals_and_affine_maps(family, rng):
    m = Mixture([1, 2], member(family, rng, (2,)))
    x = m.sample(4, rng)
    hidden = np.where([0, 1, 0], np.nan, x)
    assert_allclose(m.marginal([2, 0]).logpdf(x[:, [2, 0]]), by_scipy(m, hidden))
    for row, seen in zip(x, by_scipy(m, hidden), strict=True):
        given_row = m.condition([0, 2], row[[0, 2]])
        assert given_row.logpdf(row[1]) == pytest.approx(m.logpdf(row) - seen)
        mean, cov = m.conditional_mean([0, 2], row[[0, 2]], return_cov=True)
        assert (mean.item(), cov.item()) == pytest.approx(
            (given_row.mean().item(), given_row.var().item())
        )
    matrix = rng.normal(size=(3, 3))
    moved = m.affine(matrix, [1, 2, 3]).logpdf(x @ matrix.T + [1, 2, 3])
    assert_allclose(moved, m.logpdf(x) - np.linalg.slogdet(matrix)[1])
    one = m.marginal(1)
    assert one.cdf(0.3) == pytest.approx(integrate.quad(one.pdf, -np.inf, 0.3)[0])
    assert one.cdf(one.quantile(0.999)) == pytest.approx(0.999)


def test_draws_moments_and_imputed_values(rng):
    p = StudentT().at(mean=[1, 2], scale=[[2, 1], [1, 3]], df=8)
    x = p.sample(200_000, rng)
    assert_allclose(np.cov(x.T), p.cov(), rtol=0.03)
    assert stats.kstest((x[:5000, 0] - 1) / 2**0.5, stats.t(8).cdf).pvalue > 0.01
    model = MixtureModel(1, "student_t").fit(x)
    assert model.impute([[5, np.nan]])[0, 1] == pytest.approx(4, abs=0.03)
    assert np.isinf(StudentT("diag", 2).at(mean=[0], scale=[1]).var()).all()


def test_divergences_are_sampled_and_the_rest_is_refused(rng):
    p, q = (
        StudentT("spherical").at(mean=[a], scale=s, df=nu) for a, s, nu in [(0, 1, 3), (1, 4, 6)]
    )
    exact = stats.t(3).expect(lambda x: stats.t.logpdf(x, 3) - stats.t.logpdf(x, 6, 1, 2))
    assert df.divergence(p, q, "kl") == pytest.approx(exact, rel=0.02)
    found, m = df.mixture_kl(p, q), Mixture([1], p)
    assert abs(found.value - exact) < 4 * found.stderr
    for refused in (
        lambda: p.natural,
        lambda: m.product(m),
        m.modes,
        m.hierarchy,
        lambda: m.affine(noise=1),
    ):
        with pytest.raises(ValueError, match=r"(?i)student_?t"):
            refused()
    with pytest.raises(ValueError, match="prior"):
        p.family.fit(rng.normal(size=(9, 1)), prior=p)
    with pytest.raises(ValueError, match="df"):
        StudentT(df=0)


def test_an_ellipse_holds_its_mass(ax, rng):
    m = Mixture([1], StudentT("spherical", 3).at(mean=[0, 0], scale=4))
    radius = df.plot.ellipses(m, ax, mass=0.9).collections[0].get_segments()[0][0, 0]
    assert radius**2 / 4 / 2 == pytest.approx(stats.f.ppf(0.9, 2, 3))


@pytest.mark.parametrize("nu", [None, 4])
@pytest.mark.parametrize("wild", [9999, 999999])
def test_one_wild_value_changes_little(wild, nu, rng):
    z = rng.random(272) < 0.64
    X = rng.normal(size=(272, 2)) * [0.3, 6] + np.outer(z, [2.2, 25])
    clean = MixtureModel(2, StudentT(df=nu), random_state=0).fit(X).mixture_
    X[0, 1] = wild
    model = MixtureModel(2, StudentT(df=nu), random_state=0).fit(X)
    assert model.log_likelihood_ > MixtureModel(init=clean).fit(X).log_likelihood_ - 1e-3
    assert adjusted_rand_score(z[1:], model.predict(X[1:])) > 0.97


@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
def test_on_a_floor_the_other_directions_are_still_at_their_best(rng):
    X = np.column_stack([heavy(rng, 300, 2, groups=1)[0], np.ones(300)])
    p = MixtureModel(1, StudentT("diag", 3)).fit(X).mixture_.components[0]
    for factor in 0.99, 1.01:
        near = p.family.at(mean=p.params["mean"], scale=p.params["scale"] * [factor, factor, 1])
        assert near.logpdf(X).sum() < p.logpdf(X).sum()


def test_one_column_is_drawn_summarised_and_compared_with_another_form(ax, rng):
    x = heavy(rng, 400, 1)[0]
    free, given_df = (
        MixtureModel(2, StudentT(*own), random_state=0).fit(x) for own in [(), ("diag", 4)]
    )
    grid, heights = df.plot.density(free.mixture_, x, ax).lines[0].get_data()
    assert_allclose(np.log(heights), by_scipy(free.mixture_, grid[:, None]))
    assert "degrees of freedom are 4.0, 4.0" in str(given_df.summary(0))
    assert 0 < df.mixture_kl(free.mixture_, given_df.mixture_).value < 0.02


@pytest.mark.parametrize("gaps", [0, 200])
def test_the_other_blocks_of_a_product_count_far_rows_in_full(gaps, rng):
    X = rng.standard_t(2, size=(4000, 3))
    X[:, 2] = np.abs(X[:, 0]) > 2
    X[:gaps, 1] = np.nan
    family = Product([(StudentT(), 2), (df.families.Bernoulli(), 1)])
    chance = MixtureModel(1, family).fit(X).mixture_.components.values[-1]
    assert chance == pytest.approx(X[:, 2].mean())
