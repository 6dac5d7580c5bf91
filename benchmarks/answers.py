"""Every verb's answer on a dozen worlds, for showing that a change leaves them as they were.

`answers.py before.json` records them. `answers.py after.json before.json` also lists what moved, in standard
errors.
"""

import json
import sys
import tempfile
from pathlib import Path

import pandas as pd

import knockon as ko
from knockon import worlds

CASES = {
    "grid": ({"days": 40}, "evaluate effects trust plan"),
    "competing": ({"days": 60}, "evaluate effects learn"),
    "snapshot": ({"units": 800}, "evaluate effects trust"),
    "villages": ({"villages": 60}, "evaluate effects learn"),
    "bandit": ({"units": 1500}, "evaluate learn trust"),
    "continuous": ({"days": 30}, "evaluate"),
    "binary": ({"days": 30}, "evaluate"),
    "noisy": ({"episodes": 30, "steps": 5}, "evaluate effects trust learn"),
    "switchback": ({"days": 5}, "evaluate"),
    "chain": ({}, "evaluate learn"),
    "regulator": ({"episodes": 100}, "evaluate learn"),
    "spiky": ({"episodes": 80}, "evaluate"),
}
ON_DISK = ("competing", "noisy", "regulator")


def answers(world, log, verbs):
    budget = {"budget": 8, "curve": False} if world.graph else {}
    calls = {
        "evaluate": lambda: ko.evaluate(log, world.policies, **world.options),
        "effects": lambda: ko.effects(log, **world.options),
        "trust": lambda: ko.trust(log, world.policies),
        "plan": lambda: ko.plan(log, world.policies, precision=0.02, **world.options),
        "learn": lambda: ko.learn(log, **budget, **world.options),
    }
    return {verb: calls[verb]().to_dict() for verb in verbs.split()}


def record():
    found = {}
    for name, (settings, verbs) in CASES.items():
        world = worlds.make(name, **settings)
        found[name] = answers(world, world.log(0), verbs)
        if name in ON_DISK:
            with tempfile.TemporaryDirectory() as folder:
                pd.DataFrame(world.table(0)).to_parquet(path := Path(folder, "log.parquet"))
                log = ko.Log.from_table(path, graph=world.graph, part_rows=100, **world.roles)
                found[f"{name} on disk"] = answers(
                    world, log, verbs.replace("learn", "") if world.graph else "evaluate"
                )
    return json.loads(json.dumps(found))


def moved(new, old, place=""):
    if isinstance(old, dict) and old.get("std_error") and new.get("std_error"):
        shift, ratio = (new["value"] - old["value"]) / old["std_error"], new["std_error"] / old["std_error"]
        if abs(shift) > 1e-3 or abs(ratio - 1) > 1e-3 or new["status"] != old["status"]:
            yield f"{place}: {shift:+.2f} errors, error x{ratio:.2f}, {new['status']}"
    elif isinstance(old, dict | list) and type(new) is type(old):
        keys = [key for key in old if key in new] if isinstance(old, dict) else range(min(len(old), len(new)))
        inner = [line for key in keys for line in moved(new[key], old[key], f"{place}/{key}")]
        yield from inner[: 2 if place.count("/") > 2 else None]
    elif new != old and not (isinstance(old, float) and isinstance(new, float) and abs(new - old) < 1e-4):
        yield f"{place}: {old!r} became {new!r}"


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(json.dumps(now := record()))
    if len(sys.argv) > 2:
        print("\n".join(moved(now, json.loads(Path(sys.argv[2]).read_text()))) or "No answer moved.")
