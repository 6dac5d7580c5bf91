"""Time and peak memory of `evaluate`, for all of a world's policies. Run it on an idle machine.

Commands read CSV files. Times are medians over the repeats.
"""

import argparse
import tempfile
from pathlib import Path

import common
import numpy as np
import timing

WORLDS = ("grid:side=5", "ride-hailing:side=5", "ride-hailing:side=15")


def time_warm(spec, repeats):
    return np.median([common.evaluate(spec, seed)[1] for seed in range(repeats + 1)][1:])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("worlds", nargs="*", default=WORLDS)
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()
    common.print_header("World", "Warm process (s)", "Command (s)", "Empty compile cache (s)", "Peak GiB")
    for spec in args.worlds:
        with tempfile.TemporaryDirectory() as folder:
            command = timing.command(timing.apart(timing.write, spec, folder, 1, "csv"), "evaluate")
            caches = [Path(folder, f"cache{repeat}") for repeat in range(args.repeats)]
            cold, cached = (
                np.array([timing.measure(command, cache)[:2] for cache in caches]) for _ in range(2)
            )
        seconds = timing.apart(time_warm, spec, args.repeats), np.median(cached[:, 0]), np.median(cold[:, 0])
        common.print_row(spec, *seconds, max(*cold[:, 1], *cached[:, 1]))


if __name__ == "__main__":
    main()
