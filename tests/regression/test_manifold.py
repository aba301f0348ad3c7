from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from regsysid.regression.manifold import Objective, Smoothing, solve, tune_smoothing
from regsysid.regression.manifold_graph import GRAPHS, Cloud, Graph, smallest_distance

seeds = st.integers(0, 2**32).map(np.random.default_rng)
graphs = st.sampled_from(GRAPHS)
smoothings = st.builds(
    Smoothing,
    width=st.floats(0.5, 8),
    edge_width=st.floats(0.2, 3),
    alpha=st.floats(1, 5),
    manifold=st.floats(1e-3, 10),
    tikhonov=st.floats(1e-3, 3),
    gain=st.floats(0.3, 3),
)


def make_cloud(rng, rows=9, order=3, copies=2, unlabeled=4):
    draws, extra = rng.uniform(-1, 1, (copies, rows, order)), rng.normal(size=(unlabeled, order))
    return Cloud.of(
        rng.normal(size=(rows, order)), np.arange(rows), draws, extra, np.arange(unlabeled)
    )


def make_problem(rng, topology="dynamic"):
    cloud = make_cloud(rng)
    return cloud, Graph.of(cloud, topology, 2), np.sin(cloud.origins[:9].sum(axis=1))


def equation_18(cloud, graph, count, at):
    """The points, the matrix that takes Y to the coefficients, and the smoother S."""
    points = cloud.points(at.alpha)
    squares, links = cdist(points, points, "sqeuclidean"), np.zeros((len(cloud),) * 2)
    links[tuple(graph.ends)] = 1
    kernel = np.exp(-squares / at.width**2)
    weights = (links + links.T) * np.exp(-squares / (2 * at.edge_width**2))
    laplacian, selection = np.diag(weights.sum(axis=1)) - weights, np.eye(len(cloud), count)
    matrix = selection @ selection.T @ kernel + at.tikhonov * np.eye(len(cloud))
    solution = np.linalg.solve(matrix + at.manifold * laplacian @ kernel, selection)
    return points, solution, kernel[:count] @ solution


def coordinates(objective, at):
    return np.log([getattr(at, name) for name in objective.space.names])


@given(seeds, graphs, smoothings)
def test_solution_is_that_of_equation_18(rng, topology, at):
    cloud, graph, y = make_problem(rng, topology)
    points, solution, smoother = equation_18(cloud, graph, len(y), at)
    fit, x = solve(cloud, graph, y, at), rng.normal(size=(5, 3))
    expected = np.exp(-cdist(x, points, "sqeuclidean") / at.width**2) @ solution @ y
    assert_allclose(fit.expansion(x), expected, atol=1e-6)
    assert_allclose(fit.errors, y - smoother @ y, atol=1e-7)
    assert_allclose(fit.leverages, smoother.diagonal(), atol=1e-7)


@given(seeds, graphs)
def test_solution_without_the_tikhonov_term_is_that_of_equation_18(rng, topology):
    cloud, graph, y = make_problem(rng, topology)
    at = Smoothing(0.7, 2.0, 1.0, 0.3, 0.0, 1.0)
    smoother = equation_18(cloud, graph, len(y), at)[2]
    assert_allclose(solve(cloud, graph, y, at).errors, y - smoother @ y, atol=1e-6)


@given(seeds, graphs, smoothings)
def test_fast_score_is_gcv_by_its_definition(rng, topology, at):
    cloud, graph, y = make_problem(rng, topology)
    smoother = equation_18(cloud, graph, len(y), at)[2]
    gcv = np.mean(((y - smoother @ y) / (1 - smoother.trace() / len(y))) ** 2)
    objective = Objective(cloud, graph, y, Smoothing(), "gcv")
    assert_allclose(np.exp(objective.score(coordinates(objective, at)) / len(y)), gcv, rtol=1e-6)
    assert_allclose(solve(cloud, graph, y, at).gcv, gcv, rtol=1e-5)


@given(seeds, smoothings)
def test_leave_one_out_score_matches_refits_that_keep_the_point_unlabelled(rng, at):
    cloud, graph, y = make_problem(rng)
    inverse = np.linalg.inv(equation_18(cloud, graph, len(y), at)[2])
    misses = [
        y[k] - np.linalg.solve(inverse - np.diag(left), y * (1 - left))[k]
        for k, left in enumerate(np.eye(len(y)))
    ]
    objective = Objective(cloud, graph, y, Smoothing(), "cv")
    score = objective.score(coordinates(objective, at))
    assert_allclose(np.exp(score / len(y)), np.mean(np.square(misses)), rtol=1e-5)


@given(seeds, graphs, smoothings, st.sampled_from(["gcv", "cv", "evidence"]))
def test_gradient_matches_differences(rng, topology, at, tuning):
    objective = Objective(*make_problem(rng, topology), Smoothing(), tuning)
    x = coordinates(objective, at)
    steps = 1e-4 * np.eye(len(x))
    expected = [(objective.score(x + h) - objective.score(x - h)) / 2e-4 for h in steps]
    objective.score(x)
    assert_allclose(objective.slope(x)[0], expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("tuning", ["gcv", "evidence"])
@pytest.mark.parametrize("fixed", [{}, {"manifold": 0.1}, {"tikhonov": 0.1}, {"width": 2.0}])
def test_first_start_is_the_best_of_the_grid_and_the_search_improves_on_it(tuning, fixed):
    objective = Objective(*make_problem(np.random.default_rng(0)), Smoothing(**fixed), tuning)
    grid = [coordinates(objective, Smoothing(*point)) for point in objective.grid()]
    first, tuned = objective.score(objective.starts()[0]), tune_smoothing(objective)
    assert tuned.score <= first <= min(map(objective.score, grid)) + 1e-6
    assert tuned.smoothing == replace(tuned.smoothing, **fixed)


def test_graph_of_figure_3():
    cloud = make_cloud(np.random.default_rng(0), rows=3, order=2, copies=3, unlabeled=0)
    graph = Graph.of(cloud, "dynamic", 1)
    spatial = graph.ends[:, ~graph.temporal]
    assert spatial.shape[1] == 18
    assert_array_equal(*cloud.parents[spatial])
    assert graph.ends[:, graph.temporal].T.tolist() == [[0, 1], [1, 2]]


@pytest.mark.parametrize(
    ("topology", "spatial", "temporal"),
    [("spatial", 18, 0), ("linked", 18, 8), ("nearest", 21, 0), ("full", 66, 0)],
)
def test_other_graphs_on_the_points_of_figure_3(topology, spatial, temporal):
    cloud = make_cloud(np.random.default_rng(0), rows=3, order=2, copies=3, unlabeled=0)
    assert np.bincount(Graph.of(cloud, topology, 1).temporal, minlength=2).tolist() == [
        spatial,
        temporal,
    ]


@given(seeds, graphs)
def test_no_added_point_is_left_alone_and_a_part_keeps_its_families(rng, topology):
    cloud = make_cloud(rng)
    graph = Graph.of(cloud, topology, 2)
    assert len(np.unique(graph.ends)) == len(cloud)
    part = cloud.part(np.arange(len(cloud)) % 2 == 0)
    assert_array_equal(part.origins, part.origins[part.parents])
    assert len(part) == 5 * 3 + 2


def test_smallest_distance_passes_over_repeats():
    assert smallest_distance(np.array([[0, 0], [0, 1e-13], [3, 4], [3, 4.0]])) == pytest.approx(5)
