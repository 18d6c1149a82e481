import numpy as np
import pytest
from direct import maximised
from members import FAMILIES, mixture_and_rows
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import dualflat as df
from dualflat import Mixture, MixtureModel
from dualflat import families as f

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
ROWS = np.array([[-1.0], [1], [2], [99], [102]])
START = Mixture([1, 1], f.Normal().at(mean=[0, 100], sd=1))


@pytest.mark.parametrize(
    "components",
    [
        START.components,
        *(
            f.Gaussian(form).at(mean=[[0], [100]], cov=np.ones((1,) * n))
            for form, n in [("full", 2), ("diag", 1), ("spherical", 0)]
        ),
    ],
)
def test_variances_about_held_means(components, tmp_path):
    model = MixtureModel(init=Mixture([1, 1], components), fixed=["mean"]).fit(ROWS)
    assert_allclose(model.mixture_.components.var().ravel(), [2, 2.5])
    assert_array_equal(model.mixture_.components.mean().ravel(), [0, 100])
    df.save(model, tmp_path / "model")
    for own in model, df.load(tmp_path / "model"):
        assert own.n_parameters_ == 3
        assert own.bic(ROWS) == pytest.approx(3 * np.log(5) - 2 * own.log_likelihood_)


@pytest.mark.parametrize(
    ("fixed", "weights", "means", "count"),
    [
        ("weights", [0.5, 0.5], [2 / 3, 100.5], 4),
        ([1], [0.6, 0.4], [2 / 3, 100], 3),
        ({0: ["mean", "weight"]}, [0.5, 0.5], [0, 100.5], 3),
        ({0: "sd", 1: "mean"}, [0.6, 0.4], [2 / 3, 100], 3),
        (["weights", 0, 1], [0.5, 0.5], [0, 100], 0),
        ([], [0.6, 0.4], [2 / 3, 100.5], 5),
    ],
)
@pytest.mark.parametrize("algorithm", ["em", "kmle"])
def test_ways_to_say_it(fixed, weights, means, count, algorithm):
    model = MixtureModel(init=START, fixed=fixed, algorithm=algorithm).fit(ROWS)
    assert_allclose([model.weights_, model.mixture_.components.mean()], [weights, means])
    assert model.n_parameters_ == count


def test_free_weights_share_what_is_left():
    start = Mixture([2, 1, 1], f.Poisson().at(rate=[1, 100, 1000]))
    model = MixtureModel(init=start, fixed={0: "weight"}).fit(np.c_[[1, 100, 1000, 1000, 1000]])
    assert_allclose(model.weights_, [0.5, 0.125, 0.375])
    assert model.n_parameters_ == 4


@pytest.mark.sampled
@pytest.mark.filterwarnings("ignore::dualflat.CollapseWarning")
@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_each_parameter_of_each_family_stays_and_the_rest_are_at_their_best(family, rng):
    start, rows = mixture_and_rows(family, rng)
    if not (family.is_exponential or family.event_ndim):  # a component is then held whole
        with pytest.raises(ValueError, match="or none of it"):
            MixtureModel(init=start, fixed={0: next(iter(family.parameters))}).fit(rows)
        model = MixtureModel(init=start, fixed=[0]).fit(rows)
        assert model.mixture_.components[0] == start.components[0]
        return
    for name, value in start.components.params.items():
        model = MixtureModel(init=start, fixed={0: name}, max_iter=12).fit(rows)
        assert_array_equal(model.mixture_.components.params[name][0], value[0])
        assert np.diff(model.objective_trace_).min(initial=0) > -1e-9
        assert model.n_parameters_ < start.n_parameters
        # With one component, scaling any other positive parameter must lose.
        one = Mixture([1], start.components[:1])
        p = MixtureModel(init=one, fixed=name).fit(rows).mixture_.components
        for other in set(p.params) - {name}:
            if family.parameters[other].domain is not f.domains.SPHERE:
                best = Mixture([1], p).logpdf(rows).sum()
                for factor in 0.999, 1.001:
                    near = p.family.at(**p.params | {other: factor * p.params[other]})
                    assert Mixture([1], near).logpdf(rows).sum() <= best + 1e-5, (name, other)
    assert MixtureModel(init=start, fixed=[0, 1]).fit(rows).n_parameters_ == 1


def test_a_held_rate_gives_the_likeliest_shape(rng):
    x = rng.gamma(3, 2, 500)
    shape = maximised(lambda v: stats.gamma.logpdf(x, v[0], scale=4).sum(), 2)[1]
    model = MixtureModel(init=Mixture([1], f.Gamma().at(shape=1, rate=0.25)), fixed="rate")
    assert_allclose(model.fit(x[:, None]).mixture_.components.params["shape"], shape, rtol=1e-6)


def test_a_known_null_with_missing_values_chunks_and_errors(rng):
    X = rng.normal(size=(3000, 2)) + 3 * (np.arange(3000) % 10 == 0)[:, None]
    X[rng.random(X.shape) < 0.1] = np.nan
    start = Mixture([1, 1], f.Gaussian().at(mean=[[0, 0], [1, 1]], cov=np.eye(2)))
    model = MixtureModel(init=start, fixed=[0], tol=1e-12).fit(X)
    assert model.mixture_.components[0] == start.components[0]
    assert_allclose(model.weights_, [0.9, 0.1], atol=0.01)
    in_chunks = MixtureModel(init=start, fixed=[0], tol=1e-12).fit(np.split(X, 3))
    assert in_chunks.log_likelihood_ == pytest.approx(model.log_likelihood_, abs=1e-6)
    summary = model.summary(20)
    assert summary.profile[0].stderr[0] == 0 < summary.profile[0].stderr[1]
    assert summary.p_value is None
    assert model.simplify(1).fit(X).n_parameters_ == 5


def test_a_held_spread_on_one_row_is_no_collapse():
    model = MixtureModel(init=START, fixed="sd").fit(ROWS[:4])
    assert not model.collapsed_.any()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fixed": "mean", "init": None}, "needs init"),
        ({"fixed": "cov"}, "'cov', .* free is 'weights', 'mean', 'sd'"),
        ({"fixed": [2]}, "numbered 0 to 1"),
        ({"fixed": True}, "numbered 0 to 1"),
        ({"fixed": {"mean": 0}}, "numbered 0 to 1"),
        ({"fixed": "mean", "algorithm": "hartigan"}, "hartigan"),
        ({"fixed": "weights", "algorithm": "hartigan"}, "hartigan"),
        ({"fixed": "p", "init": Mixture([1], f.NegativeBinomial().at(size=1, p=0.5))}, "its size"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(ValueError, match=message):
        MixtureModel(**{"init": START} | settings).fit(np.abs(ROWS))


def test_partial_fit_is_refused():
    with pytest.raises(ValueError, match="partial_fit cannot hold"):
        MixtureModel(init=START, fixed="mean").partial_fit(ROWS)


def test_tied_rows_at_a_held_mean_are_a_collapse():
    with pytest.warns(df.CollapseWarning, match=r"\[1\]"):
        model = MixtureModel(init=START, fixed="mean").fit(np.c_[[-1, 1, 2, 100, 100]])
    assert not model.fit(np.c_[[-1, 1, 2, 99, 99]]).collapsed_.any()
