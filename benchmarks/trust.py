"""How often does each trust check say yes, where it should not and where it should?

Then: does the robustness value warn of a confounder whose strength is known?
"""

from functools import cache, partial

import common
import numpy as np
from scipy.special import expit

import knockon as ko
from knockon.inference.sensitivity import robustness_value
from knockon.worlds.network import Network
from knockon.worlds.spillovers import own_part

TESTS = ("neighbours", "beyond_mean", "next_ring", "placebo")
# For each world and test, whether there is something to find. None: the truth is not clear-cut.
WORLDS = {
    "no-spillover": (False, False, False, False),
    "planted-mean": (True, False, False, False),
    "planted-mix": (True, True, False, False),
    "planted-ring": (None, None, True, False),
    "planted-hidden": (False, False, False, True),
    "hubs": (True, True, False, False),
    "correlated-days": (True, None, False, False),
    "snapshot": (True, None, False, None),
    "steps-apart": (False, False, False, False),
    "steps-linked": (True, False, False, False),
    "steps-hidden": (False, False, False, True),
}
UNITS, DAYS, STEPS = 50, 60, 6
SMALL = 0.3
"""The size of each planted effect, against noise of 1."""


@cache
def network():
    return Network.scattered(UNITS)


def spillover(name, x, a):
    links = network().links.toarray() + np.eye(UNITS)
    ring = Network.from_pairs(UNITS, *np.nonzero((links @ links > 0) & (links == 0)))
    parts = {"mean": network().mean(a), "mix": network().mean((a - 0.5) * x["demand"]), "ring": ring.mean(a)}
    return SMALL * parts.get(name, 0)


def drifting(rng, shape):
    """A cause that nobody logs, with a variance of 1 and a correlation of 0.7 along the first axis."""
    hidden = rng.normal(size=shape)
    for at in range(1, len(hidden)):
        hidden[at] = 0.7 * hidden[at - 1] + np.sqrt(0.51) * hidden[at]
    return hidden


def planted(name, rng):
    shape = (DAYS, UNITS)
    x = {"demand": rng.normal(size=shape), "supply": rng.normal(size=shape)}
    hidden = drifting(rng, shape) * (name == "hidden")
    a = (rng.random(shape) < expit(0.6 * x["demand"] + hidden)) * 1
    outcome = rng.normal(own_part(x, a) + spillover(name, x, a) + SMALL * hidden)
    return as_log(dict(zip(("day", "unit"), np.indices(shape), strict=True)) | x, a, outcome)


def over_time(name, rng):
    """Demand carries over, and follows the outcome. Only in `linked` do neighbours move it."""
    shape = (STEPS, DAYS // 3, UNITS)
    x, hidden = {"demand": rng.normal(size=shape), "supply": rng.normal(size=shape)}, drifting(rng, shape)
    hidden, a, outcome = hidden * (name == "hidden"), np.zeros(shape, int), np.zeros(shape)
    for step in range(STEPS):
        now = {column: values[step] for column, values in x.items()}
        a[step] = rng.random(shape[1:]) < expit(0.6 * now["demand"] + hidden[step])
        outcome[step] = rng.normal(own_part(now, a[step]) + SMALL * hidden[step])
        if step + 1 < STEPS:
            pull = SMALL * network().mean(a[step]) * (name == "linked")
            x["demand"][step + 1] += 0.3 * now["demand"] + 0.2 * (outcome[step] - 2.5) - pull
    return as_log(
        dict(zip(("step", "day", "unit"), np.indices(shape), strict=True)) | x, a, outcome, time="step"
    )


def as_log(columns, action, outcome, **roles):
    table = {name: values.ravel() for name, values in (columns | {"a": action, "y": outcome}).items()}
    graph = ko.Graph.from_edges(network().edges(), directed=False)
    roles |= {"unit": "unit", "episode": "day", "covariates": ["demand", "supply"], "graph": graph}
    return ko.Log.from_table(table, action="a", outcome="y", **roles)


def answers(spec, seed):
    family, _, name = spec.partition("-")
    maker = {"planted": planted, "steps": over_time}.get(family)
    log = maker(name, np.random.default_rng(seed)) if maker else common.world(spec).log(seed)
    return [test.found for test in ko.trust(log, seed=seed).tests.values()]


def rate(found, expected):
    made = [each for each in found if each is not None]
    if not made:
        return "does not apply"
    text = f"{np.mean(made):.0%}" + f" of {len(made)}" * (len(made) < len(found))
    return {True: f"**{text}**", False: text, None: f"({text})"}[expected]


def confounded(effect, pull, seed):
    """Treating all, where a hidden ±1 moves a coin by `pull` and the outcome by twice that."""
    rng, rows = np.random.default_rng(seed), 2000
    x, hidden = rng.normal(size=rows), rng.choice([-1, 1], rows)
    a = (rng.random(rows) < 0.5 + pull * hidden) * 1
    table = {"x": x, "a": a, "y": rng.normal(x + effect * a + 2 * pull * hidden)}
    log = ko.Log.from_table(table, action="a", outcome="y", covariates=["x"])
    return ko.trust(log, {"all": "1"}, seed=seed).robustness["all"]


def true_strength(pull):
    """The equal share that has the same bound as this confounder's two shares."""
    left = (2 * pull) ** 2 * (1 - 4 * pull**2)
    squares = (
        0.5 / (0.25 - pull**2) - 1
    )  # E α², where α = a / P(a = 1 | hidden) − 1; it is 1 without `hidden`
    return robustness_value(np.sqrt(left / (1 + left) * (squares - 1)), 1)


def main():
    parser = common.parser(__doc__, repeats=100)
    parser.add_argument("worlds", nargs="*", default=[*WORLDS, "robustness"])
    args = parser.parse_args()
    with common.pool(args.workers) as pool:
        common.print_header("World", *TESTS)
        for spec in (each for each in args.worlds if each != "robustness"):
            found = zip(*pool.map(partial(answers, spec), common.seeds(args)), strict=True)
            common.print_row(spec, *map(rate, found, WORLDS.get(spec, [None] * len(TESTS))))
        if "robustness" in args.worlds:
            common.print_header(
                "True gain",
                "True strength",
                "Gain claimed",
                "Mean to erase",
                "To doubt exceeds the true strength",
            )
            for effect, pull in ((0, 0), (0, 0.15), (0, 0.3), (0.6, 0.15)):
                runs, strength = (
                    list(pool.map(partial(confounded, effect, pull), common.seeds(args))),
                    true_strength(pull),
                )
                common.print_row(
                    effect / 2,
                    f"{strength:.1%}",
                    common.percent([run.gain.low > 0 for run in runs]),
                    common.percent([run.to_erase for run in runs]),
                    common.percent([run.to_doubt > strength for run in runs]),
                )


if __name__ == "__main__":
    main()
