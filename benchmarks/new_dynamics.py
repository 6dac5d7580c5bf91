"""Sequential problems, each written from a user's problem without sight of the estimator.

Each truth comes from a long simulation of the world under both policies. The rival is a careful analyst's
regression on lagged actions or, where actions or the question depend on the state, a fitted recursion.
"""

from functools import cache, partial
from itertools import pairwise

import common
import numpy as np
import pandas as pd
from new_experiments import dummies, jackknife, panel, regress, roles, summarise
from scipy.special import expit

import knockon as ko

# A simulator takes (rng, act, copies, steps) and yields each step's columns; `act(step, state)` decides.
# A world returns the keywords of `Log.from_table`, those of `evaluate`, the truth with its standard error,
# and the analyst's value and half-width.

ON_OFF = {"on": "1", "off": "0"}


def run(simulator, *arguments):
    """The simulator's columns, with time as the last axis."""
    steps = list(simulator(*arguments))
    return {name: np.stack([step[name] for step in steps], -1) for name in steps[0]}


def always(action):
    return lambda step, state: np.full(state.shape, action)


def above(threshold):
    return lambda step, state: 1 * (state > threshold)


def coin(rng):
    return lambda step, state: rng.integers(2, size=state.shape)


def switchback(rng, copies, steps, block):
    arms = rng.integers(2, size=(copies, steps // block + 1))
    return lambda step, state: arms[:, step // block]


@cache
def truth(simulator, copies, steps, burn=None, policy=always, pair=(1, 0)):
    """The contrast and its standard error: an episode's sum or, after `burn` steps, the mean per step."""
    values = []
    for setting in pair:
        outcomes = simulator(np.random.default_rng(0), policy(setting), copies, steps)
        y = np.array([step["y"] for step in outcomes])
        values.append(y.sum(0) if burn is None else y[burn:].mean(0))
    gains = np.subtract(*values).reshape(copies, -1).mean(1)
    return gains.mean(), gains.std() / np.sqrt(copies)


def lag(values, by):
    return np.pad(values, ((0, 0), (by, 0)))[:, : values.shape[1]]


def long_run(columns, edges, controls, cluster):
    """The sum of the lags' coefficients, which are equal between `edges`, with unit effects."""
    a, keep = columns["a"], np.s_[:, edges[-1] :]
    bins = pairwise(edges)
    lags = [np.mean([lag(a, by) for by in range(*each)], 0) for each in bins]
    units = dummies(np.indices(a.shape)[0][keep].ravel())
    x = [each[keep].ravel() for each in lags + controls]
    return regress(columns["y"][keep].ravel(), [*x, units], cluster[keep].ravel(), contrast=[1] * len(lags))


BENCHES = np.indices((4, 4)).reshape(2, -1).T
BESIDE = np.abs(BENCHES[:, None] - BENCHES).sum(2) == 1
FLIGHTS = BESIDE / BESIDE.sum(1, keepdims=True)


def greenhouses(rng, act, copies, steps):
    pests = rng.negative_binomial(3, 0.2, (copies, 16))
    for step in range(steps):
        a = act(step, pests)
        alive = rng.binomial(pests, 1 - 0.6 * a)
        brood = 1.45 * alive * rng.lognormal(0, 0.25, alive.shape) / (1 + alive / 300)
        after = rng.poisson(0.8 * brood + 0.2 * brood @ FLIGHTS + 0.5)
        yield {"pests": pests, "a": a, "y": rng.poisson(0.4 * after) + 2 * a}
        pests = after


def aphids(rng):
    """Aphids breed in bursts and fly to the next bench. What does it save to spray above 8, and not 20?"""
    columns = run(greenhouses, rng, coin(rng), 20, 12)
    pests, a, y = (np.moveaxis(columns[name], -1, 1) for name in ("pests", "a", "y"))

    def terms(count, spray):
        bend = count**2 / (count + 200)
        own = [count, count * spray, bend, bend * spray]
        return np.stack([*own, *(each @ FLIGHTS for each in own), spray, np.ones(count.shape)], -1)

    def recursion(keep):
        x, scale = terms(pests[keep], a[keep]), pests[keep] + 5.0
        x = x / scale[..., None]
        cost = np.linalg.lstsq(x.reshape(-1, 10), (y[keep] / scale).ravel())[0]
        growth = np.linalg.lstsq(x[:, :-1].reshape(-1, 10), (pests[keep, 1:] / scale[:, :-1]).ravel())[0]
        fitted = np.maximum(x[:, :-1] @ growth * scale[:, :-1], 0.5).ravel()
        order = np.argsort(fitted)
        ratios = (pests[keep, 1:].ravel() / fitted)[order]
        offsets = np.random.default_rng(0).integers(-100, 101, (12, 200, 16))
        totals = np.zeros(2)
        for index, threshold in enumerate((8.5, 20.5)):
            count = np.tile(pests[:, 0], (10, 1))
            for offset in offsets:
                now = terms(count, count > threshold)
                totals[index] += (now @ cost).mean()
                mean = np.maximum(now @ growth, 0.5)  # its noise is drawn from rows with a like forecast
                count = mean * ratios.take(np.searchsorted(fitted[order], mean) + offset, mode="clip")
        return totals[0] - totals[1]

    ids = dict(zip(("house", "unit", "step"), np.indices(columns["y"].shape), strict=True))
    table = {name: values.ravel() for name, values in (columns | ids).items()}
    graph = ko.Graph.from_edges(np.argwhere(BESIDE).tolist())
    log = roles(["pests"], columns=table, unit="unit", episode="house", time="step", graph=graph)
    question = {"policies": {"early": "pests > 8", "late": "pests > 20"}}
    target = truth(greenhouses, 6000, 12, policy=above, pair=(8, 20))
    return log, question, target, jackknife(recursion, np.arange(20) // 2)


def households(rng, act, copies, steps):
    stock, sold = rng.integers(3, size=(copies, 80)), np.full(copies, 40)
    for step in range(steps):
        a, footfall = act(step, sold), rng.uniform(0.65, 0.85, copies)
        visits = rng.random(stock.shape) < footfall[:, None]
        bought = visits * np.where(a[:, None], (stock <= 1) * (3 - stock), stock == 0)
        stock = stock + bought
        stock -= (stock > 0) & (rng.random(stock.shape) < 0.55)
        yield {"footfall": footfall, "sold_before": sold, "a": a, "y": bought.sum(1)}
        sold = bought.sum(1)


def pantry(rng):
    """Households stock up on coffee when it is on offer, then buy none. Would a standing offer sell more?"""
    columns = run(households, rng, switchback(rng, 30, 124, 2), 30, 124)
    columns = {name: values[:, 20:] for name, values in columns.items()}
    store = np.indices(columns["y"].shape)[0]
    rival = long_run(columns, range(13), [columns["footfall"]], store)
    log = roles(["footfall", "sold_before"], columns=panel(**columns), unit="unit", time="step")
    return log, {"horizon": "average"}, truth(households, 200, 530, burn=30), rival


def pickers(rng, act, copies, steps):
    skill = rng.lognormal(0, 0.15, (copies, 15))
    tired, bulky = np.full(skill.shape, 0.5), rng.normal(size=copies)
    for step in range(steps):
        a, bulky = act(step, bulky), 0.7 * bulky + 0.71 * rng.normal(size=copies)
        present = rng.random(skill.shape) > expit(-3.5 + 1.3 * tired)
        pace = skill * (1 + 0.12 * a[:, None]) * np.exp(-0.16 * tired - 0.05 * bulky[:, None])
        yield {"bulky": bulky, "a": a, "y": rng.poisson(20 * (present * pace).sum(1))}
        tired = np.where(present, 0.94 * tired + 0.08 * a[:, None], 0.85 * tired)


def fatigue(rng):
    """Warehouses switch a pace bonus in blocks of 20 shifts. Pickers speed up, slowly tire and stay home."""
    columns = run(pickers, rng, switchback(rng, 12, 360, 20), 12, 360)
    columns = {name: values[:, 60:] for name, values in columns.items()}
    site = np.indices(columns["y"].shape)[0]
    rival = long_run(columns, [0, 1, 4, 9, 16, 25, 36, 50], [columns["bulky"]], site)
    log = roles(["bulky"], columns=panel(**columns), unit="unit", time="step")
    return log, {"horizon": "average"}, truth(pickers, 300, 1100, burn=100), rival


def learners(rng, act, copies, steps):
    keen, spare = rng.normal(size=(2, copies))
    habit, minutes = np.zeros(copies), np.zeros(copies)
    for step in range(steps):
        a = act(step, keen)
        opens = rng.random(copies) < expit(-1.5 + 0.6 * keen + 0.4 * spare + 0.7 * a + 3 * habit)
        today = opens * rng.gamma(4, 2.5, copies)
        yield {"keen": keen, "yesterday": minutes, "a": a, "y": today}
        habit, minutes = habit + 0.2 * (opens - habit), today


def reminders(rng):
    """A language app flips a coin to remind each new user each day. Practice builds an unlogged habit."""
    columns = run(learners, rng, coin(rng), 500, 8)
    table = panel(**columns)
    lags = [lag(columns["a"], by).ravel() for by in range(8)]
    x = [*lags, table["keen"], dummies(table["step"])]
    rival = regress(table["y"], x, table["unit"], contrast=np.arange(8, 0, -1))
    log = roles(["keen", "yesterday"], columns=table, episode="unit", time="step")
    return log, {}, truth(learners, 400_000, 8), rival


def towns(rng, act, copies, steps):
    trials, members = rng.poisson(rng.uniform(10, 35, copies)), rng.poisson(rng.uniform(30, 90, copies))
    for step in range(steps):
        a = act(step, trials)
        yield {"trials": trials, "members": members, "a": a, "y": 5 * rng.binomial(members, 0.95) - 8 * a}
        decided = rng.binomial(trials, 0.45)
        joined = rng.binomial(decided, 0.8 / (1 + trials / 60))  # the sales desk is stretched
        curious = (5 + 0.04 * members + 5 * a) * rng.lognormal(0, 0.2, copies)
        trials, members = trials - decided + rng.poisson(curious), rng.binomial(members, 0.9) + joined


def funnel(rng, reactive=False):
    """A gym's adverts bring trials, which later turn into members, who pay. Do the adverts earn their cost?

    If `reactive`, managers advertise mostly when trials are few.
    """

    def managers(step, trials):
        return 1 * (rng.random(len(trials)) < 0.15 + 0.7 * expit((22 - trials) / 3))

    columns = run(towns, rng, managers if reactive else coin(rng), 200, 15)
    state = np.stack([columns["trials"], columns["members"]], -1)
    x = np.dstack([state, columns["a"], np.ones(columns["a"].shape)])

    def recursion(keep):
        pay = np.linalg.lstsq(x[keep].reshape(-1, 4), columns["y"][keep].ravel())[0]
        move = np.linalg.lstsq(x[keep, :-1].reshape(-1, 4), state[keep, 1:].reshape(-1, 2))[0]
        gap, total = np.array([0.0, 0, 1, 0]), 0
        for _ in range(15):
            total += gap @ pay
            gap[:2] = gap @ move
        return total

    log = roles(["trials", "members"], columns=panel(**columns), episode="unit", time="step")
    return log, {}, truth(towns, 100_000, 15), jackknife(recursion, np.arange(200) // 5)


def cars(rng, act, copies, steps):
    away, waiting, rain = np.zeros((copies, 3), int), np.zeros(copies, int), rng.normal(size=copies)
    for step in range(steps):
        rain = 0.95 * rain + 0.31 * rng.normal(size=copies)
        searches = rng.poisson(32 * np.exp(0.35 * np.sin(2 * np.pi * step / 96) + 0.2 * rain))
        a, idle = act(step, waiting), 40 - away.sum(1)
        asking = rng.binomial(searches, 0.55 + 0.2 * a)
        served = np.minimum(idle, waiting + asking)
        yield {"searches": searches, "rain": rain, "idle": idle, "waiting": waiting, "a": a, "y": served}
        waiting = rng.binomial(np.minimum(asking, waiting + asking - served), 0.6)
        away = np.pad(away[:, 1:], ((0, 0), (0, 1))) + rng.multinomial(served, [0.3, 0.35, 0.25, 0.1])[:, 1:]


def fleet(rng, **declared):
    """A city with 40 cars switches a fare cut every two hours. Riders queue for a quarter of an hour.

    A trip takes up to four quarters, so next to nothing of an effect is left after eight.
    """
    columns = run(cars, rng, switchback(rng, 1, 2016, 8), 1, 2016)
    demand = [lag(columns["searches"], by) for by in range(4)]
    controls = [*demand, *(each**2 / 100 for each in demand), columns["rain"]]
    rival = long_run(columns, range(10), controls, np.arange(2016)[None] // 48)
    table = {name: values for name, values in panel(**columns).items() if name != "unit"}
    log = roles(["searches", "rain", "idle", "waiting"], columns=table, time="step")
    return log, {"horizon": "average"} | declared, truth(cars, 1000, 1056, burn=96), rival


WORLDS = {
    "aphids": aphids,
    "pantry": pantry,
    "fatigue": fatigue,
    "reminders": reminders,
    "fleet": fleet,
    "fleet_declared": partial(fleet, carry_over=8, exogenous=["searches", "rain"]),
    "funnel_reactive": partial(funnel, reactive=True),
    "funnel": funnel,
}


def repeat(world, seed, worlds=WORLDS):
    keywords, question, (target, _), (rival, half) = worlds[world](np.random.default_rng(seed))
    policies = question.pop("policies", ON_OFF)
    estimate = ko.evaluate(ko.Log.from_table(**keywords), policies, seed=seed, **question).contrast(*policies)
    value, low, high = (common.number(getattr(estimate, key)) for key in ("value", "low", "high"))
    row = {
        "name": " - ".join(policies),
        "status": estimate.status,
        "reason": estimate.reason,
        "truth": target,
    }
    row |= {"error": value - target, "width": high - low, "covers": low <= target <= high}
    return row | {"rival_error": rival - target, "rival_width": 2 * half}


def check_worlds(names, seeds):
    """Whether the questions are fair, by the analyst's answers alone."""
    common.print_header("World", "Truth", "Its error", "Bias", "RMSE", "Covers", "Truth / standard error")
    for world in names:
        drawn = [WORLDS[world](np.random.default_rng(seed)) for seed in seeds]
        (target, error), (values, halves) = drawn[0][2], np.transpose([each[3] for each in drawn])
        errors, power = values - target, 2 * abs(target) / halves.mean()
        covers = common.percent(np.abs(errors) <= halves)
        common.print_row(world, target, error, errors.mean(), common.rms(errors), covers, power)


def main(worlds=WORLDS, about=__doc__):
    WORLDS.update(worlds)  # check_worlds finds them by name
    options = common.parser(about, repeats=100)
    options.add_argument("worlds", nargs="*", help=f"by default, all of: {', '.join(worlds)}")
    options.add_argument("--analyst", action="store_true", help="only check the worlds, without knockon")
    args = options.parse_args()
    if unknown := set(args.worlds) - set(worlds):
        options.error(f"no such world: {', '.join(sorted(unknown))}")
    if args.analyst:
        check_worlds(args.worlds or worlds, common.seeds(args))
        return
    common.print_header(
        *("World", "Estimate", "Truth", "Bias", "RMSE", "Covers, ok", "Covers, weak"),
        *("% ok / weak / refused", "Width / needed", "RMSE / analyst's", "Analyst covers"),
        "Width / analyst's",
    )
    reasons = {}
    with common.pool(args.workers) as workers:
        for world in args.worlds or worlds:
            rows = pd.DataFrame(workers.map(partial(repeat, world, worlds=worlds), common.seeds(args)))
            summarise(world, rows.name[0], rows)
            reasons[world] = rows.reason.dropna()
    for world, given in reasons.items():
        for _, alike in given.groupby(given.astype(str).str.replace(r"[\d.]+", "", regex=True)):
            print(f"\n{world}, {len(alike)} logs: {alike.iloc[0]}")


if __name__ == "__main__":
    main()
