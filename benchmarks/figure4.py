"""Figure 4 of the Causal Deepsets paper: mean squared error in the grid world, by method.

With --peers, LightGBM on neighbour means runs on the same logs.
"""

import time
from functools import partial
from itertools import product

import common
import numpy as np

import knockon as ko
from knockon.policies import as_policy

KAPPAS = (0.2, 0.4, 0.6, 0.8)
SETTINGS = {"linear": "linear", "nonlinear1": "nonlinear I", "nonlinear2": "nonlinear II"}
POOLINGS = {"mean": "mean field", "deepset": "deep set"}
METHODS = {"direct": "direct", "dr": "doubly robust"}


def estimates(spec, pooling, seed):
    """Methods × policies, from one fit; and the seconds for the fit and the last method."""
    world, start = common.world(spec), time.perf_counter()
    model = ko.fit(world.log(seed), neighbours=pooling, seed=seed)
    values, fitted = [], time.perf_counter() - start
    for method in METHODS:
        start = time.perf_counter()
        found = model.evaluate(world.policies, method=method, extrapolate=True)
        values.append([found[name].value for name in world.policies])
    return values, fitted + time.perf_counter() - start


def true_features(log, actions, linear):
    u, v = log.columns["u"], log.columns["v"]
    own = np.column_stack([actions, u + v if linear else actions * u])
    return np.column_stack([np.ones(len(u)), own, log.neighbours.total(own)[:, 0]])


def least_squares(spec, seed):
    """The limit: a regression that is told the form of the outcome."""
    world, linear = common.world(spec), spec.endswith("=linear")
    log = world.log(seed)
    slopes = np.linalg.lstsq(true_features(log, log.actions, linear), log.outcome)[0]
    chosen = [as_policy(rule, log).decide(log.rows).actions for rule in world.policies.values()]
    return [(true_features(log, actions, linear) @ slopes).mean() for actions in chosen]


def with_neighbour_means(log, actions):
    u, v = log.columns["u"], log.columns["v"]
    own = np.column_stack([u, v, actions])
    return np.column_stack([own, log.neighbours.mean(own)[:, 0]])


def lightgbm(python, spec, seeds):
    world, cases = common.world(spec), []
    for log in map(world.log, seeds):
        chosen = [as_policy(rule, log).decide(log.rows).actions for rule in world.policies.values()]
        targets = [with_neighbour_means(log, actions) for actions in chosen]
        cases.append({"x": with_neighbour_means(log, log.actions), "y": log.outcome, "targets": targets})
    answers = common.peer(python, "lightgbm_direct.py", cases)
    errors = np.array([answer["values"] for answer in answers]) - [
        world.truth()[name] for name in world.policies
    ]
    return errors, float(np.median([answer["seconds"] for answer in answers]))


def compare(pool, spec, args):
    """For each method, the errors (logs × policies) and the seconds."""
    world, runs = common.world(spec), {}
    truth = np.array([world.truth()[name] for name in world.policies])
    for pooling, network in POOLINGS.items():
        values, seconds = zip(*pool.map(partial(estimates, spec, pooling), common.seeds(args)), strict=True)
        for index, method in enumerate(METHODS.values()):
            runs[f"{network}, {method}"] = np.array(values)[:, index] - truth, np.median(seconds)
    runs["least squares on the true features"] = (
        [least_squares(spec, seed) for seed in common.seeds(args)] - truth,
        np.nan,
    )
    if args.peers:
        runs["LightGBM on neighbour means"] = lightgbm(args.peers, spec, common.seeds(args))
    return runs


def main():
    parser = common.parser(__doc__, repeats=100, peers=True)
    parser.add_argument("--sides", type=int, nargs="+", default=[5, 10])
    args, runs = parser.parse_args(), {}
    common.print_header("Side", "Method", *SETTINGS.values(), "both nonlinear", "Seconds")
    with common.pool(args.workers) as pool:
        for side in args.sides:
            for setting in SETTINGS:
                runs[side, setting] = compare(pool, f"grid:side={side},setting={setting}", args)
            for method in runs[side, "linear"]:
                errors, seconds = zip(*(runs[side, setting][method] for setting in SETTINGS), strict=True)
                squared = np.mean(np.square(errors), axis=(1, 2))
                common.print_row(side, method, *squared, squared[1:].mean(), np.median(seconds))
    panels = {}
    for side, setting in product(args.sides, SETTINGS):
        curves = {method: np.mean(errors**2, axis=0) for method, (errors, _) in runs[side, setting].items()}
        panels[f"{side} × {side}, {SETTINGS[setting]}"] = KAPPAS, curves
    common.save_error_plot("figure4.png", panels, "κ")


if __name__ == "__main__":
    main()
