"""Figure 5 of the Causal Deepsets paper: mean squared error in the ride-hailing world, by method.

Values are on the paper's scale, (1 − discount) × ours. Its three cities are read from
KNOCKON_DATA/paper_cities where that is set; fresh cities are drawn from seeds, and then get only the default
method.
"""

import time
from functools import partial

import common
import numpy as np

from knockon import Dataset, evaluate
from knockon.data.horizon import Horizon
from knockon.estimators.fitted_q.estimator import FittedQEstimator
from knockon.options import Options
from knockon.parallel import computing
from knockon.policies import as_policies

FITS = {"default": None, "local Q": "deepset", "mean-field Q": "mean"}


def estimates(spec, fit, seed):
    """The values by each estimator that this fit gives, the default's intervals, and the seconds."""
    world = common.world(spec)
    log, start, intervals = world.log(seed), time.perf_counter(), []
    if FITS[fit] is None:
        result = evaluate(log, world.policies, seed=seed, **world.options)
        values = {"model (the default)": [common.number(result[name].value) for name in world.policies]}
        intervals = [
            (common.number(result[name].low), common.number(result[name].high)) for name in world.policies
        ]
    else:  # called directly, since `evaluate` would also run the model to widen the intervals
        data, options = Dataset(log), Options(seed=seed, neighbours=FITS[fit])
        policies, horizon = as_policies(world.policies, data), Horizon.of(log, **world.options)
        with computing():
            found = FittedQEstimator.fit(data, horizon, options).score(policies, options)
        each = [found.diagnostics["by_method"][name] or {} for name in policies]
        values = {f"{fit}, {key}": [one.get(key, np.nan) for one in each] for key in ("direct", "is", "dr")}
    return values, intervals, time.perf_counter() - start


def cities(sides, fresh):
    for side in sides if common.DATA else []:
        yield f"paper's {side} × {side}", f"side={side},city={common.DATA}/paper_cities/city_{side}.csv"
    for seed in range(1, fresh + 1):
        for side in sides:
            yield f"fresh {side} × {side}, no. {seed}", f"side={side},city={seed}"


def main():
    parser = common.parser(__doc__, repeats=5)
    parser.add_argument("--q-repeats", type=int, default=1, help="logs for each fitted Q, which is slow")
    parser.add_argument("--sides", type=int, nargs="+", default=[5, 10, 15])
    parser.add_argument("--fresh", type=int, default=1, help="fresh cities of each size")
    args = parser.parse_args()
    common.print_header("City", "Method", "Mean squared error", "By policy", "Covers", "Seconds, one core")
    with common.pool(args.workers) as pool:
        specs = {city: f"ride-hailing:{settings}" for city, settings in cities(args.sides, args.fresh)}
        runs = {
            city: [
                pool.map(
                    partial(estimates, spec, fit), common.seeds(args)[: args.q_repeats if FITS[fit] else None]
                )
                for fit in (FITS if city.startswith("paper") or not common.DATA else ["default"])
            ]
            for city, spec in specs.items()
        }
        for city, spec in specs.items():
            scale = 1 - common.world(spec).options["discount"]
            truth = [common.world(spec).truth()[name] for name in common.world(spec).policies]
            for pending in runs[city]:
                values, intervals, seconds = zip(*pending, strict=True)
                covered = [
                    low <= true <= high
                    for each in intervals
                    for (low, high), true in zip(each, truth, strict=False)
                ]
                covers = f"{sum(covered)} of {len(covered)}" if covered else ""
                for method in values[0]:
                    errors = scale * np.subtract([each[method] for each in values], truth)
                    squares = np.mean(errors**2, axis=0)
                    by_policy = ", ".join(f"{error:.3g}" for error in squares)
                    common.print_row(city, method, squares.mean(), by_policy, covers, np.median(seconds))


if __name__ == "__main__":
    main()
