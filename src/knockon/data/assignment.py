"""How the actions were assigned, and so which rows may be taken as independent."""

from dataclasses import replace

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from knockon.data.dataset import Dataset
from knockon.data.log import MANY_EPISODES, Log
from knockon.inference.dependence import FEWEST_BLOCKS, MOST_PAIRS, Dependence
from knockon.inference.folds import FOLDS

STRETCHES = 30


def find_dependence(data: Dataset, rng: np.random.Generator) -> Dependence:
    """Of the rows at hand."""
    log = data.at_hand
    episodes, by_episode = len(log.episode_ids), Dependence("episodes", log.episode, log.cluster)
    if data.store is not None or log.assigned_by(log.episode):
        return by_episode
    if log.assigned_by(log.unit):
        return replace(_linked_units(log, rng, cut=True), cluster=log.episode)
    if episodes >= (FEWEST_BLOCKS if log.sequential else MANY_EPISODES):
        return by_episode
    if log.sequential:
        # Agents that do not meet are repeats of each other, as episodes are.
        apart = _linked_units(log, rng, cut=False)
        if apart.count >= MANY_EPISODES and np.bincount(apart.block).max() <= len(log) / FOLDS:
            return apart
        stretches = np.unique(log.frame * np.int64(STRETCHES) // (log.frame[-1] + 1), return_inverse=True)[1]
        return Dependence("stretches", stretches)
    by_unit = _linked_units(log, rng, cut=True)
    return by_episode if by_unit.count < FEWEST_BLOCKS <= episodes else replace(by_unit, cluster=log.episode)


def _linked_units(log: Log, rng: np.random.Generator, cut: bool) -> Dependence:
    """Clusters if the user named them; else connected components, the large ones cut up if `cut`."""
    links = unit_links(log)
    component = csgraph.connected_components(links, directed=False)[1]
    uncut = log.neighbours.shared or not log.neighbours.kinds or not cut
    if log.cluster is not None:
        joined = component[log.unit] if uncut else log.unit
        block = _join(log.cluster, joined)
    elif uncut:
        block = component[log.unit]
    else:
        block = _cut_up(links, component, rng)[log.unit]
    block = np.unique(block, return_inverse=True)[1]
    if uncut:
        return Dependence("units", block)
    one_hop = (links + links.T + sparse.eye_array(links.shape[0], dtype=bool)).tocsr()
    affordable = (np.diff(one_hop.indptr).astype(np.float64) ** 2).sum() <= MOST_PAIRS
    near = (one_hop, one_hop @ one_hop) if affordable else (one_hop,)
    return Dependence("units", block, unit=log.unit, near=near)


def unit_links(log: Log) -> sparse.csr_array:
    members, units = log.neighbours.members, int(log.unit.max()) + 1
    sizes = np.diff(members.indptr)
    if log.neighbours.shared:  # a star joins a group as well as a clique does
        listener = members.indices[members.indptr[:-1]]
    else:
        listener = np.arange(len(sizes)) // max(log.neighbours.kinds, 1)
    ends = (np.repeat(log.unit[listener], sizes), log.unit[members.indices])
    return sparse.csr_array((np.ones(members.nnz, bool), ends), shape=(units, units))


def _join(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The finest grouping of rows that splits neither of two groupings."""
    offset = int(first.max()) + 1
    size = offset + int(second.max()) + 1
    links = sparse.csr_array((np.ones(len(first), bool), (first, second + offset)), shape=(size, size))
    return csgraph.connected_components(links, directed=False)[1][first]


def _cut_up(links: sparse.csr_array, component: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Cells around random centres, of about √units units each, so both their size and number grow."""
    units = len(component)
    size = max(np.sqrt(units), 12)
    large = np.flatnonzero(np.bincount(component)[component] > 2 * size)
    if not len(large):
        return component
    centres = rng.choice(large, int(len(large) / size), replace=False)
    # Leaving a hub is slow, or one cell would swallow the graph through it.
    reach = (links + links.T).astype(np.float64).tocsr()
    degree = np.diff(reach.indptr)
    reach.data = np.repeat(degree, degree) + degree[reach.indices] + 0.0
    centre = csgraph.dijkstra(reach, indices=centres, min_only=True, return_predecessors=True)[2]
    return np.where(centre >= 0, units + centre, component)
