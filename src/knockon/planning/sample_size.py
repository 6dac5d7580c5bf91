"""How much more data would give the wanted precision?"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from math import ceil, inf
from numbers import Real
from typing import Self

import numpy as np

from knockon.data.dataset import Dataset
from knockon.data.log import MANY_EPISODES
from knockon.errors import InputError
from knockon.fitted import Fitted
from knockon.inference.dependence import Dependence
from knockon.inference.rates import from_rough_to_smooth
from knockon.options import Options
from knockon.planning.curve import Curve
from knockon.policies import Policy, Rule, as_policies
from knockon.results.estimates import Estimate
from knockon.results.plan import Counted, Need, Plan

PARTS = {2: "halves", 4: "quarters"}
FAR = 10
"""A plan for more than this many times the log gets a note."""


def sample_size(fitted: Fitted, policies: Mapping[str, Rule], precision: float) -> Plan:
    if not (isinstance(precision, Real) and 0 < precision < inf):
        raise InputError(f"precision is {precision!r}. Give the wanted half-width, a number above 0.")
    data, options, span = fitted.data, fitted.options, fitted.horizon
    log, level, rules = data.at_hand, options.level, as_policies(policies, data, options.treated)
    findings = fitted.score(rules)
    result = fitted.result(findings)
    gains = {name: result.contrast(name) for name in rules}

    by_start = log.sequential and span.steps == 1 and findings.dependence.kind != "episodes"
    stock = _Stock.of(data.first_steps() if by_start else data, findings.dependence, options.rng("plan"))
    open_rules = {name: rules[name] for name, gain in gains.items() if _measured(gain) and gain.std_error}
    errors = (
        _errors_of_parts(
            stock,
            open_rules,
            replace(options, discount=1, horizon=None)
            if by_start
            else replace(options, horizon=options.horizon or span.steps),
        )
        if open_rules
        else {}
    )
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

    data: Dataset
    dependence: Dependence
    counted: Counted
    have: int
    place: np.ndarray
    """Of each row or episode, from 0 to 1. Time keeps its order, so that a part keeps its correlations."""

    @classmethod
    def of(cls, data: Dataset, dependence: Dependence, rng: np.random.Generator) -> Self:
        log = data.at_hand
        if dependence.kind == "episodes":
            return cls(
                data, dependence, "episodes", dependence.count, np.arange(dependence.count) / dependence.count
            )
        if dependence.kind == "stretches":
            steps = int(log.frame[-1]) + 1
            return cls(data, dependence, "steps", steps, log.frame / steps)
        place = rng.permutation(dependence.count)[dependence.block] / dependence.count
        return cls(data, dependence, "units" if log.roles.unit else "rows", len(log.unit_ids), place)

    def parts(self, count: int) -> Iterator[Dataset]:
        log = self.data.at_hand
        for index in range(count):
            inside = (self.place * count).astype(int) == index
            if self.counted == "episodes":
                yield self.data.episodes(np.flatnonzero(inside))
            elif self.dependence.unit is not None:  # dropping the other units would change the neighbourhoods
                yield Dataset(replace(log, scored=log.scored & inside))
            else:
                yield Dataset(
                    log.take(np.flatnonzero(inside)).restarted()
                    if self.counted == "steps"
                    else log.take(np.flatnonzero(inside))
                )


def _errors_of_parts(
    stock: _Stock, policies: Mapping[str, Policy], options: Options
) -> dict[str, dict[float, float]]:
    """Each policy's standard error by share of the log.

    All the parts of a size are used: together they hold the same rows as the whole, so the noise of the
    draw cancels from the slope.
    """
    quiet = replace(options, extrapolate=True, progress=None)
    errors: dict[str, dict[float, float]] = {name: {} for name in policies}
    for count, words in PARTS.items():
        if stock.counted != "steps" and stock.dependence.count < count * MANY_EPISODES:
            break
        options.say(f"Fitting the log's {words}")
        try:
            found = [Fitted(part, quiet).score(policies).result("", (), quiet) for part in stock.parts(count)]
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
            short and stock.counted == "units" and (stock.data.graph or stock.data.roles.cluster)
        ),
    }
    return tuple(caveat for caveat, applies in caveats.items() if applies)
