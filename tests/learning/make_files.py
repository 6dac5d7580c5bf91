"""Adds a policy file of each kind, in the present format, to those that every release must act on alike.

Run it once for each new format version: python tests/learning/make_files.py
"""

import json
from pathlib import Path

import numpy as np

import knockon as ko
from knockon.io.archive import VERSION

FOLDER = Path(__file__).parent / "files" / f"version-{VERSION}"


def table(days, rng):
    day, zone = np.indices((days, 10)).reshape(2, -1)
    demand, weather = rng.normal(size=len(day)).round(3), rng.choice(["dry", "wet"], len(day))
    return {"day": day, "zone": np.array([f"z{each}" for each in zone]), "demand": demand, "weather": weather}


def weather_table():
    """An offer pays in the wet. Each day ends at random, so no step has effects of its own."""
    rng = np.random.default_rng(1)
    wet, offer, ends = rng.random((3, 2000)) < [[0.5], [0.5], [0.1]]
    columns = {
        "day": ends.cumsum() - ends,
        "weather": np.where(wet, "wet", "dry"),
        "offer": 1 * offer,
        "ends": ends,
    }
    columns |= {
        "hour": np.arange(2000) - np.searchsorted(columns["day"], columns["day"]),
        "sales": offer * (wet - 0.5),
    }
    roles = {"episode": "day", "time": "hour", "terminal": "ends", "covariates": "weather"}
    return ko.learn(ko.Log.from_table(columns, action="offer", outcome="sales", **roles))


def main():
    rng = np.random.default_rng(0)
    logged, tomorrow = table(80, rng), table(6, rng)
    level = rng.integers(3, size=800) * (logged["demand"] > -1)
    near, price = np.roll(level.reshape(-1, 10), 1, axis=1).ravel(), rng.uniform(-2, 2, 800)
    keen = logged["demand"] + (logged["weather"] == "wet") + (logged["zone"] == "z3")
    logged |= {
        "offer": np.array(["none", "small", "large"])[level],
        "sales": rng.normal(np.sqrt(level) * keen - 0.2 * near, 0.3),
    }
    logged |= {"price": price, "profit": -((price - logged["demand"]) ** 2)}
    zones = logged["zone"][:10]
    graph = ko.Graph.from_edges({"zone": zones, "previous": np.roll(zones, 1)}, directed=True)
    shared = {"covariates": "demand,weather", "unit": "zone", "episode": "day"}
    offers = {"action": "offer", "outcome": "sales", **shared}
    spending = {"costs": {"none": 0, "small": 2, "large": 3}, "cap": 10, "eligible": "zone <> 'z7'"}
    policies = {
        "rule": ko.learn(ko.Log.from_table(logged, graph=graph, **offers), **spending),
        "list": ko.learn(ko.Log.from_table(logged, graph=graph, **offers), kind="list", **spending),
        "q-labels": ko.learn(ko.Log.from_table(logged, **offers)),
        "q-numbers": ko.learn(ko.Log.from_table(logged, action="price", outcome="profit", **shared)),
        "table": weather_table(),
    }
    FOLDER.mkdir(parents=True)
    for name, learned in policies.items():
        learned.policy.save(FOLDER / f"{name}.knockon")
    actions = {name: learned.policy.act(tomorrow).tolist() for name, learned in policies.items()}
    rows = {name: values.tolist() for name, values in tomorrow.items()}
    (FOLDER / "actions.json").write_text(json.dumps({"table": rows, "actions": actions}) + "\n")


if __name__ == "__main__":
    main()
