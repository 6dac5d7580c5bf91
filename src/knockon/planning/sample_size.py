"""How much more data would give the wanted precision?"""

from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from math import ceil, inf
from numbers import Real
from typing import Any, Literal, Self

import numpy as np

from knockon.data.actions import Label
from knockon.data.dataset import episodes_of
from knockon.data.history import starting_rows
from knockon.data.horizon import Horizon
from knockon.data.log import MANY_EPISODES, Log
from knockon.errors import InputError
from knockon.estimators.select import find
from knockon.estimators.wording import caveats_of, estimand
from knockon.inference.dependence import Dependence
from knockon.inference.overlap import Status
from knockon.options import Method, Options, Pooling, Progress, Scheduler, Weighting
from knockon.planning.curve import Curve
from knockon.planning.rates import Powers, from_rough_to_smooth
from knockon.policies import Policy, Rule, as_policies
from knockon.results.estimates import SCHEMA_VERSION, Estimate

Counted = Literal["episodes", "steps", "units", "rows"]
PARTS = {2: "halves", 4: "quarters"}
FAR = 10
"""A plan for more than this many times the log gets a note."""


@dataclass(frozen=True)
class Need:
    """What one policy's contrast with `logged` needs. Where there is no number, `reason` says why."""

    status: Status
    reason: str | None
    gain: float | None
    half_width: float | None = None
    more: int | None = None
    """To collect beyond the log at hand."""
    low: int | None = None
    high: int | None = None
    """With `low`: the likely range of `more`. It is None if it is out of reach."""
    slope: float | None = None
    """The power of the log's size with which the standard error is expected to fall."""
    curve: tuple[tuple[float, float], ...] = ()
    """The sizes tried, each with its standard error."""


@dataclass(frozen=True)
class Plan:
    estimand: str
    precision: float
    level: float
    counted: Counted
    """What `have` and each `more` count."""
    have: int
    policies: Mapping[str, Need]
    sequential: bool
    inputs: int
    bounds: tuple[Powers, ...]
    """How the papers' bounds scale with this many `inputs`. They play no part in the plan."""
    notes: tuple[str, ...]

    def __getitem__(self, name: str) -> Need:
        if name not in self.policies:
            raise InputError(f"There is no policy {name!r}. The plan has: {', '.join(self.policies)}.")
        return self.policies[name]

    @property
    def more(self) -> int | None:
        """Enough for every policy that has a number."""
        return max((need.more for need in self.policies.values() if need.more is not None), default=None)

    def to_dict(self) -> dict[str, Any]:
        return {"schema_version": SCHEMA_VERSION, "more": self.more, **asdict(self)}


def plan(
    log: Log,
    policies: Mapping[str, Rule],
    *,
    precision: float,
    discount: float = 1.0,
    horizon: int | str | None = None,
    method: Method = "auto",
    neighbours: Pooling = "deepset",
    weighting: Weighting = "auto",
    hops: int = 1,
    history: int | None = None,
    washout: int = 0,
    treated: Label | None = None,
    extrapolate: bool = False,
    level: float = 0.95,
    seed: int = 0,
    progress: Progress = None,
    scheduler: Scheduler = None,
) -> Plan:
    """Estimate how much more of the same log would narrow each contrast with `logged` to ± `precision`.

    The other keywords are those of `evaluate`.
    """
    if not (isinstance(precision, Real) and 0 < precision < inf):
        raise InputError(f"precision is {precision!r}. Give the wanted half-width, a number above 0.")
    options = Options(
        method, neighbours, weighting, hops, history, washout, extrapolate, level, seed, progress, scheduler
    )
    span, rules = Horizon.of(log, discount, horizon), as_policies(policies, log, treated)
    findings = find(log, rules, span, options)
    result = findings.result(estimand(log, span, findings), log.notes + caveats_of(log, options), options)
    gains = {name: result.contrast(name) for name in rules}

    fitted = starting_rows(log) if span.steps == 1 and findings.dependence.kind != "episodes" else log
    stock = _Stock.of(fitted, findings.dependence, options.rng("plan"))
    open_rules = {name: rules[name] for name, gain in gains.items() if _measured(gain) and gain.std_error}
    errors = _errors_of_parts(stock, open_rules, span, options) if open_rules else {}
    needs = {name: _need(gain, errors.get(name, {}), stock, precision, level) for name, gain in gains.items()}

    inputs = log.features.shape[1] + log.space.width
    degree = float(log.neighbours.degree.sum(axis=1).mean())
    return Plan(
        result.estimand,
        float(precision),
        level,
        stock.counted,
        stock.have,
        needs,
        span.steps != 1,
        inputs,
        from_rough_to_smooth(inputs, degree),
        result.notes + _caveats(needs, stock),
    )


@dataclass(frozen=True, eq=False)
class _Stock:
    """The log, as so many of the things that one could collect more of."""

    log: Log
    dependence: Dependence
    counted: Counted
    have: int
    place: np.ndarray
    """Of each row or episode, from 0 to 1. Time keeps its order, so that a part keeps its correlations."""

    @classmethod
    def of(cls, log: Log, dependence: Dependence, rng: np.random.Generator) -> Self:
        if dependence.kind == "episodes":
            return cls(
                log, dependence, "episodes", dependence.count, np.arange(dependence.count) / dependence.count
            )
        if dependence.kind == "stretches":
            steps = int(log.frame[-1]) + 1
            return cls(log, dependence, "steps", steps, log.frame / steps)
        place = rng.permutation(dependence.count)[dependence.block] / dependence.count
        return cls(log, dependence, "units" if log.roles.unit else "rows", len(log.unit_ids), place)

    def parts(self, count: int) -> Iterator[Log]:
        for index in range(count):
            inside = (self.place * count).astype(int) == index
            if self.counted == "episodes":
                yield episodes_of(self.log, np.flatnonzero(inside))
            elif self.dependence.near:  # dropping the other units would change the neighbourhoods
                yield replace(self.log, scored=self.log.scored & inside)
            else:
                yield _with_starts(self.log.take(np.flatnonzero(inside)))


def _with_starts(part: Log) -> Log:
    """A later stretch of a trajectory starts where it was cut."""
    return part if part.start.any() else replace(part, start=part.frame == 0, step=part.step - part.step[0])


def _errors_of_parts(
    stock: _Stock, policies: Mapping[str, Policy], horizon: Horizon, options: Options
) -> dict[str, dict[float, float]]:
    """Each policy's standard error by share of the log.

    All the parts of a size are used: together they hold the same rows as the whole, so the luck of the
    draw cancels from the slope.
    """
    quiet = replace(options, extrapolate=True, progress=None)
    errors: dict[str, dict[float, float]] = {name: {} for name in policies}
    for count, words in PARTS.items():
        if stock.counted != "steps" and stock.dependence.count < count * MANY_EPISODES:
            break
        options.say(f"Fitting the log's {words}")
        try:
            found = [
                find(part, policies, horizon, quiet).result("", (), quiet) for part in stock.parts(count)
            ]
        except InputError:  # the whole log was accepted, so a part is too small to fit
            break
        for name in policies:
            each = np.array([result.contrast(name).std_error or np.nan for result in found])
            if np.isfinite(each).all():
                errors[name][1 / count] = float(np.sqrt(np.mean(each**2)))
    return errors


def _measured(gain: Estimate) -> bool:
    return gain.status in ("ok", "weak") and gain.std_error is not None


def _need(gain: Estimate, smaller: dict[float, float], stock: _Stock, precision: float, level: float) -> Need:
    need = Need(gain.status, gain.reason, gain.value)
    if gain.status == "unsupported":
        way_out = "More of the same data will not help: first log some of what this policy does."
        return replace(need, reason=f"{gain.reason} {way_out}")
    if gain.high is None or gain.low is None or not _measured(gain):
        return need
    if not gain.std_error:
        return replace(need, half_width=0.0, more=0, low=0, high=0)
    half_width, errors = (gain.high - gain.low) / 2, {1.0: gain.std_error, **smaller}
    curve = Curve.through(errors, half_width, level, fixed_blocks=stock.counted == "steps")
    more, low, high = (
        None if size == inf else ceil((size - 1) * stock.have) for size in curve.size_for(precision)
    )
    if more is None:
        need = replace(need, reason="This precision is out of reach: it needs over a million times the log.")
    tried = tuple((share * stock.have, errors[share]) for share in sorted(errors))
    return replace(need, half_width=half_width, more=more, low=low, high=high, slope=curve.slope, curve=tried)


def _caveats(needs: Mapping[str, Need], stock: _Stock) -> tuple[str, ...]:
    short = [need for need in needs.values() if need.more]
    caveats = {
        "The log is too small for a learning curve, so errors are taken to fall as 1/√size.": any(
            len(need.curve) == 1 for need in short
        ),
        f"The plan reaches past {FAR} times the log. Plan again on the way.": any(
            (need.more or 0) > (FAR - 1) * stock.have for need in short
        ),
        "Collect new units like the logged ones, with whole groups or neighbourhoods.": (
            short and stock.counted == "units" and (stock.log.neighbours.kinds or stock.log.roles.cluster)
        ),
    }
    return tuple(caveat for caveat, applies in caveats.items() if applies)
