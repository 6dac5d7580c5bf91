"""How near training and scoring come to one core's rate of multiplying matrices.

Only the networks' products count as work: two operations a weight, and three times that in training.
"""

import time
from functools import partial

import common
import numpy as np

SPEC = "ride-hailing:side=30,days=10,steps=20"


def seconds(function):
    function()
    start = time.process_time()
    function()
    return time.process_time() - start


def operations(params, rows, nodes):
    sizes = {name: weights.size for name, weights in params.items() if name.endswith(".weight")}
    return sum(
        2 * size * (nodes if name.startswith(("phi", "message")) else rows) for name, size in sizes.items()
    )


def rates():
    from knockon.data.assignment.groupings import Groupings
    from knockon.data.dataset import Dataset
    from knockon.inference.folds import FOLDS
    from knockon.nets.patches import training_batches
    from knockon.nets.training import Regime
    from knockon.nuisance.design.sections import Sections, outcomes
    from knockon.nuisance.networks import MOST_BATCHES, Networks
    from knockon.nuisance.outcome import OutcomeFit
    from knockon.nuisance.prediction import Scorer
    from knockon.options import Options

    rng, square = np.random.default_rng(0), np.ones((2048, 2048), np.float32)
    data, task = Dataset(common.world(SPEC).log(0)), partial(outcomes, Groupings(()), None, [])
    fit = OutcomeFit.of(Sections.of(data, task, Options()), rng)  # on every step, and not just the first
    design, networks, sample = fit.design, fit.regression.networks, fit.sections.sample
    regime = Regime.for_rows(len(design.order))
    batches = training_batches(design.neighbours, design.order, regime.batch, MOST_BATCHES, 1, rng)[0]
    trained = (
        3
        * FOLDS
        * regime.affordable(batches)
        * operations(networks.params[0], regime.batch, batches.nodes.shape[1])
    )
    scored = sum(
        operations(networks.params[0], len(batch.rows), len(batch.nodes)) for _, batch in design.batches
    )
    targets = (sample.targets - fit.regression.centre) / fit.regression.scale

    def networks_alone():
        for fold, batch in design.batches:
            networks.predict(fold, batch, design.features[batch.nodes], design.actions[batch.nodes])

    start = time.process_time()
    Networks.fit(design, targets, rng)  # its outcome is nearly noise-free, so it does not stop early
    training_seconds = time.process_time() - start
    return {
        "Two 2048 × 2048 matrices": (2 * len(square) ** 3, seconds(lambda: square @ square)),
        "Training": (trained, training_seconds),
        "Scoring, the network alone": (scored, seconds(networks_alone)),
        "Scoring, with the basis": (
            scored,
            seconds(lambda: Scorer(sample, fit.regression).predict(design.actions)),
        ),
    }


def main():
    with common.pool(1) as pool:
        found = pool.submit(rates).result()
    peak = next(work / spent for work, spent in found.values())
    common.print_header("Work", "GFLOP/s", "Share of the machine's rate")
    for name, (work, spent) in found.items():
        common.print_row(name, work / spent / 1e9, f"{work / spent / peak:.0%}")


if __name__ == "__main__":
    main()
