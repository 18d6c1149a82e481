"""Distributions as points: search, k-means, balls, bisectors and diagrams against brute force."""

import itertools
import pickle
from fractions import Fraction

import numpy as np
import pytest
from closures import closures
from members import FAMILIES, member
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from dualflat import (
    BregmanKMeans,
    BregmanNeighbors,
    Distribution,
    Mixture,
    bayes_error_bounds,
    centroid,
    chernoff,
    divergence,
    load,
    pairwise,
    save,
)
from dualflat import families as f
from dualflat.families.product import block_members
from dualflat.geometry import Ball, Bisector, Voronoi, smallest_ball

EXPONENTIAL = [family for family in FAMILIES if family.is_exponential]
NORMAL = f.Normal()
each_family = pytest.mark.parametrize("family", EXPONENTIAL, ids=repr)
each_side = pytest.mark.parametrize("side", ["right", "left"])


def brute(x, c, side="right"):
    """The table of KL between points and centres, by the family's own formula."""
    return divergence(x[:, None], c) if side == "right" else divergence(c, x[:, None])


def far(p, offset=1e6):
    """The same members, with every location parameter moved."""
    factors = [q.shifted(offset) if q.family.location else q for q in block_members(p)]
    return Distribution(p.family, tuple(value for q in factors for value in q.values))


def members(family, rng, n, d=2):
    return far(member(family, rng, (n,), getattr(family, "categories", None) or d))


@each_family
def test_search_equals_brute_force(family, rng):
    stored, queries = members(family, rng, 80, 3), members(family, rng, 40, 3)
    right, left = brute(queries, stored), brute(queries, stored, "left")
    for side, table in ("right", right), ("left", left), ("symmetric", right + left):
        search = BregmanNeighbors(2, side=side).fit(stored)
        values, rows = search.kneighbors(queries)
        assert_array_equal(rows, table.argsort(axis=1)[:, :2])
        assert_allclose(values, np.sort(table, axis=1)[:, :2], rtol=1e-8)
    radius = np.median(values)
    found = search.radius_neighbors(queries, radius, return_distance=False)
    assert list(map(set, found)) == [set(np.flatnonzero(row <= radius)) for row in table]


def awkward(kind, rng, n):
    if kind == "groups":  # of unit width, 1e8 apart
        means = rng.normal(size=(n, 2)) + 1e8 * rng.integers(3, size=(n, 1))
        return f.Gaussian().at(mean=means, cov=member(f.Gaussian(), rng, (n,), 2).cov())
    if kind == "scales":
        return NORMAL.at(mean=rng.normal(size=n), sd=10 ** rng.uniform(-8, 8, n))
    if kind == "sharp":
        return f.Gamma().at(shape=1e8 + 1e7 * rng.random(n), rate=1e8 + 1e7 * rng.random(n))
    if kind == "aligned":  # whose mean direction is just short of length 1
        direction = f.domains.SPHERE.tidy(1 + 1e-3 * rng.normal(size=(n, 3)))
        return f.VonMisesFisher().at(direction=direction, concentration=1e6 + 1e6 * rng.random(n))
    return f.Independent("poisson", 3).at(rate=1e9 + 1e5 * rng.normal(size=(n, 3)))


@pytest.mark.parametrize(
    ("kind", "side"),
    [
        ("groups", "right"),
        ("groups", "left"),
        ("scales", "right"),
        ("sharp", "left"),
        ("aligned", "right"),
        ("counts", "left"),
    ],
)
def test_awkward_members_are_still_ranked_exactly(kind, side, rng):
    stored, queries = awkward(kind, rng, 450), awkward(kind, rng, 10)
    rows = BregmanNeighbors(3, side=side).fit(stored).kneighbors(queries)[1]
    assert_array_equal(rows, brute(queries, stored, side).argsort(axis=1)[:, :3])
    model = BregmanKMeans(10, side=side, tol=0.1, random_state=0).fit(stored)
    assert_array_equal(model.labels_, brute(stored, model.cluster_centers_, side).argmin(axis=1))


@pytest.mark.parametrize("family", [f.Categorical(), f.Multinomial(5)], ids=repr)
def test_members_on_the_boundary_are_searched(family, rng):
    counts = rng.poisson(1.5, (600, 4)) + 0.5 * np.eye(4)[rng.integers(4, size=600)]
    p = family.at(p=counts / counts.sum(axis=1, keepdims=True))
    values = BregmanNeighbors(5).fit(p).kneighbors(p[:20])[0]
    assert_allclose(values, np.sort(brute(p[:20], p), axis=1)[:, :5], atol=1e-14)


@pytest.mark.parametrize(
    ("family", "name", "options"),
    [
        (f.Gaussian(), "bhattacharyya", {}),
        (f.Gaussian(), "reverse_kl", {}),
        (f.Gamma(), "renyi", {"alpha": 0.3}),
        (NORMAL, "fisher_rao", {}),
        (f.Weibull(), "kl", {}),
    ],
    ids=repr,
)
def test_search_under_other_divergences(family, name, options, rng):
    stored, queries = members(family, rng, 300), members(family, rng, 8)
    search = BregmanNeighbors(3, name, side="left", divergence_params=options).fit(stored)
    expected = divergence(stored, queries[:, None], name, **options).argsort(axis=1)[:, :3]
    assert_array_equal(search.kneighbors(queries)[1], expected)


@each_family
def test_kmeans_ends_at_a_fixed_point_of_lloyds_iteration(family, rng):
    p, weights = members(family, rng, 12), rng.uniform(0.5, 2, 12)
    for side in "right", "left":
        model = BregmanKMeans(3, side=side, tol=0, random_state=0).fit(p, sample_weight=weights)
        table = brute(p, model.cluster_centers_, side)
        assert_array_equal(model.labels_, table.argmin(axis=1))
        assert_allclose(model.inertia_, weights @ table.min(axis=1), rtol=1e-8)
        assert_allclose(model.transform(p), table, rtol=1e-7, atol=1e-12)
        # A centre has the mean coordinates of its cluster, which only near 0 can be compared.
        near, centre, own = far(p, -1e6), far(model.cluster_centers_, -1e6)[0], model.labels_ == 0
        name = "expectation" if side == "right" else "natural"
        mean = np.average(getattr(near, name)[own], 0, weights[own])
        assert_allclose(getattr(centre, name), mean, rtol=1e-7, atol=1e-8)


@pytest.mark.parametrize("name", ["jeffreys", "squared_hellinger", "total_kl"])
def test_kmeans_under_other_divergences(name, rng):
    truth = np.arange(30) % 2
    p = NORMAL.at(mean=1e6 + 2 * truth + 0.2 * rng.normal(size=30), sd=rng.uniform(0.8, 1.2, 30))
    model = BregmanKMeans(2, name, random_state=0).fit(list(p))
    assert_array_equal(model.predict(list(p)), truth ^ model.labels_[0])

    def total(z):
        c = NORMAL.at(mean=1e6 + z[0], sd=np.exp(z[1]))
        return divergence(c, p[model.labels_ == 1], name).sum()

    best = optimize.minimize(total, [1, 0], method="Nelder-Mead", tol=1e-4)
    found = model.cluster_centers_[1].params
    assert_allclose([found["mean"] - 1e6, np.log(found["sd"])], best.x, atol=1e-3)


def test_kmeans_smooths_histograms_with_zeros_as_it_does_arrays(rng):
    shares = rng.multinomial(4, np.full(6, 1 / 6), 200) / 4
    model = BregmanKMeans(4, random_state=0).fit(f.Categorical().at(p=shares))
    plain = BregmanKMeans(4, "kl", random_state=0).fit(shares)
    assert model.smoothing_ > 0
    assert_allclose(model.cluster_centers_.params["p"], plain.cluster_centers_)


def test_centres_can_be_given_and_assigned(rng, tmp_path):
    p, start = members(NORMAL, rng, 40), members(NORMAL, rng, 2)
    fitted = BregmanKMeans(2, init=start, checkpoint=tmp_path / "fit").fit(p)
    assert fitted.score(p) == pytest.approx(-brute(p, fitted.cluster_centers_).min(axis=1).sum())
    blank = BregmanKMeans(2)
    blank.cluster_centers_ = list(start)
    assert_array_equal(blank.predict(p), brute(p, start).argmin(axis=1))


@pytest.mark.parametrize(
    ("family", "name"),
    [
        (f.Gaussian("tied"), "auto"),
        (f.Poisson(), "kl"),
        (f.Product(["poisson", "normal"]), "bhattacharyya"),
    ],
)
def test_fitted_estimators_pickle_and_save(family, name, rng, tmp_path):
    p = members(family, rng, 6)
    for model in BregmanKMeans(2, name, random_state=0).fit(p), BregmanNeighbors(2, name).fit(p):
        assert not closures(model)
        save(model, tmp_path / "model")
        for copy in load(tmp_path / "model"), pickle.loads(pickle.dumps(model)):
            assert not (copy.transform(p) != model.transform(p)).sum()


@each_family
def test_the_smallest_ball_has_a_certificate(family, rng):
    """Its centre is a mean of the members on its edge, which proves that none is smaller."""
    p = members(family, rng, 5)
    for side, name in ("right", "expectation"), ("left", "natural"):
        ball = smallest_ball(p, side=side)
        reaches = brute(p, ball.centre[None], side)[:, 0]
        assert ball.contains(p).all()
        assert ball.radius == pytest.approx(reaches.max(), 1e-9)
        edge = getattr(far(p, -1e6), name)[reaches > ball.radius * (1 - 1e-5)]
        gaps = (edge - getattr(far(ball.centre, -1e6), name)).reshape(len(edge), -1)
        system = np.vstack([gaps.T / np.abs(gaps).max(), np.ones(len(edge))])
        assert optimize.nnls(system, np.eye(len(system))[-1])[1] < 1e-5


@each_side
def test_a_balls_boundary_and_projections_are_on_its_edge(side, rng):
    ball = Ball(NORMAL.at(mean=1e6, sd=2), 0.3, side=side)
    edge, q = ball.boundary(200), NORMAL.at(mean=1e6 + np.array([5, -3]), sd=[1, 9])
    assert_allclose(brute(edge, ball.centre[None], side), 0.3, rtol=1e-8)
    found = ball.project(q)
    assert_allclose(ball.divergence(found), 0.3, rtol=1e-8)
    assert_allclose(brute(found, q, side).diagonal(), brute(edge, q, side).min(axis=0), rtol=1e-3)


@each_family
def test_a_bisector_is_the_plane_that_it_says(family, rng):
    x = far(members(family, rng, 8), -1e6)
    for side, name in ("right", "expectation"), ("left", "natural"):
        table, wall = brute(x, x[:2], side), Bisector(x[0], x[1], side=side)
        plane = getattr(x, name).reshape(8, -1) @ wall.normal + wall.offset
        assert_allclose(plane, table[:, 0] - table[:, 1], atol=1e-9)
        assert_allclose(Bisector(*far(x[:2]), side=side)(far(x)), plane, atol=1e-7)


@each_family
def test_diagrams_locate_as_brute_force_and_their_vertices_tie(family, rng):
    sites, x = members(family, rng, 14), members(family, rng, 30)
    d = sites[0].expectation.size
    for side in "right", "left":
        diagram = Voronoi(sites, side=side)
        assert_array_equal(diagram.locate(x), brute(x, sites, side).argmin(axis=1))
        assert diagram.locate(sites[3]) == 3
        least = np.sort(brute(diagram.vertices, sites, side), axis=1)
        assert_allclose(least[:, d], least[:, 0], rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "side", "weight"),
    [
        (NORMAL, "right", 0.05),
        (NORMAL, "left", 0),
        (f.Gamma(), "right", 0),
        (f.Rayleigh(), "left", 0.05),
    ],
    ids=repr,
)
def test_cells_and_neighbours_are_those_of_a_fine_grid(family, side, weight, rng):
    sites, weights = members(family, rng, 9), weight * rng.random(9)
    diagram = Voronoi(sites, side=side, weights=weights)
    for i, cell in enumerate(diagram.cells):
        table = brute(cell, sites, side) - weights
        assert_allclose(table[:, i], table.min(axis=1), atol=1e-7)
    # Every pair that touches on a grid is listed; and each listed pair has a member that it ties.
    axes = [np.linspace(*ends, 80) for ends in diagram.bounds.T]
    grid = dict(zip(family.parameters, np.meshgrid(*axes), strict=True))
    near = divergence(*(family.at(**grid)[..., None], sites)[:: 1 if side == "right" else -1])
    cells = (near - weights).argmin(axis=-1)
    steps = np.column_stack([cells[..., :-1].ravel(), cells[..., 1:].ravel()])
    pairs, counts = np.unique(np.sort(steps), axis=0, return_counts=True)
    seen = pairs[(pairs[:, 0] != pairs[:, 1]) & (counts > 3 * (len(axes) - 1))]
    assert set(map(tuple, seen)) <= set(map(tuple, diagram.neighbors))
    assert {i for i, cell in enumerate(diagram.cells) if len(cell)} >= set(cells.ravel())


def test_a_wall_outside_the_family_makes_no_neighbours():
    """The outer sites tie only at means of 2, where the middle one wins at every variance."""
    sites = NORMAL.at(mean=[0, 4, 2], sd=[1, 1, 3])
    x = NORMAL.at(mean=2, sd=np.geomspace(1e-6, 1e3, 99))
    assert (brute(x, sites).argmin(axis=1) == 2).all()
    diagram = Voronoi(sites)
    assert diagram.neighbors.tolist() == [[0, 2], [1, 2]]
    assert not len(diagram.vertices)
    assert Voronoi(sites[:2]).neighbors.tolist() == [[0, 1]]


@each_side
def test_normals_of_one_width_have_cells_in_a_row(side):
    diagram = Voronoi(NORMAL.at(mean=[0, 0.01, 0.02, 0.05], sd=1.3), side=side)
    assert pickle.loads(pickle.dumps(diagram)).neighbors.tolist() == [[0, 1], [1, 2], [2, 3]]


@each_side
def test_narrow_sites_far_apart_have_all_their_vertices(side, rng):
    """Each is a member that three sites tie for, found here in exact fractions."""
    mean, sd = 1e6 * rng.normal(size=7), rng.uniform(0.5, 2, 7)
    m, v, logs = (np.array(list(map(Fraction, x))) for x in (mean, sd**2, np.log(sd)))
    a, b = (
        ([m / v, -1 / (2 * v)], m * m / (2 * v) + logs)
        if side == "right"
        else ([m, m * m + v], -logs)
    )
    count = 0
    for i, j, k in itertools.combinations(range(7), 3):
        x, y, z = (own - own[i] for own in (*a, b))
        u = np.array([z[j] * y[k] - z[k] * y[j], x[j] * z[k] - x[k] * z[j]]) / (
            x[j] * y[k] - x[k] * y[j]
        )
        is_member = u[1] > u[0] ** 2 if side == "right" else u[1] < 0
        count += is_member and (z - x * u[0] - y * u[1] >= 0).all()
    diagram = Voronoi(NORMAL.at(mean=mean, sd=sd), side=side)
    assert len(diagram.vertices) == count > 0
    assert sum(map(len, diagram.cells)) < 30_000


def test_lists_and_mixed_kinds_of_gaussian_are_batches(rng):
    p = member(f.Gaussian("diag"), rng, (3,))
    listed = [*p[:2], f.Gaussian().at(mean=p[2].mean(), cov=p[2].cov())]
    assert_allclose(pairwise(listed), pairwise(p), atol=1e-12)
    assert_allclose(centroid(list(p)).var(), centroid(p).var())
    assert BregmanNeighbors(1).fit(listed).kneighbors(p)[1].tolist() == [[0], [1], [2]]


FEW = NORMAL.at(mean=[0, 1, 3], sd=[1, 2, 1])
STUDENTS = f.StudentT(df=4).at(mean=[[0], [1]], scale=[[1]])
ZEROS = f.Binomial(3).at(p=[0.5, 0, 0.2])
WIDE = f.Gaussian().at(mean=np.eye(3, 2), cov=np.eye(2))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BregmanKMeans(2, "squared_euclidean").fit(FEW), "no divergence between Distr"),
        (lambda: BregmanKMeans(2, "hellinger").fit(FEW), "centroid of distributions"),
        (lambda: BregmanKMeans(2).fit(f.Weibull().at(shape=[1, 2], scale=1)), "no exponential"),
        (lambda: BregmanKMeans(2).fit(ZEROS), r"X\[1\] gives some outcome a probability of 0"),
        (lambda: BregmanKMeans(2, temperature=1).fit(FEW), "temperature=0"),
        (lambda: BregmanKMeans(2, smoothing=0.1).fit(FEW), "smoothing is for"),
        (lambda: BregmanKMeans(2, device="cpu").fit(FEW), "on the host"),
        (lambda: BregmanKMeans(2).partial_fit(FEW), "partial_fit takes no"),
        (lambda: BregmanKMeans(2).fit(FEW).predict([[0, 1]]), "must be a Distribution"),
        (lambda: BregmanKMeans(1).fit([[0, 1]]).predict(FEW), "must be an array"),
        (lambda: BregmanKMeans(2).fit(Mixture([1, 1, 1], FEW)), "its `components`"),
        (lambda: BregmanNeighbors(1).fit(STUDENTS), "only sampled"),
        (lambda: BregmanNeighbors(1).fit(FEW).kneighbors(ZEROS), "must be of Normal"),
        (lambda: BregmanNeighbors(1).fit([FEW[0], ZEROS[0]]), "one family"),
        (lambda: BregmanNeighbors(1).fit([FEW, FEW]), "single members"),
        (lambda: BregmanNeighbors(1).fit(FEW[:, None]), "one axis"),
        (lambda: BregmanNeighbors(1, "renyi").fit(FEW), "renyi takes alpha"),
        (lambda: BregmanNeighbors(1).fit(f.Bernoulli().from_natural([0, 40])), "so extreme"),
        (lambda: smallest_ball(FEW, "itakura_saito"), "must be 'kl'"),
        (lambda: smallest_ball(STUDENTS), "no exponential family"),
        (lambda: smallest_ball(ZEROS, side="left"), "off the boundary"),
        (lambda: Bisector([2, 1], FEW[0]), "must be an array"),
        (lambda: Voronoi(NORMAL.at(mean=[0, 1e9], sd=1)), "too narrow"),
        (lambda: Voronoi(WIDE).cells, "1 or 2 parameters"),
        (lambda: Voronoi(f.Gaussian().at(mean=np.eye(3), cov=np.eye(3))), "at most 8"),
    ],
)
def test_what_cannot_work_is_refused_by_name(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_simplex_is_only_for_probability_vectors():
    with pytest.raises(ValueError, match="simplex=True is for probability vectors"):
        smallest_ball(NORMAL.at(mean=[0, 1], sd=1), simplex=True)
    (name,) = f.Categorical().parameters
    assert Ball(f.Categorical().at(**{name: [0.2, 0.8]}), 1, simplex=True).radius == 1


def test_a_list_of_hypotheses_is_their_batch():
    p, q = [NORMAL.at(mean=mean, sd=1) for mean in (2, 4)], NORMAL.at(mean=0, sd=1)
    assert_allclose(chernoff(p, q).information, [4 / 8, 16 / 8])
    assert_allclose(bayes_error_bounds(p, q).upper, np.exp([-4 / 8, -16 / 8]) / 2)


def test_l2_is_doubled_on_the_symmetric_side():
    search = BregmanNeighbors(1, "l2", side="symmetric").fit(NORMAL.at(mean=[0, 9], sd=1))
    found = search.kneighbors(NORMAL.at(mean=[2], sd=1))[0]
    assert_allclose(found, 2 * (1 - np.exp(-1)) / np.pi**0.5)
