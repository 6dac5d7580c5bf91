"""Errors of the outcome networks on a ring of units, for claims.py."""

import common
import numpy as np

from knockon.data.neighbours import Neighbours
from knockon.inference.folds import FOLDS, with_checks
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.networks import Networks

NOISE = 0.5
TEST_ROWS = 2000


def network_error(seed, rows, network, degree=4, sided=False):
    """Of the mean outcome on a fresh ring, over the folds' networks."""
    rng = np.random.default_rng(seed)
    (design, mean), (fresh, truth) = (ring(rng, size, network, degree, sided) for size in (rows, TEST_ROWS))
    outcome = rng.normal(mean, NOISE)
    centre, scale = outcome.mean(), outcome.std()
    networks = Networks.fit(design, ((outcome - centre) / scale)[:, None], rng)
    errors = [
        centre + scale * predicted[:, 0] - truth[batch.rows]
        for _, batch in fresh.batches
        for predicted in networks.predict_all(batch, fresh.features[batch.nodes], fresh.actions[batch.nodes])
    ]
    return common.rms(np.concatenate(errors))


def mean_outcome(x, a, heard, sided):
    """It has kinks, so one derivative. If `sided`, left neighbours help and right ones harm."""
    pull = (2 * a - 1) * np.abs(x) + np.sin(2 * x)
    sign = np.repeat([1, -1 if sided else 1], heard.shape[1] // 2)
    return x * a + 2 * np.tanh((pull[heard] * sign).sum(axis=1) / (2 * heard.shape[1] ** 0.5))


def ring(rng, rows, network, degree, sided):
    """The design that this kind of network sees, and each unit's mean outcome."""
    x, a, unit = rng.normal(size=rows), rng.integers(2, size=rows), np.arange(rows, dtype=np.int32)
    offsets = np.r_[-degree // 2 : 0, 1 : degree // 2 + 1]
    heard = (unit[:, None] + offsets) % rows
    kind = np.tile(offsets > 0, rows) * (network == "partial")
    features = x[:, None]
    neighbours = Neighbours.from_edges(
        rows, unit.repeat(degree), heard.ravel(), np.ones(heard.size), kind, int(kind.max()) + 1
    )
    if network == "concatenated":
        features, neighbours = np.column_stack([x, x[heard], a[heard]]), Neighbours.none(rows)
    fold, check = with_checks(unit * 30 // rows, slice(None), FOLDS, rng)
    design = Design(
        features=features.astype(np.float32),
        actions=a[:, None].astype(np.float32),
        discrete=True,
        neighbours=neighbours,
        deep=network != "mean",
        hops=1,
        unit=unit,
        units=0,
        weight=np.ones(rows),
        fold=fold,
        check=check,
        order=unit,
    )
    return design, mean_outcome(x, a, heard, sided)
