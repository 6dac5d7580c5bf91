"""Blocks of units, or of time, that are close to independent."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from knockon.data.codes import renumber
from knockon.data.log import MANY_EPISODES, Log
from knockon.inference.dependence import FEWEST_BLOCKS, MOST_PAIRS, Dependence
from knockon.inference.folds import FOLDS

STRETCHES = 30


def over_time(log: Log) -> Dependence:
    """With few episodes: agents that do not meet, which are repeats of each other; or else stretches of time
    or, where they are more, of the graph."""
    apart = linked_units(log, log.cluster, cut=False)
    if apart.count >= MANY_EPISODES and np.bincount(apart.block).max() <= len(log) / FOLDS:
        return apart
    if log.frame[-1] < STRETCHES and not log.assigned_by(log.frame):
        near = linked_units(log, log.cluster, cut=True)
        if near.count > max(log.frame[-1] + 1, MANY_EPISODES):
            return near
    stretches = np.unique(log.frame * np.int64(STRETCHES) // (log.frame[-1] + 1), return_inverse=True)[1]
    return Dependence("stretches", stretches, ordered=True)


def linked_units(log: Log, cluster: np.ndarray | None, cut: bool) -> Dependence:
    """The clusters, if there are any; else connected components, the large ones cut up if `cut`."""
    if not log.neighbours.kinds:
        return Dependence("units", log.unit if cluster is None else renumber(_join(cluster, log.unit))[0])
    links = unit_links(log)
    component = csgraph.connected_components(links, directed=False)[1]
    uncut = log.neighbours.shared or not cut
    if cluster is not None:
        block = _join(cluster, component[log.unit] if uncut else log.unit)
    else:
        block = (component if uncut else _cut_up(links, component, np.random.default_rng(0)))[log.unit]
    block = renumber(block)[0]
    if uncut:
        return Dependence("units", block)
    return Dependence(
        "units", block, unit=log.unit, near=_near(links, block[np.unique(log.unit, return_index=True)[1]])
    )


def _near(links: sparse.csr_array, block: np.ndarray) -> sparse.csr_array | None:
    """Pairs in different blocks that share a neighbour or, if those are too many, that are neighbours."""
    one_hop = (links + links.T + sparse.eye_array(len(block), dtype=bool)).tocsr()
    affordable = (np.diff(one_hop.indptr).astype(np.float64) ** 2).sum() <= MOST_PAIRS
    for pairs in map(sparse.coo_array, [one_hop @ one_hop, one_hop] if affordable else [one_hop]):
        apart = block[pairs.row] != block[pairs.col]
        if 0 < apart.sum() < len(block) ** 2 / FEWEST_BLOCKS:
            return sparse.csr_array((pairs.data[apart], (pairs.row[apart], pairs.col[apart])), pairs.shape)
    return None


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
