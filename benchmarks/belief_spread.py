"""All nudged against none, on the ten ramp-ups of Shirani et al.'s belief spreading on a real network.

KNOCKON_DATA/belief_spread holds their runs, as runs.parquet, edges.csv and truth.csv.
"""

import time

import common
import numpy as np
import pandas as pd

import knockon as ko

STEPS = 6


def repeat(run):
    folder, start = common.DATA / "belief_spread", time.perf_counter()
    log = ko.Log.from_table(
        pd.read_parquet(folder / "runs.parquet").query(f"run == {run}"),
        unit="person",
        time="step",
        action="nudged",
        outcome="believes",
        covariates=["believed"],
        graph=ko.Graph.from_edges(folder / "edges.csv", directed=True),
    )
    gain = ko.evaluate(log, {"on": "1", "off": "0"}, horizon=STEPS).contrast("on", "off")
    truth = STEPS * pd.read_csv(folder / "truth.csv").set_index("run").effect[run]
    value, low, high = map(common.number, (gain.value, gain.low, gain.high))
    return (value - truth) / STEPS, low <= truth <= high, gain.status == "ok", time.perf_counter() - start


def main():
    parser = common.parser(__doc__, repeats=10)
    args = parser.parse_args()
    if not common.DATA:
        parser.error("set KNOCKON_DATA to the folder that holds belief_spread")
    with common.pool(args.workers) as pool:
        errors, covers, ok, seconds = np.transpose(list(pool.map(repeat, range(args.repeats))))
    common.print_header("RMSE", "Bias", "Covers", "ok", "Seconds, one core")
    common.print_row(
        common.rms(errors), errors.mean(), common.percent(covers), common.percent(ok), np.median(seconds)
    )


if __name__ == "__main__":
    main()
