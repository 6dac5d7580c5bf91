"""Six more sequential problems, each written from a user's problem without sight of the estimator.

The format, the truths and the runner are those of new_dynamics.py. The rival is a careful analyst's
regression on lagged actions, comparison of blocks, fitted recursion or doubly robust estimate.
"""

from itertools import combinations_with_replacement, pairwise

import numpy as np
from new_dynamics import above, coin, lag, long_run, main, run, switchback, truth
from new_experiments import dummies, jackknife, panel, regress, roles
from scipy.spatial import Delaunay
from scipy.special import expit

import knockon as ko


def below(threshold):
    return lambda step, state: 1 * (state < threshold)


def forecasts(logged, y, followed, steps):
    """A rule's expected outcome at each step, by a linear recursion, as a function of the episodes kept.

    `logged` holds each row's terms at the logged action, and `followed` those at the rule's action.
    """
    before = logged[:, :-1].transpose(0, 2, 1)
    square, onward, paid = before @ logged[:, :-1], before @ followed[:, 1:], before @ y[:, :-1, None]

    def path(keep):
        inverse = np.linalg.pinv(square[keep].sum(0), rcond=1e-12, hermitian=True)
        move, pay = inverse @ onward[keep].sum(0), inverse @ paid[keep].sum(0)[:, 0]
        now, means = followed[keep, 0].mean(0), []
        for _ in range(steps):
            means.append(now @ pay)
            now = now @ move
        return np.array(means)

    return path


def bearings(rng, act, copies, steps):
    wear = rng.uniform(1, 4, copies)
    for step in range(steps):
        shake = (wear * rng.lognormal(0, 0.05, copies)).round(2)
        a, new = act(step, shake), rng.uniform(0.8, 1.2, copies)
        wear = np.where(a, new, wear)
        wear = wear + 0.1 + rng.gamma(rng.poisson(0.7 * wear), 0.25)  # a loose bearing knocks more often
        seized = wear > 11 * rng.weibull(5, copies)
        yield {"shake": shake, "a": a, "y": wear * rng.gamma(16, 1 / 16, copies) + 12 * a + 60 * seized}
        wear = np.where(seized, new, wear)


def pumps(rng):
    """Worn pumps wear faster and less evenly, waste power and seize. Overhaul at a vibration of 4, or of 8?

    Crews were sent at random, more often to pumps that shook more. The outcome is the week's cost.
    """

    def crews(step, shake):
        return 1 * (rng.random(len(shake)) < np.minimum(0.03 + 0.035 * shake, 0.5))

    columns = {name: values[:, 20:] for name, values in run(bearings, rng, crews, 120, 120).items()}
    shake = columns["shake"]
    knots = np.log([0.7, 1.5, 2.2, 3, 4, 4.001, 5, 6.5, 8, 8.001, 11])  # values may jump at a threshold
    hats = np.stack([np.interp(np.log(shake), knots, row) for row in np.eye(len(knots))], -1)

    def terms(overhaul):  # an overhauled pump is as new
        return np.dstack([hats * (1 - overhaul[..., None]), overhaul])

    early, late = (forecasts(terms(columns["a"]), columns["y"], terms(shake > at), 80) for at in (4, 8))
    rival = jackknife(lambda keep: (early(keep) - late(keep))[-1], np.arange(120) // 3)
    log = roles(["shake"], columns=panel(**columns), unit="unit", time="step")
    question = {"policies": {"early": "shake > 4", "late": "shake > 8"}, "horizon": "average"}
    return log, question, truth(bearings, 5000, 1060, burn=60, policy=above, pair=(4, 8)), rival


def front_page(rng, act, copies, steps):
    appeal, score = np.zeros((2, copies, 24, 3))
    for step in range(steps):
        readers = rng.poisson(600 * np.exp(0.3 * np.sin(2 * np.pi * step / 24)), copies)
        a = act(step, readers)
        # Twelve slots go to the stories that score best, or to old favourites with a click rate of 5%.
        scores = score.reshape(copies, -1)
        shown = scores > np.maximum(np.partition(scores, -13, 1)[:, [-13]], 0.05)
        rate = (shown * appeal.reshape(copies, -1)).sum(1) + 0.05 * (12 - shown.sum(1))
        new, tried = rng.beta(0.7, 26, (copies, 3)), (a * (readers // 2))[:, None]
        clicks = rng.binomial(tried, new)
        kept = rng.poisson(readers * rate - 0.15 * tried[:, 0])  # a trial takes an old favourite's place
        yield {"readers": readers, "a": a, "y": kept + clicks.sum(1)}
        appeal, score = 0.95 * appeal, 0.95 * score
        appeal[:, step % 24], score[:, step % 24] = new, (clicks + 0.7) / (tried + 26.7)


def stories(rng):
    """A news site switches trials of new stories on and off every 12 hours. Do they gain clicks in the end?

    Most new stories are dull, but the ranker learns of the hits and shows them for up to a day.
    What it has learned is not logged.
    """
    columns = run(front_page, rng, switchback(rng, 1, 3384, 12), 1, 3384)
    columns = {name: values[:, 24:] for name, values in columns.items()}
    half_weeks = np.arange(3360)[None] // 84
    rival = long_run(columns, [0, 1, 3, 6, 10, 15, 20, 25], [columns["readers"]], half_weeks)
    table = {name: values for name, values in panel(**columns).items() if name != "unit"}
    log = roles(["readers"], columns=table, time="step")
    return log, {"horizon": "average"}, truth(front_page, 400, 1944, burn=24), rival


def ordering(topped_up):
    return lambda step, stock: 7 + 3 * topped_up * (1 * (stock < 12) - (stock >= 16))


def blood_banks(rng, act, copies, steps):
    fresh, middle, old = rng.poisson([[7], [4], [1]], (3, copies))
    for step in range(steps):
        a = act(step, fresh + middle + old)
        need = rng.poisson(5.8, copies) + 3 * rng.poisson(0.3, copies)  # routine cases and major bleeds
        expired, short = np.maximum(old - need, 0), np.maximum(need - old - middle - fresh, 0)
        yield {"fresh": fresh, "middle": middle, "old": old, "a": a, "y": 4 * short + 2 * expired}
        old, middle = np.clip(old + middle - need, 0, middle), np.clip(old + middle + fresh - need, 0, fresh)
        fresh = rng.binomial(a, 0.95)


def platelets(rng):
    """Hospitals order 4, 7 or 10 bags at random. Bags come next day and keep for three, oldest used first.

    Shortages and waste both cost. Over three weeks, does ordering by the stock beat a standing order?
    """
    columns = run(blood_banks, rng, lambda step, stock: rng.choice([4, 7, 10], len(stock)), 600, 21)
    ages = ["fresh", "middle", "old"]
    stock, old = sum(columns[name] for name in ages), columns["old"]
    lasting = [np.ones(stock.shape), stock / 7 - 2, (old + columns["middle"]) / 5 - 1, old / 3]
    cubic = np.stack([p * q * r for p, q, r in combinations_with_replacement(lasting, 3)], -1)

    def terms(order):
        return np.dstack([cubic * (order == size)[..., None] for size in (4, 7, 10)])

    logged = terms(columns["a"])
    topped, standing = (forecasts(logged, columns["y"], terms(ordering(on)(0, stock)), 21) for on in (1, 0))
    rival = jackknife(lambda keep: (topped(keep) - standing(keep)).sum(), np.arange(600) // 30)
    rule = "CASE WHEN fresh + middle + old < 12 THEN 10 WHEN fresh + middle + old < 16 THEN 7 ELSE 4 END"
    log = roles(ages, columns=panel(**columns), episode="unit", time="step")
    question = {"policies": {"topped_up": rule, "standing": "7"}}
    return log, question, truth(blood_banks, 300_000, 21, policy=ordering), rival


CENTRES = np.indices((8, 8)).reshape(2, -1).T + np.random.default_rng(0).uniform(-0.3, 0.3, (64, 2))
FIRST, NEXT = Delaunay(CENTRES).vertex_neighbor_vertices
BORDERS = np.c_[np.repeat(np.arange(64), np.diff(FIRST)), NEXT]
BORDERS = BORDERS[np.linalg.norm(CENTRES[BORDERS[:, 0]] - CENTRES[BORDERS[:, 1]], axis=1) < 1.6]
DEGREE = np.bincount(BORDERS[:, 0])


def kerbs(rng, act, copies, steps):
    dodgers, unpaid = rng.poisson(40, (2, copies, 64))
    draw = 2 * DEGREE + 2  # the daily newcomers, who are more in central zones
    for step in range(steps):
        a, yesterday = act(step, unpaid), unpaid
        unpaid = rng.binomial(dodgers, 0.9 - 0.1 * a)
        yield {"yesterday": yesterday, "a": a, "y": unpaid}
        fined = rng.binomial(unpaid, 0.5 * a)
        moving = rng.binomial(fined, 0.7)  # the others pay from now on
        city, zone = np.divmod(np.repeat(np.arange(moving.size), moving.ravel()), 64)
        to = BORDERS[(np.cumsum(DEGREE) - DEGREE)[zone] + rng.integers(DEGREE[zone]), 1]
        moved = np.bincount(64 * city + to, minlength=moving.size).reshape(moving.shape)
        dodgers = rng.binomial(dodgers - fined + moved, 0.75) + rng.poisson(draw, dodgers.shape)


def wardens(rng):
    """A coin sends wardens to each of 64 parking zones each day, and sensors count the unpaid stays.

    Most drivers who are fined try the next zone, and the next. What would wardens everywhere achieve?
    """
    columns = {name: values[0, :, 20:] for name, values in run(kerbs, rng, coin(rng), 1, 240).items()}
    walk = np.zeros((64, 64))
    walk[BORDERS[:, 1], BORDERS[:, 0]] = 1 / DEGREE[BORDERS[:, 0]]
    own = columns["a"] * DEGREE[:, None] / DEGREE.mean()  # busier zones have more drivers to move on
    lags = [
        np.mean([lag(exposure, by) for by in range(*each)], 0)[:, 10:].ravel()
        for hops, exposure in enumerate([own, walk @ own, walk @ walk @ own])
        for each in pairwise([0, 1, 2, 3, 5, 7, 10][hops:])
    ]
    zone, day = np.indices((64, 210)).reshape(2, -1)
    rival = regress(columns["y"][:, 10:].ravel(), [*lags, dummies(zone)], day // 14, contrast=[1] * len(lags))
    graph = ko.Graph.from_edges(BORDERS.tolist())
    log = roles(["yesterday"], columns=panel(**columns), unit="unit", time="step", graph=graph)
    return log, {"horizon": "average"}, truth(kerbs, 30, 530, burn=30), rival


def schools(rng, act, copies, steps):
    carrying, home = rng.binomial(26, 0.05, (2, copies, 5))
    town = rng.normal(size=(copies, 1))
    for step in range(steps):
        town = 0.9 * town + 0.44 * rng.normal(size=town.shape)
        a, off_before = act(step, town[:, 0])[:, None], home
        air = (0.2 * carrying + 0.1 * carrying.mean(1, keepdims=True)) / 26 * (1 - 0.45 * a)
        caught = rng.binomial(26 - carrying - home, -np.expm1(-air - 0.012 * np.exp(0.3 * town)))
        ended = rng.binomial(carrying, 0.45)
        carrying, home = carrying - ended + caught, rng.binomial(home, 0.5) + rng.binomial(ended, 0.7)
        wide = np.ones(home.shape, int)
        yield {"town": town * wide, "off_before": off_before, "a": a * wide, "y": home}


def filters(rng):
    """Sixteen schools of five classes switch air filters in blocks of 30 days. Are fewer pupils off sick?

    Colds come in from the town, and pass within and between classes before anyone stays home.
    """
    columns = run(schools, rng, switchback(rng, 16, 210, 30), 16, 210)
    columns = {name: values[..., 30:].reshape(80, 180) for name, values in columns.items()}
    school = np.arange(80)[:, None] // 5
    table = panel(school=school, **columns)
    settled = table["step"] % 30 >= 10
    town = [lag(np.exp(0.3 * columns["town"]), by).ravel()[settled] for by in (1, 3, 6, 9)]
    block = 6 * table["school"] + table["step"] // 30
    rival = regress(table["y"][settled], [table["a"][settled], *town], block[settled])
    design = {"group": "school", "cluster": "school"}
    log = roles(["town", "off_before"], columns=table, unit="unit", time="step", **design)
    return log, {"horizon": "average"}, truth(schools, 800, 1040, burn=40), rival


def shop_floor(rng, act, copies, steps):
    price, listed = rng.integers(80, 121, copies) * 1.0, np.ones(copies, bool)
    worth = price * rng.lognormal(-0.25, 0.25, copies)
    for step in range(steps):
        saves = rng.poisson(8 * (worth / price) ** 2)
        a, asking = act(step, saves), price
        price = (price * (1 - 0.15 * a)).round(2)
        buyers = rng.binomial(rng.poisson(1.5, copies), expit(7 * np.log(worth / price) - 0.7))
        sold = listed & (buyers > 0)
        columns = {"asking": asking, "saves": saves, "a": a, "y": sold * price - 2 * listed}
        yield columns | {"listed": listed, "last": sold | (step == steps - 1)}
        listed = listed & ~sold


def markdowns(rng):
    """A reseller lists each sofa for five weeks at most. Should it cut the price when few shoppers save it?

    Its cuts were random, and likelier when saves were few. Worth is not logged, and poor sofas linger.
    """

    def chance(saves):
        return 0.15 + 0.5 * expit((4.5 - saves) / 1.5)

    columns = run(shop_floor, rng, lambda step, saves: 1 * (rng.random(len(saves)) < chance(saves)), 4000, 5)
    asking, saves, a, y, listed = (columns[name] for name in ("asking", "saves", "a", "y", "listed"))
    propensity = np.where(a, chance(saves), 1 - chance(saves))
    # Each week's saves, with its price, say something of the sofa's worth.
    appeal = np.log((1 + saves.cumsum(1)) / (asking**-2).cumsum(1) / asking**2)
    known = np.dstack([np.ones(a.shape), asking / 100, appeal, appeal**2, np.minimum(saves, 10), saves < 5])

    def doubly_robust(rule):
        value, fitted = np.zeros((2, 4000))
        for week in range(4, -1, -1):
            x, cut, rows = known[:, week], a[:, week], listed[:, week]
            arms = [rows & (cut == arm) for arm in (0, 1)]
            q = [x @ np.linalg.lstsq(x[arm], (y[:, week] + fitted)[arm])[0] for arm in arms]
            fitted = rows * np.where(rule[:, week], q[1], q[0])
            value = fitted + rows * (cut == rule[:, week]) / propensity[:, week] * (
                y[:, week] + value - fitted
            )
        return value

    gains = doubly_robust(saves < 5) - doubly_robust(saves < 0)
    table = {name: values[listed.ravel()] for name, values in panel(p=propensity, **columns).items()}
    del table["listed"]
    declared = {"terminal": "last", "propensity": "p"}
    log = roles(["asking", "saves"], columns=table, episode="unit", time="step", **declared)
    question = {"policies": {"when_quiet": "saves < 5", "never": "0"}, "horizon": 5}
    target = truth(shop_floor, 1_000_000, 5, policy=below, pair=(5, 0))
    return log, question, target, (gains.mean(), 1.96 * gains.std() / np.sqrt(4000))


WORLDS = {
    "pumps": pumps,
    "stories": stories,
    "platelets": platelets,
    "wardens": wardens,
    "filters": filters,
    "markdowns": markdowns,
}

if __name__ == "__main__":
    main(WORLDS, __doc__)
