"""What the speed benchmarks share: a world's log on disk, and one verb timed in a process of its own.

Run as a script, this file is that process for the library.
"""

import json
import multiprocessing
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

STAGES = ("import", "reading", "compiling", "fitting", "scoring")


def apart(function, *arguments):
    """Runs in a process of its own: a command's peak memory starts from that of its parent."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def write(spec, folder, copies=1, form="parquet", seed=1000):
    """Saves `copies` of the world's log as one, with the episodes numbered on. Returns what a run needs."""
    import common
    import pyarrow as pa
    from pyarrow import csv, parquet

    world, rows = common.world(spec), 0
    table = Path(folder, f"log.{form}")
    first = pa.table(world.table(seed))
    with (parquet.ParquetWriter if form == "parquet" else csv.CSVWriter)(table, first.schema) as writer:
        for copy in range(copies):
            columns = (
                world.table(seed + copy)
                if copy
                else {name: first[name].to_numpy() for name in first.column_names}
            )
            if episode := world.roles.get("episode"):
                columns[episode] = columns[episode] + copy * (columns[episode].max() + 1)
            writer.write_table(pa.table(columns))
            rows += len(columns[world.roles["action"]])
    roles = {"table": str(table), **world.roles}
    if world.edges:
        edges = Path(folder, f"edges.{form}")
        (parquet.write_table if form == "parquet" else csv.write_csv)(pa.table(world.edges), edges)
        roles |= {"graph": str(edges), "directed": world.directed} | (
            {"edge_type": "kind"} if "kind" in world.edges else {}
        )
    units = len(set(first[world.roles["unit"]].to_numpy())) if "unit" in world.roles else 1
    return {
        "roles": roles,
        "policies": world.policies,
        "options": world.options,
        "rows": rows,
        "units": units,
        "folder": str(folder),
    }


def keywords(case, verb):
    """What the verb takes beside the log. The command line has the same names."""
    extra = {"learn": {"budget": case["units"] // 4}, "plan": {"precision": 0.01}}.get(verb, {})
    return extra | (case["options"] if verb in ("evaluate", "effects", "learn", "plan") else {})


def takes_policies(verb):
    return verb in ("check", "evaluate", "plan", "trust")


def command(case, verb):
    roles, saved = dict(case["roles"]), Path(case["folder"], "policy.knockon")
    words = [Path(sys.executable).with_name("knockon"), verb]
    if verb == "apply":
        return [*words, saved, roles["table"], "--out", Path(case["folder"], "actions.csv")]
    words += [roles.pop("table"), "--json", *(["--out", saved] if verb == "learn" else [])]
    if "directed" in roles:
        words.append("--directed" if roles.pop("directed") else "--undirected")
    for option, value in (roles | keywords(case, verb)).items():
        words += [f"--{option.replace('_', '-')}", ",".join(value) if isinstance(value, list) else str(value)]
    return words + [
        f"--policy={name}={rule}" for name, rule in case["policies"].items() if takes_policies(verb)
    ]


def library(case, verb):
    return [sys.executable, __file__, verb, json.dumps(case)]


def measure(words, cache):
    """Seconds, peak GiB, and what was printed."""
    caching = {
        "JAX_COMPILATION_CACHE_DIR": str(cache),
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
        "JAX_PERSISTENT_CACHE_MIN_ENTRY_SIZE_BYTES": "-1",
    }
    messages, start = Path(cache).with_suffix(".messages"), time.perf_counter()
    with (
        messages.open("w") as errors,
        subprocess.Popen(words, env=os.environ | caching, stdout=subprocess.PIPE, stderr=errors) as child,
    ):
        printed = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(messages.read_text())
    return time.perf_counter() - start, usage.ru_maxrss / 2**20, printed


def gains(found, truth):
    """From a result's JSON: each policy's error in its gain over logged, and its interval's half-width."""
    each = [gain for gain in found["contrasts"] if gain["baseline"] == "logged" and gain["low"] is not None]
    return [
        (gain["value"] - truth[gain["policy"]] + truth["logged"], (gain["high"] - gain["low"]) / 2)
        for gain in each
    ]


class Clock:
    """Splits the time by the verbs' progress messages. What JAX reports as compiling is taken out of it."""

    def __init__(self):
        self.seconds, self.stage, self.since = dict.fromkeys(STAGES, 0.0), "import", time.perf_counter()
        self.spans = []

    def enter(self, stage):
        now, covered = time.perf_counter(), self.since
        self.seconds[self.stage] += now - self.since
        for start, end in sorted(self.spans):  # threads compile side by side, so spans overlap
            spent, covered = max(end - max(start, covered), 0), max(covered, end)
            self.seconds[self.stage] -= spent
            self.seconds["compiling"] += spent
        self.stage, self.since, self.spans = stage, now, []

    def hear(self, message):
        self.enter(
            "fitting" if message.startswith(("Fitting", "Sampling", "Searching", "Trying")) else "scoring"
        )

    def compiled(self, event, seconds, **_):
        if event.startswith("/jax/core/compile/"):
            self.spans.append((time.perf_counter() - seconds, time.perf_counter()))


def main(verb, case):
    clock = Clock()
    import knockon as ko

    if verb == "apply":
        policy = ko.load_policy(Path(case["folder"], "policy.knockon"))
        clock.enter("scoring")
        policy.act(case["roles"]["table"])
    else:
        run, read = getattr(ko, verb), ko.Log.from_table
        asked = keywords(case, verb)
        if verb != "check":
            import jax.monitoring

            import knockon.estimators.select  # noqa: F401

            jax.monitoring.register_event_duration_secs_listener(clock.compiled)
            asked["progress"] = clock.hear
        clock.enter("reading")
        log = read(**case["roles"])
        clock.enter("scoring")
        run(log, *[case["policies"]] * takes_policies(verb), **asked)
    clock.enter("scoring")
    print(json.dumps(clock.seconds))


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
