"""Every verb, as a command and in Python, on three shapes of graph at three sizes. Run it on an idle machine.

Each run is a fresh process that reads Parquet. The command starts with an empty compile cache, which Python
then finds warm. The latter's time is split by stage.
"""

import argparse
import json
import tempfile
from pathlib import Path

import common
import numpy as np
import timing

VERBS = ("check", "evaluate", "effects", "learn", "apply", "plan", "trust")
SIZES = ("small", "usual", "10×")
SHAPES = {
    "grid over time": [
        f"marketplace:side={side},days={days},hours=6" for side, days in ((4, 24), (10, 40), (20, 100))
    ],
    "hubs": [f"hubs:units={units},days={days}" for units, days in ((60, 40), (600, 40), (6000, 40))],
    "large groups": [
        f"villages:villages={count},size={size}" for count, size in ((60, 40), (120, 200), (300, 800))
    ],
}


def truth(spec):
    return common.world(spec).truth()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shapes", nargs="+", default=SHAPES, choices=SHAPES)
    parser.add_argument("--sizes", nargs="+", default=SIZES, choices=SIZES)
    parser.add_argument("--verbs", nargs="+", default=VERBS, choices=VERBS)
    args = parser.parse_args()
    common.print_header(
        "Shape", "Rows", "Verb", "Command (s)", "GiB", "Python (s)", *timing.STAGES, "RMSE of gains"
    )
    for shape in args.shapes:
        for spec in (spec for size, spec in zip(SIZES, SHAPES[shape], strict=True) if size in args.sizes):
            with tempfile.TemporaryDirectory() as folder:
                case = timing.apart(timing.write, spec, folder)
                for verb in args.verbs:
                    cache = Path(folder, verb)
                    seconds, memory, printed = timing.measure(timing.command(case, verb), cache)
                    warm, _, stages = timing.measure(timing.library(case, verb), cache)
                    error = np.nan
                    if verb == "evaluate":
                        error = common.rms(
                            [each for each, _ in timing.gains(json.loads(printed), timing.apart(truth, spec))]
                        )
                    stages = (f"{each:.1f}" for each in json.loads(stages).values())
                    common.print_row(
                        shape,
                        f"{case['rows']:,}",
                        verb,
                        f"{seconds:.1f}",
                        f"{memory:.2f}",
                        f"{warm:.1f}",
                        *stages,
                        error,
                    )


if __name__ == "__main__":
    main()
