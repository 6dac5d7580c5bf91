"""Five further sequential problems, each written from a user's problem without sight of the estimator.

The format, the truths and the runner are those of new_dynamics.py. The rival is a careful analyst's
regression on lagged actions, comparison of blocks or fitted recursion.
"""

import numpy as np
from more_dynamics import below, forecasts
from new_dynamics import coin, lag, main, run, switchback, truth
from new_experiments import dummies, jackknife, panel, regress, roles
from scipy.special import expit

import knockon as ko


def hats(values, knots):
    """Terms for a function that is straight between the knots."""
    return np.stack([np.interp(values, knots, row) for row in np.eye(len(knots))], -1)


CORNERS = np.indices((5, 6)).reshape(2, -1).T + np.random.default_rng(0).uniform(-0.25, 0.25, (30, 2))
NEAR = (np.linalg.norm(CORNERS[:, None] - CORNERS, axis=2) < 1.4) & ~np.eye(30, dtype=bool)
ROUTES = NEAR / NEAR.sum(1, keepdims=True)
ENDS = np.argsort(~NEAR, axis=1, kind="stable")  # each dock's neighbours come first


def bike_share(rng, act, copies, steps):
    bikes = rng.poisson(5, (copies, 30))
    for step in range(steps):
        a = act(step, bikes)
        ready = bikes + 6 * a
        drawn = ready / (ready + 5)  # the app shows the stock, and people avoid a dock that may be empty
        rides = np.minimum(ready, rng.poisson(3 * drawn) + 4 * rng.poisson(0.5 * drawn**2))
        yield {"bikes": bikes, "a": a, "y": rides - 2 * a}
        local = rng.binomial(rides, 0.6)  # the others leave the district
        city, dock = np.divmod(np.repeat(np.arange(local.size), local.ravel()), 30)
        to = ENDS[dock, rng.integers(NEAR.sum(1)[dock])]
        bikes = ready - rides + np.bincount(30 * city + to, minlength=local.size).reshape(local.shape)


def docks(rng):
    """A van can leave six hire bikes at a dock, for the price of two rides. Send it below 5 bikes, or 2?

    It went at random, more often to emptier docks. Full docks draw parties of four, so their trade is less
    even. Most rides end at a dock nearby.
    """

    def vans(step, bikes):
        return 1 * (rng.random(bikes.shape) < 0.04 + 0.6 * expit((3.5 - bikes) / 1.2))

    columns = {name: values[0, :, 20:] for name, values in run(bike_share, rng, vans, 1, 260).items()}
    bikes, a = columns["bikes"].T, columns["a"].T
    rides, knots = columns["y"].T + 2 * a, [0, 1, 2, 4, 6, 8, 11, 16, 30]

    def terms(own, nearby):  # a dock's stock, and the rides that start around it
        return np.concatenate([own, own * (nearby @ ROUTES)[..., None]], -1)

    own = hats(bikes + 6 * a, knots)
    x, stock, taken = terms(own, rides)[:-1].reshape(-1, 18), own[:-1].reshape(-1, 9), rides[:-1].ravel()
    after = [
        np.dstack([hats(bikes + 6 * (bikes < at), knots), bikes < at])[1:].reshape(-1, 10) for at in (5, 2)
    ]

    def recursion(keep):
        use, values = np.linalg.lstsq(stock[keep], taken[keep])[0], []
        for onward in after:
            move, now = np.linalg.lstsq(x[keep].T @ x[keep], x[keep].T @ onward[keep])[0], own.mean(0)
            for _ in range(40):
                now, sent = np.split(terms(now, now @ use) @ move, [9], 1)
            values.append((now @ use).mean() - 2 * sent.mean())
        return values[0] - values[1]

    graph = ko.Graph.from_edges(np.argwhere(NEAR).tolist())
    log = roles(["bikes"], columns=panel(**columns), unit="unit", time="step", graph=graph)
    question = {"policies": {"early": "bikes < 5", "late": "bikes < 2"}, "horizon": "average"}
    target = truth(bike_share, 100, 640, burn=40, policy=below, pair=(5, 2))
    return log, question, target, jackknife(recursion, np.arange(len(x)) // 360)


GRAMS = np.array([20, 45, 80, 125, 175, 225, 270, 310])  # a fish's weight by its age in months


def lakes(rng, act, copies, steps):
    area = rng.uniform(0.7, 1.3, copies).round(2)
    spawn = 400 * area * rng.lognormal(0, 0.1, copies)
    fish = rng.poisson(spawn[:, None] * [1, 0.93, 0.86, 0.8, 0.74, 0.45, 0.27, 0.16])
    landed = np.round(rng.binomial(fish[:, 4:], 0.35) @ GRAMS[4:] / 1000, 1)
    for step in range(steps):
        a, boats, before = act(step, area), rng.integers(8, 13, copies), landed
        held = np.where(np.arange(8) < 4, 0.4 * a[:, None], 1)  # only fine nets hold the young
        caught = rng.binomial(fish, -np.expm1(-0.043 * boats[:, None] * held))
        landed = np.round(caught @ GRAMS / 1000, 1)
        yield {"area": area, "boats": boats, "landed_before": before, "a": a, "y": landed}
        hatched = rng.poisson(spawn * rng.lognormal(-0.045, 0.3, copies))
        fish = np.column_stack([hatched, rng.binomial(fish - caught, 0.93)[:, :-1]])


def nets(rng):
    """Village lakes allow fine nets by lot, for two months at a time. Do they land more fish in 18 months?

    Fine nets add young fish to today's catch, which would have been caught later and heavier.
    No one counts the fish in the water.
    """
    columns = run(lakes, rng, switchback(rng, 250, 18, 2), 250, 18)
    table = panel(**columns)
    lags = [(lag(columns["a"], by) * columns["area"]).ravel() for by in range(9)]
    boats = [(lag(columns["boats"] - 10, by) * columns["area"]).ravel() for by in range(4)]
    x = [*lags, *boats, dummies(table["step"]) * table["area"][:, None]]
    rival = regress(table["y"], x, table["unit"], contrast=(18 - np.arange(9)) * table["area"].mean())
    log = roles(["area", "boats", "landed_before"], columns=table, episode="unit", time="step")
    return log, {"horizon": 18}, truth(lakes, 40_000, 18), rival


def storefronts(rng, act, copies, steps):
    care = rng.beta(6, 2, copies)
    reviews = rng.poisson(1, copies)
    praise = rng.binomial(reviews, care)
    for step in range(steps):
        a = act(step, reviews)
        trust = -2.2 + 0.55 * np.log1p(reviews) + 4 * ((praise + 3) / (reviews + 4) - 0.75)
        orders = rng.binomial(rng.poisson(8 + 10 * a), expit(trust))
        yield {"reviews": reviews, "praise": praise, "a": a, "y": orders - 2 * a}
        written = rng.binomial(orders, 0.4)
        reviews, praise = reviews + written, praise + rng.binomial(written, care)


def newcomers(rng):
    """A crafts market features new sellers at random, more often those with few reviews.

    A week in the spotlight costs two orders. Orders bring reviews, and shoppers trust good reviews.
    Over 16 weeks, does it pay to feature each seller until they have six?
    """

    def editors(step, reviews):
        return 1 * (rng.random(len(reviews)) < np.where(reviews < 8, 0.5, 0.2))

    columns = run(storefronts, rng, editors, 500, 16)
    reviews = columns["reviews"]
    rating = (columns["praise"] + 3) / (reviews + 4) - 0.75
    counts, size = hats(reviews, [0, 2, 5, 6, 10, 18, 35, 90]), np.log1p(reviews)
    known = np.dstack([counts, *(rating**p * size**q for p in (1, 2) for q in range(3))])

    def terms(featured):
        return np.dstack([known * (featured == arm)[..., None] for arm in (0, 1)])

    logged = terms(columns["a"])
    helped, alone = (forecasts(logged, columns["y"], terms(reviews < at), 16) for at in (6, 0))
    rival = jackknife(lambda keep: (helped(keep) - alone(keep)).sum(), np.arange(500) // 25)
    log = roles(["reviews", "praise"], columns=panel(**columns), episode="unit", time="step")
    question = {"policies": {"until_six": "reviews < 6", "never": "0"}, "horizon": 16}
    return log, question, truth(storefronts, 150_000, 16, policy=below, pair=(6, 0)), rival


def channels(rng, act, copies, steps):
    reach = np.arange(8)
    flow = rng.gamma(16, (56 - 7 * reach) / 16, (copies, 8))
    for step in range(steps):
        a = act(step, flow)
        taken = np.minimum(flow * rng.uniform(0.3, 0.5, flow.shape), np.where(a, 7, 13))
        used = np.minimum(0.7 * taken, rng.gamma(9, 6 / 9, flow.shape))  # the rest drains through the sand
        growth = used * rng.gamma(25, 1 / 25, flow.shape)
        yield {"reach": reach + 0 * a, "flow": flow.round(1), "a": a, "y": growth}
        flow = np.column_stack([rng.gamma(16, 56 / 16, copies), 0.97 * (flow - taken)[:, :-1]])


def canals(rng):
    """Five canals each water eight farms in a row. A coin caps each gate each day. Should all be capped?

    A cap costs the farm a little growth. The water that it leaves moves down by one farm a day, and does
    most good at the dry end, up to a week later.
    """
    columns = {name: values[..., 20:] for name, values in run(channels, rng, coin(rng), 5, 220).items()}
    columns = {name: values.reshape(40, 200) for name, values in columns.items()}
    flow, a, y = (columns[name].reshape(5, 8, 200) for name in ("flow", "a", "y"))
    water = hats(flow, [0, 2, 4, 7, 11, 16, 22, 30, 42, 60, 85, 130])
    terms = np.concatenate([water * (a == cap)[..., None] for cap in (0, 1)], -1)

    def moments(x, target):  # for each stretch of 11 days
        x, target = (np.moveaxis(each, 2, 0).reshape(18, -1, each.shape[-1]) for each in (x, target))
        return x.transpose(0, 2, 1) @ x, x.transpose(0, 2, 1) @ target

    sums = moments(terms[:, :-1, 1:-1], water[:, 1:, 2:]), moments(terms[:, :, 2:], y[:, :, 2:, None])

    def recursion(keep):  # follows the water from the head to the last farm
        move, pay = (np.linalg.lstsq(xx[keep].sum(0), xy[keep].sum(0), rcond=1e-10)[0] for xx, xy in sums)
        move, pay = move.reshape(2, 12, 12), pay.reshape(2, 12)
        now, growth = np.tile(water[:, 0].mean((0, 1)), (2, 1)), np.zeros(2)
        for _ in range(8):
            growth += (now * pay).sum(1) / 8
            now = np.einsum("ai,aij->aj", now, move)
        return growth[1] - growth[0]

    graph = ko.Graph.from_edges([(farm, farm - 1) for farm in range(40) if farm % 8], directed=True)
    log = roles(["reach", "flow"], columns=panel(**columns), unit="unit", time="step", graph=graph)
    return (
        log,
        {"horizon": "average"},
        truth(channels, 800, 520, burn=20),
        jackknife(recursion, np.arange(18)),
    )


BUDGETS = np.array([0.8, 1.2, 1.6, 2.0])  # by the hour; a fifth advertiser has no limit


def exchanges(rng, act, copies, steps):
    shade, bid = np.full((copies, 4), 0.8), np.ones(copies)
    for step in range(steps):
        slots = rng.binomial(20, 0.75 + 0.15 * np.sin(2 * np.pi * step / 24), copies)
        a = act(step, slots)
        floor = 0.2 + 0.6 * a[:, None]
        bids = rng.exponential(1, (copies, 20, 5)) * np.c_[shade, np.ones(copies)][:, None]
        ranked = np.sort(bids, 2)
        sold = (ranked[..., -1] > floor) & (np.arange(20) < slots[:, None])
        price = sold * np.maximum(ranked[..., -2], floor)
        yield {"slots": slots, "bid_before": bid, "a": a, "y": price.sum(1)}
        spent = np.einsum("cs,csb->cb", price, bids[..., :4] == ranked[..., -1:])
        shade = np.clip(shade * np.exp(0.12 * (1 - spent / BUDGETS)), 0.05, 1)
        bid = bids.mean((1, 2)).round(3)


def floors(rng):
    """Eight sites switch a higher floor price for their adverts by the day. Does it raise hourly revenue?

    Slots are sold at the second price. Most advertisers have budgets, and their software lowers its bids
    within hours of overspending, which takes back part of the gain.
    """
    columns = run(exchanges, rng, switchback(rng, 8, 1032, 24), 8, 1032)
    columns = {name: values[:, 24:] for name, values in columns.items()}
    table = panel(**columns)
    settled = table["step"] % 24 >= 10
    x = [table["a"], table["slots"], dummies(table["step"] % 24)]
    day = 42 * table["unit"] + table["step"] // 24
    rival = regress(table["y"][settled], [each[settled] for each in x], day[settled])
    log = roles(["slots", "bid_before"], columns=table, unit="unit", time="step")
    return log, {"horizon": "average"}, truth(exchanges, 100, 1248, burn=48), rival


WORLDS = {
    "docks": docks,
    "nets": nets,
    "newcomers": newcomers,
    "canals": canals,
    "floors": floors,
}

if __name__ == "__main__":
    main(WORLDS, __doc__)
