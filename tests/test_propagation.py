from itertools import product

import maxflow
import numpy as np
import twins
from hypothesis import given
from hypothesis import strategies as st
from scenes import blur

from fuselet.propagation import propagate

seeds = st.integers(0, 10_000)


def solve(costs, penalty, iterations, damping=0.25):
    return propagate(-costs[:, None], penalty, iterations, damping)[:, 0].argmax(axis=0)


def least_energy(costs, penalty):
    every = product(range(len(costs)), repeat=costs[0].size)
    return min(twins.energy(costs, np.reshape(labels, costs[0].shape), penalty) for labels in every)


@given(seeds, st.integers(1, 5), st.integers(1, 20), st.integers(1, 40), st.integers(0, 12), st.floats(0, 0.9))
def test_matches_plain_min_sum(seed, labels, height, width, iterations, damping):
    costs = np.random.default_rng(seed).uniform(0, 3, (labels, 2, height, width))
    penalties = [(0.4, 1.1), (0.9, 0.2)]
    beliefs = propagate(-costs, penalties, iterations, damping)
    for grid, penalty in enumerate(penalties):
        expected = twins.min_sum(costs[:, grid], *penalty, iterations, damping)
        np.testing.assert_allclose(beliefs[0, grid] - beliefs[:, grid], expected - expected[0], atol=1e-4)


@given(seeds, st.integers(2, 3), st.sampled_from([(1, 6), (6, 1)]))
def test_is_exact_on_chains(seed, labels, shape):
    costs = np.random.default_rng(seed).uniform(0, 2, (labels, *shape))
    assert twins.energy(costs, solve(costs, 0.7, 6, damping=0), 0.7) < least_energy(costs, 0.7) + 1e-5


def test_nearly_always_finds_the_best_labels_of_a_small_grid():
    cases = np.random.default_rng(0).uniform(0, 2, (30, 2, 3, 3))
    excess = [twins.energy(costs, solve(costs, 0.4, 30), 0.4) - least_energy(costs, 0.4) for costs in cases]
    assert np.mean(np.array(excess) < 1e-6) >= 0.9


def test_comes_close_to_a_graph_cut():
    rng = np.random.default_rng(0)
    difference = 10 * blur(rng.normal(size=(80, 80)), 4) + rng.normal(0, 1.5, (80, 80))
    costs = np.maximum([difference, -difference], 0)
    graph = maxflow.Graph[float]()
    nodes = graph.add_grid_nodes(difference.shape)
    graph.add_grid_edges(nodes, 1.0, symmetric=True)
    graph.add_grid_tedges(nodes, costs[1], costs[0])
    exact = graph.maxflow()
    energies = [twins.energy(costs, solve(costs, 1, iterations), 1) / exact for iterations in (0, 10, 40)]
    assert energies[0] > 1.5
    assert 1 - 1e-9 <= energies[1] < 1.06
    assert 1 - 1e-9 <= energies[2] < 1.02
