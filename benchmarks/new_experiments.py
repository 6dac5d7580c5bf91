"""One-shot experiments and panels, each written from a user's problem without sight of the estimator.

Each truth is the expected effect on the log's own rows. The rival is a careful analyst's regression.
Worlds that plant an effect in real taxi trips are skipped unless KNOCKON_DATA is set.
"""

from functools import cache, partial

import common
import numpy as np
import pandas as pd
from scipy import stats
from scipy.spatial import KDTree
from scipy.special import expit

import knockon as ko

# A world returns the keywords of `Log.from_table`, and {estimate: (truth, the analyst's value, half-width)}.
# "on - off" is asked of `evaluate`, and every other estimate of `effects`.


def roles(covariates, *, columns, **others):
    table = pd.DataFrame(columns)
    return {"table": table, "action": "a", "outcome": "y", "covariates": covariates or "none"} | others


def dummies(codes):
    return np.eye(len(set(codes)))[np.unique(codes, return_inverse=True)[1]]


def interacted(a, *controls):
    """Columns whose first coefficient is the effect on the average row."""
    centred = np.column_stack(controls) - np.column_stack(controls).mean(0)
    return [a, centred, a[:, None] * centred]


def regress(y, columns, *clusters, contrast=(1,)):
    """Least squares with a constant; errors are robust, or clustered one way or two."""
    x = np.column_stack([*columns, np.ones(len(y))])
    inverse = np.linalg.pinv(x.T @ x, rcond=1e-12, hermitian=True)
    weights = x @ (inverse[:, : len(contrast)] @ contrast)
    scores = weights * (y - x @ (inverse @ (x.T @ y)))
    if not clusters:
        leverage = np.minimum(((x @ inverse) * x).sum(1), 0.99)
        return weights @ y, 1.96 * np.sqrt(np.sum(scores**2 / (1 - leverage)))
    sums = [np.bincount(np.unique(ids, return_inverse=True)[1], scores) for ids in clusters]
    parts = [len(each) / (len(each) - 1) * each @ each for each in sums]
    variance = max(sum(parts) - (len(parts) - 1) * scores @ scores, *parts)
    return weights @ y, stats.t.ppf(0.975, min(map(len, sums)) - 1) * np.sqrt(variance)


def jackknife(statistic, groups):
    """`statistic` takes a mask of what to keep."""
    left = np.array([statistic(groups != group) for group in np.unique(groups)])
    error = np.sqrt((len(left) - 1) * left.var(0))
    return statistic(np.ones(len(groups), bool)), stats.t.ppf(0.975, len(left) - 1) * error


def gaps(y, clean):
    """A units × steps panel, less the unit and step effects that are fitted on its clean cells."""
    share = clean / clean.sum(1, keepdims=True)
    within = y - (share * y).sum(1, keepdims=True)
    step = np.linalg.lstsq(np.diag(clean.sum(0)) - clean.T @ share, (clean * within).sum(0), rcond=1e-10)[0]
    return within - step + (share @ step)[:, None]


def panel(**columns):
    shape = columns["y"].shape
    columns |= dict(zip(("unit", "step"), np.indices(shape), strict=True))
    return {name: np.broadcast_to(values, shape).ravel() for name, values in columns.items()}


def arrears(rng, declared=True):
    """A lender offers an overdraft, more often in riskier bands. Does it prevent default, which is rare?"""
    n = 6000
    band = rng.choice(4, n, p=[0.45, 0.3, 0.17, 0.08])
    savings = rng.lognormal(1.5 - 0.35 * band, 0.5)
    surplus = rng.normal(0.5 - 0.06 * band, 0.1, n)
    a = 1 * (rng.random(n) < np.array([0.1, 0.25, 0.5, 0.8])[band])
    bills = (rng.random((31, 6, n)) < 0.12) * rng.exponential(1.0, (31, 6, n))
    lowest = savings + np.cumsum(surplus - bills, 1).min(1)
    y = 1 * (lowest[0] + a < 0)
    truth = np.mean(lowest[1:] + 1 < 0) - np.mean(lowest[1:] < 0)
    columns = {"band": np.array(list("ABCD"))[band], "savings": savings, "a": a, "y": y}
    design = {"randomised": True, "strata": "band"} if declared else {}
    log = roles(["savings"] if declared else ["savings", "band"], columns=columns, **design)
    return log, {"on - off": (truth, *regress(y, interacted(a, dummies(band)[:, 1:], np.log(savings))))}


def clinics(rng, named=True):
    """Seven of 14 unequal clinics get a triage nurse, who shortens visits. Do patients wait less?"""
    size = np.clip(rng.lognormal(2.3, 0.7, 14), 3, 45).astype(int)  # sessions of 12 patients
    booked = rng.uniform(0.7, 1.0, 14).round(2)
    pace = booked * rng.lognormal(0, 0.12, 14)
    arm = rng.permutation(14) % 2
    site = np.repeat(np.arange(14), size)
    visits = rng.gamma(3, 5, (41, len(site), 12)) * pace[site, None]

    def waits(nurse):
        queue = np.zeros_like(visits)
        for slot in range(11):
            work = visits[..., slot] * (1 - 0.12 * nurse)
            queue[..., slot + 1] = np.maximum(queue[..., slot] + work - 15, 0)
        return queue.reshape(41, -1)

    y, truth = waits(arm[site])[0], np.mean(waits(1)[1:] - waits(0)[1:])
    clinic, slot = np.repeat(site, 12), np.tile(np.arange(12), len(site))
    columns = {"clinic": clinic, "booked": booked[clinic], "slot": slot, "a": arm[clinic], "y": y}
    log = roles(["booked", "slot"], columns=columns, **{"cluster": "clinic"} if named else {})
    x = np.column_stack([arm[clinic], booked[clinic], slot, np.ones(len(y))])
    return log, {
        "on - off": (truth, *jackknife(lambda keep: np.linalg.lstsq(x[keep], y[keep])[0][0], clinic))
    }


def job_help(rng):
    """Towns draw a share of 20, 50 or 80% of job seekers to coach. Do the coached take others' jobs?"""
    size = rng.integers(15, 60, 75)
    town, share = np.repeat(np.arange(75), size), rng.permutation(np.repeat([0.2, 0.5, 0.8], 25))
    a = np.concatenate([1 * (rng.permutation(n) < round(n * p)) for n, p in zip(size, share, strict=True)])
    skill, tightness = rng.normal(size=len(a)), rng.uniform(0.4, 1.0, 75)
    vacancies = np.round(size * tightness * rng.lognormal(0, 0.15, 75)).astype(int)
    effort = np.exp(0.5 * skill)

    def chance(own, others):  # each vacancy is offered to one applicant, or to one of a pool from outside
        mine, theirs = effort * (1 + own), effort * (1 + others)
        rivals = (np.bincount(town, theirs) + 0.5 * size)[town] - theirs
        return 1 - (1 - mine / (mine + rivals)) ** vacancies[town]

    y = np.zeros(len(a))
    for place in range(75):
        local = np.flatnonzero(town == place)
        bids = np.append(effort[local] * (1 + a[local]), 0.5 * size[place])
        y[local] = np.isin(
            np.arange(len(local)), rng.choice(len(bids), vacancies[place], p=bids / bids.sum())
        )
    draws = [(1 * (u < 0.8), 1 * (u < 0.2)) for u in rng.random((100, len(a)))]
    direct = np.mean(chance(1, a) - chance(0, a))
    spillover = np.mean([chance(0, high) - chance(0, low) for high, low in draws])
    total = np.mean([chance(high, high) - chance(low, low) for high, low in draws])
    s = share[town] - 0.5
    fit = partial(regress, y, [a, s, a * s, skill, tightness[town]], town)
    columns = {"unit": range(len(a)), "town": town, "skill": skill, "tight": tightness[town], "a": a, "y": y}
    return roles(["skill", "tight"], columns=columns, unit="unit", group="town", shares=(0.2, 0.8)), {
        "direct": (direct, *fit(contrast=(1, 0, s.mean()))),
        "spillover": (spillover, *fit(contrast=(0, 0.6, 0))),
        "total": (total, *fit(contrast=(0.6, 0.6, 0.3))),
    }


def referrals(rng, weighted=False):
    """Users get a free trial at random, and those who take it up tell their friends.

    The edge weights count messages, and have no bearing on who is persuaded.
    """
    n = 2500
    first = rng.integers(n, size=3600)
    second = (
        np.where(rng.random(3600) < 0.8, first + rng.integers(1, 8, 3600), rng.integers(n, size=3600)) % n
    )
    pairs = np.unique(np.sort(np.c_[first, second][first != second]), axis=0)
    me, friend = np.r_[pairs, pairs[:, ::-1]].T
    usage, a = rng.normal(size=n), 1 * (rng.random(n) < 0.5)

    def early(trial):
        return expit(-2.6 + 0.7 * usage + 1.7 * trial)

    def unmoved(trial):
        return np.exp(np.bincount(me, np.log1p(-0.25 * early(trial)[friend]), n))

    def chance(own, others):
        return 1 - (1 - early(own)) * unmoved(others)

    took = rng.random(n) < early(a)
    y = 1.0 * (took | (np.bincount(me, took[friend] & (rng.random(len(me)) < 0.25), n) > 0))
    degree, count = np.bincount(me, minlength=n), np.bincount(me, a[friend], n)
    but_for_friend = (1 - chance(a, a))[me] / (1 - 0.25 * early(a)[friend])
    one_more = np.mean(but_for_friend * 0.25 * (early(1) - early(0))[friend])
    spread = count - degree / 2
    controls = [usage, np.bincount(me, usage[friend], n), dummies(np.minimum(degree, 8))]
    fit = partial(
        regress, y, [a, spread, (a - 0.5) * spread, (a - 0.5) * (degree - degree.mean()), *controls]
    )
    some = count > 0
    answers = {
        "direct": (np.mean(chance(1, a) - chance(0, a)), *fit()),
        "total": (np.mean(chance(1, 1) - chance(0, 0)), *fit(contrast=(1, degree.mean()))),
        "per_neighbour": (one_more, *fit(contrast=(0, 1))),
        "any_neighbour": (
            np.mean((chance(a, a) - chance(a, 0))[some]),
            *fit(contrast=(0, count[some].mean())),
        ),
    }
    edges = pd.DataFrame(pairs).add_prefix("user").assign(messages=np.ceil(rng.lognormal(2, 1.2, len(pairs))))
    graph = ko.Graph.from_edges(edges, directed=False, edge_weight="messages" if weighted else None)
    columns = {"unit": range(n), "usage": usage, "a": a, "y": y}
    return roles(["usage"], columns=columns, unit="unit", graph=graph), answers


def ramp_up(rng, returning=False):
    """Free delivery goes from 5% of shoppers to 60% in eight weeks, while traffic and baskets grow.

    Shoppers come once, or return and keep the arm that the hash of their id gives them.
    """
    shares = np.array([0.05, 0.05, 0.1, 0.1, 0.25, 0.25, 0.5, 0.6])
    joined = np.repeat(np.arange(8), ((130 if returning else 300) * 1.2 ** np.arange(8)).astype(int))
    since = np.arange(8) - joined[:, None]
    user, week = np.nonzero((since == 0) | (returning & (since > 0) & (rng.random(since.shape) < 0.6)))
    wealth, mobile = rng.normal(size=len(joined)), 1 * (rng.random(len(joined)) < 0.3 + 0.05 * joined)
    a = 1 * (rng.random(len(joined))[user] < shares[week])
    items = rng.poisson(np.exp(0.5 + 0.4 * wealth[user] + 0.08 * week), (41, len(user)))
    basket = rng.gamma(2 * items, 6)
    worth = 0.12 * basket + rng.logistic(-1 - mobile[user], 2, basket.shape)
    y = basket[0] * (worth[0] > 3 * (1 - a))
    truth = np.mean((basket * ((worth > 0) & (worth <= 3)))[1:])
    columns = {"user": user, "week": week, "mobile": mobile[user], "a": a, "y": y}
    log = roles(["mobile"], columns=columns, unit="user", episode="week", unbalanced=True)
    return log, {"on - off": (truth, *regress(y, [a, mobile[user], dummies(week)], user))}


def refits(rng, rivals=False):
    """A chain refits 45 of 150 stores in three waves, the larger and more promising first; word spreads.

    With `rivals`, shoppers between two stores choose either, so a refit takes trade from its neighbours.
    """
    n, steps = 150, 20
    place, size = rng.random((n, 2)), rng.lognormal(6, 0.4, n)
    order = np.argsort(-np.log(size) - rng.normal(0, 0.6, n))
    start, appeal = np.full(n, 99), np.zeros(n)
    start[order[:45]] = np.repeat([6, 10, 14], 15)
    appeal[order[:45]] = np.repeat([0.5, 0.3, 0.15], 15) * rng.lognormal(0, 0.2, 45)
    age = np.arange(steps) - start[:, None]
    aware, local = np.zeros((n, steps)), rng.normal(0, 0.07, (n, steps))
    for t in range(1, steps):
        aware[:, t] = aware[:, t - 1] + (age[:, t] >= 0) * (0.15 + 0.3 * aware[:, t - 1]) * (
            1 - aware[:, t - 1]
        )
        local[:, t] = 0.8 * local[:, t - 1] + 0.6 * local[:, t]
    near = np.zeros((n, n), bool)
    near[np.arange(n)[:, None], KDTree(place).query(place, 3)[1][:, 1:]] = True
    me, other = np.nonzero(near | near.T)
    streets = dummies(me).T / np.bincount(me)[:, None]
    season = np.exp(np.cumsum(rng.normal(0.01, 0.04, steps)))

    def visits(gain):
        pull = np.exp(local + gain)
        rival = pull[other] if rivals else 1
        return 3 * size[:, None] * season * (streets @ (pull[me] / (pull[me] + rival + 1)))

    a, expected = age >= 0, visits(appeal[:, None] * aware)
    y, effect = np.log(rng.poisson(expected)), np.log(expected / visits(0))
    clean = ~a & (streets @ a[other] == 0) if rivals else ~a
    cells = {"on_treated": a, "since_launch[0]": age == 0, "since_launch[5]": age == 5}

    def imputed(keep):
        left = gaps(y[keep], clean[keep])
        return np.array([left[where[keep]].mean() for where in cells.values()])

    blocks = (place * 5).astype(int) @ [5, 1] if rivals else np.arange(n)
    truths = [effect[where].mean() for where in cells.values()]
    graph = {"graph": ko.Graph.from_edges(np.c_[me, other].tolist())} if rivals else {}
    log = roles([], columns=panel(a=1 * a, y=y), unit="unit", episode="step", **graph)
    return log, dict(zip(cells, zip(truths, *jackknife(imputed, blocks), strict=True), strict=True))


@cache
def taxi():
    """Pickups in the busier zones on each of 91 days, from a Monday."""
    trips = pd.read_csv(common.DATA / "nyc_taxi/panel.csv")
    days = trips.pivot_table("pickups", "zone", "date", aggfunc="sum").to_numpy(float)
    return days[days.min(1) >= 30]


def pilot(rng, zones=3):
    """A few zones pilot taxi ranks, whose use builds up over the weeks. The trips are real."""
    y = np.log(taxi().reshape(-1, 13, 7).sum(2))
    chosen, starts = rng.choice(len(y), zones, replace=False), rng.integers(6, 10, zones)
    start = np.full(len(y), 99)
    start[chosen] = starts
    age = np.arange(13) - start[:, None]
    a = age >= 0
    effect = a * (1 - 0.6 ** (1 + np.maximum(age, 0))) * 0.9 / start[:, None]
    y = y + effect
    value, others, after = gaps(y, ~a)[a].mean(), y[start == 99], a[chosen]
    # Conley and Taber's interval: the same launch dates, given to zones that had none.
    others = others - others.mean(0)
    shifts = np.array([others[:, late].sum(1) - late.sum() * others[:, ~late].mean(1) for late in after])
    placebos = shifts[np.arange(zones), rng.integers(len(others), size=(2000, zones))].sum(1) / a.sum()
    log = roles([], columns=panel(a=1 * a, y=y), unit="unit", episode="step")
    return log, {"on_treated": (effect[a].mean(), value, np.quantile(np.abs(placebos), 0.95))}


def market_days(rng):
    """A fare cut is switched on for the whole city on random days of eight weeks. The trips are real."""
    first = rng.integers(36)
    base, day = taxi()[:, first : first + 56], np.arange(first, first + 56)
    a, effect = rng.permutation(56) % 2, base * np.where(day % 7 >= 5, 0.08, 0.04)
    y, dates = base + a * effect, np.datetime64("2019-04-01") + day
    columns = panel(a=a, y=y, date=dates.astype(str), weekday=pd.DatetimeIndex(dates).day_name().to_numpy())
    log = roles(["weekday"], columns=columns, unit="unit", episode="date")
    return log, {"on - off": (effect.mean(), *regress(y.mean(0), [a, day, dummies(day % 7)]))}


def kiosks(rng):
    """Kiosks keep a discount on or off for spells, and often switch together. Unlogged sun drives trade."""
    n, days = 50, 60
    sun, mood = rng.normal(size=days), rng.normal(0, 0.25, (n, days))
    a = 1 * (rng.random((n, days)) < rng.beta(1.5, 1.5, days))
    for day in range(1, days):
        a[:, day] = np.where(rng.random(n) < (0.5 if day % 7 == 0 else 0.06), a[:, day], a[:, day - 1])
        sun[day] = 0.5 * sun[day - 1] + 0.87 * sun[day]
        mood[:, day] = 0.9 * mood[:, day - 1] + 0.44 * mood[:, day]
    size = rng.lognormal(4, 0.3, (n, 1))
    passers, stock = size * np.exp(0.3 * sun + mood), np.ceil(0.8 * size)
    full = rng.poisson(passers * expit(-0.6 + 0.2 * sun), (21, n, days))
    tempted = rng.poisson(passers * (expit(-0.2 + 0.2 * sun) - expit(-0.6 + 0.2 * sun)), full.shape)
    off, on = np.minimum(full, stock), np.minimum(full + tempted, stock)
    columns = panel(a=a, y=np.where(a, on[0], off[0]))
    ids = columns["unit"], columns["step"]
    rival = regress(columns["y"], [columns["a"], *map(dummies, ids)], *ids)
    log = roles([], columns=columns, unit="unit", episode="step")
    return log, {"on - off": (np.mean(on[1:] - off[1:]), *rival)}


def coupons(rng, cleaned=False):
    """Managers gave coupons to good customers. The export has a wild cell, -999 for no age, and store ids."""
    n = 4000
    store, age = rng.integers(20, size=n), rng.integers(18, 80, n)
    unknown, habit = rng.random(n) < 0.12, rng.lognormal(1.2, 0.8, n)
    upmarket = rng.normal(size=20)[store]
    ticket = 20 * np.exp(0.15 * upmarket + 0.004 * (age - 50) - 0.2 * unknown)
    before = rng.gamma(3 * rng.poisson(habit), ticket / 3)
    keen = 0.5 * (np.log1p(before) - 4) + 0.5 * upmarket + np.where(unknown, -0.7, 0.02 * (age - 50))
    a = 1 * (rng.random(n) < 0.05 + 0.9 * expit(keen - 0.4))
    extra = 0.3 + 0.08 * habit  # the trips that a coupon tips from a rival's shop
    y = rng.gamma(3 * rng.poisson(habit + a * extra), ticket / 3)
    wild = np.arange(n) == rng.integers(n)
    spend, years = np.where(wild, np.median(before), before) / 100, np.where(unknown, 0, age - 50)
    rival = regress(y, interacted(a, spend, np.log1p(100 * spend), years, unknown, dummies(store)[:, 1:]))
    columns = {
        "store": rng.choice(np.arange(1000, 9999), 20, replace=False)[store],
        "age": np.where(unknown, np.nan if cleaned else -999, age),
        "before": np.where(wild, np.nan if cleaned else 9_999_999, before.round(2)),
    }
    categorical = ["store"] if cleaned else []
    log = roles(list(columns), columns=columns | {"a": a, "y": y}, categorical=categorical)
    return log, {"on - off": (np.mean(extra * ticket), *rival)}


WORLDS = {
    "arrears": arrears,
    "arrears_undeclared": partial(arrears, declared=False),
    "clinics": clinics,
    "clinics_unnamed": partial(clinics, named=False),
    "job_help": job_help,
    "referrals": referrals,
    "referrals_weighted": partial(referrals, weighted=True),
    "ramp_up": ramp_up,
    "ramp_up_returning": partial(ramp_up, returning=True),
    "refits": refits,
    "refits_rivals": partial(refits, rivals=True),
    "pilot": pilot,
    "pilot_one": partial(pilot, zones=1),
    "market_days": market_days,
    "kiosks": kiosks,
    "coupons": coupons,
    "coupons_cleaned": partial(coupons, cleaned=True),
}
REAL = {"pilot", "pilot_one", "market_days"}


def ask(keywords, names, seed):
    """The estimates by name. One that compares other shares than the truth does is None."""
    shares = keywords.pop("shares", None)
    log = ko.Log.from_table(**keywords)
    if "on - off" in names:
        return {"on - off": ko.evaluate(log, {"on": 1, "off": 0}, seed=seed).contrast("on", "off")}
    found = ko.effects(log, shares=shares, seed=seed)
    wanted = shares or (0, 1)
    launch = {f"since_launch[{k}]": estimate for k, estimate in found.since_launch.items()}
    alike = [name for name in names if np.allclose(found.shares.get(name, wanted), wanted)]
    return dict.fromkeys(names) | {name: launch.get(name) or getattr(found, name, None) for name in alike}


def repeat(world, seed):
    keywords, answers = WORLDS[world](np.random.default_rng(seed))
    rows = []
    for name, estimate in ask(keywords, list(answers), seed).items():
        truth, rival, half = answers[name]
        value, low, high = (common.number(getattr(estimate, key, None)) for key in ("value", "low", "high"))
        row = {"name": name, "status": getattr(estimate, "status", "unsupported"), "truth": truth}
        row |= {"error": value - truth, "width": high - low, "covers": low <= truth <= high}
        rows.append(row | {"rival_error": rival - truth, "rival_width": 2 * half})
    return rows


def summarise(world, name, rows):
    ok, weak = (rows[rows.status == status] for status in ("ok", "weak"))
    given = rows[rows.status.isin(["ok", "weak"])]
    rmse, rival_rmse = (np.sqrt((given[column] ** 2).mean()) for column in ("error", "rival_error"))
    shares = (len(ok), len(weak), len(rows) - len(given))
    common.print_row(
        world,
        name,
        rows.truth.mean(),
        given.error.mean(),
        rmse,
        common.percent(ok.covers),
        common.percent(weak.covers[weak.width.notna()]),
        " / ".join(f"{100 * count / len(rows):.0f}" for count in shares),
        given.width.mean() / (3.92 * rmse),
        rmse / rival_rmse,
        common.percent(rows.rival_error.abs() <= rows.rival_width / 2),
        (given.width / given.rival_width).median(),
    )


def main():
    options = common.parser(__doc__, repeats=100)
    options.add_argument("worlds", nargs="*", help=f"by default, all of: {', '.join(WORLDS)}")
    args = options.parse_args()
    if unknown := set(args.worlds) - set(WORLDS):
        options.error(f"no such world: {', '.join(sorted(unknown))}")
    common.print_header(
        *(
            "World",
            "Estimate",
            "Truth",
            "Bias",
            "RMSE",
            "Covers, ok",
            "Covers, weak",
            "% ok / weak / refused",
        ),
        *("Width / needed", "RMSE / analyst's", "Analyst covers", "Width / analyst's"),
    )
    with common.pool(args.workers) as workers:
        for world in args.worlds or WORLDS:
            if world in REAL and common.DATA is None:
                continue
            repeats = workers.map(partial(repeat, world), common.seeds(args))
            table = pd.DataFrame([row for rows in repeats for row in rows])
            for name, rows in table.groupby("name", sort=False):
                summarise(world, name, rows)


if __name__ == "__main__":
    main()
