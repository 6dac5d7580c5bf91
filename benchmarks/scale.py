"""The command at city scale, beside the same log a tenth of the size. Run it on an idle machine.

Each run reads Parquet and starts with an empty compile cache. Errors are those of the gains over logged.
"""

import argparse
import json
import tempfile
from pathlib import Path

import common
import numpy as np
import timing

MODERATE = {"busy": "demand > 0", "most": "chance(0.6)"}
CASES = {  # a world, how many copies of its log make each size, and policies in place of its own
    "one-shot": [("competing:units=10000,days=50", copies, None) for copies in (1, 10)],
    "snapshot": [(f"snapshot:units={units},degree=20,ties=random", 1, MODERATE) for units in (10**5, 10**6)],
    "edges": [(f"snapshot:units=200000,degree={degree},ties=random", 1, MODERATE) for degree in (4, 40)],
    "sequential": [("marketplace:side=100,hours=48,days=2", copies, None) for copies in (5, 45)],
}


def truth(spec, policies):
    world = common.world(spec)
    world.policies = policies
    return world.truth()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=CASES)
    parser.add_argument("--verbs", nargs="+", default=["evaluate"])
    parser.add_argument(
        "--sizes", nargs="+", type=int, default=[0, 1], help="0 is the tenth, and 1 the whole"
    )
    args = parser.parse_args()
    common.print_header("Log", "Rows", "Verb", "Seconds", "GiB", "RMSE", "Mean half-width", "Covered")
    for name in args.cases:
        for spec, copies, policies in (CASES[name][size] for size in args.sizes):
            with tempfile.TemporaryDirectory() as folder:
                case = timing.apart(timing.write, spec, folder, copies)
                case["policies"] = policies or case["policies"]
                for verb in args.verbs:
                    seconds, memory, printed = timing.measure(timing.command(case, verb), Path(folder, verb))
                    accuracy = ["–"] * 3
                    if verb == "evaluate":
                        true = timing.apart(truth, spec, case["policies"])
                        error, half = np.transpose(timing.gains(json.loads(printed), true))
                        accuracy = [
                            common.rms(error),
                            half.mean(),
                            f"{(abs(error) <= half).sum()} of {len(half)}",
                        ]
                    common.print_row(spec, f"{case['rows']:,}", verb, seconds, memory, *accuracy)


if __name__ == "__main__":
    main()
