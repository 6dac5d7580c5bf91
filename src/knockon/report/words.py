"""Answers and assumptions in plain words. The first sentence of an answer is its headline."""

from typing import TYPE_CHECKING

from knockon.data.log import Log
from knockon.report.text import interval, rounding, span
from knockon.results.estimates import LOGGED, Estimate, Result

if TYPE_CHECKING:
    from knockon.results.effects import Effects
    from knockon.results.learned import Learned

MOST_NAMED = 4


def on_policies(result: Result, log: Log) -> list[str]:
    outcome, gains = log.roles.outcome, result.gains
    judged = [name for name, gain in gains.items() if _usable(gain)]
    judged.sort(key=lambda name: -(gains[name].value or 0))
    raising, lowering = ([name for name in judged if _sign(gains[name]) == sign] for sign in (1, -1))
    unclear = [name for name in judged if not _sign(gains[name])]
    refused = [name for name in gains if name not in judged]
    if raising:
        best, *others = raising
        sentences = _on_gain(result, best, _named([best]), log)
        if rivals := [name for name in judged if name != best and _sign(result.contrast(best, name)) < 1]:
            sentences.append(f"The log does not show that it beats {_named(rivals, 'or')}.")
        elif len(judged) > 1:
            sentences.append("It is clearly ahead of every other policy that the log can judge.")
        sentences += [f"{_named(others)} would also raise {outcome}."] * bool(others)
    elif len(judged) == 1:
        sentences, lowering, unclear = _on_gain(result, judged[0], _named(judged), log), [], []
    else:
        sentences = [
            f"No policy is shown to raise {outcome}." if judged else "This log cannot answer the question."
        ]
    sentences += [f"{_named(lowering)} would lower {outcome}."] * bool(lowering)
    sentences += [f"{_named(unclear)} cannot be told apart from what was done."] * bool(unclear)
    if not raising and len(judged) > 1 and _sign(gap := result.contrast(judged[0], judged[-1])):
        first, last = _named(judged[:1]), _named(judged[-1:])
        sentences.append(f"Against {last}, {first} {_change(gap, log, result.level)}.")
    return sentences + [f"There is no sound answer for {_named(refused)}; the table says why."] * bool(
        refused
    )


def on_learned(learned: "Learned", log: Log) -> list[str]:
    judged = f"It was judged on {learned.held_out}, which the search never saw."
    if not _usable(learned.gain):
        return ["The held-out data cannot judge the learned policy.", learned.gain.reason or judged]
    sentences = [*_on_gain(learned.result, "learned", "The learned policy", log), judged]
    if learned.limit is not None and not learned.improves:
        sentences.append("The logged policy had no limit to keep to.")
    if "none" in learned.result.policies and _usable(gain := learned.result.contrast("learned", "none")):
        sentences.append(f"Against treating no one, it {_change(gain, log, learned.result.level)}.")
    return sentences


def on_effects(effects: "Effects", log: Log) -> list[str]:
    def treating(effect: str, whom: str) -> str:
        low, high = effects.shares.get(effect, (0, 1))
        return (
            f"all {whom}, against none," if (low, high) == (0, 1) else f"{high:.0%} of {whom}, not {low:.0%},"
        )

    subjects = [
        (f"Treating {treating('total', 'units')}", effects.total),
        ("A unit's own treatment", effects.direct),
        (f"For an untreated unit, treating {treating('spillover', 'its neighbours')}", effects.spillover),
    ]
    subjects = subjects if effects.linked else subjects[:1]
    subjects = [("For the units that got it, a launch like this one", effects.on_treated)] * bool(
        effects.since_launch
    ) + subjects
    usable = [(subject, effect) for subject, effect in subjects if _usable(effect)]
    if not usable:
        return ["This log cannot measure the effects of treatment.", "The table says why."]
    (subject, first), *rest = usable
    return [
        f"{subject} {_change(first, log)}.",
        _uncertainty(first, effects.level),
        *(f"{subject} {_change(effect, log, effects.level)}." for subject, effect in rest),
        *_measure(effects.estimand, log),
    ]


def assumptions(log: Log, launch: bool) -> list[tuple[str, str]]:
    covariates, linked = ", ".join(log.roles.covariates), bool(log.neighbours.kinds)
    chosen = (
        f"is among the covariates: {covariates}"
        if covariates
        else "would have to be a covariate, and there are none"
    )
    listed = {
        "No hidden causes": (
            f"Whatever swayed both the logged action and {log.roles.outcome} {chosen}. "
            "Random assignment makes this true; nothing in the log can prove it."
        ),
        "The graph is complete" if linked else "No spillovers": (
            "Units affect each other only along the graph's links, and neighbours count in no order."
            if linked
            else "The log has no links, so one unit's action is taken not to affect another's outcome."
        ),
        "The log has seen the like": "A policy is judged from similar situations and actions in the log.",
        "The world stays the same": "The answer holds for conditions like those in which the log was made.",
    }
    if launch:
        del listed["No hidden causes"]
        listed = {
            "Parallel trends": "Without the launch, launched units would have moved as the others did."
        } | listed
    elif log.sequential:
        listed["The state is recorded"] = (
            "The past reaches the future only through the covariates and the steps that the model remembers."
        )
    return list(listed.items())


def _on_gain(result: Result, name: str, subject: str, log: Log) -> list[str]:
    gain, logged = result.contrast(name), result[LOGGED]
    size = f"The comparison is with the logged policy, whose value is {rounding([logged])(logged.value)}"
    if _sign(gain) and _sign(logged) > 0 and logged.value and gain.value:
        size += f": a change of {gain.value / logged.value:+.1%}"
    measure = _measure(result.estimand, log)
    return [f"{subject} {_change(gain, log)}.", _uncertainty(gain, result.level), f"{size}.", *measure]


def _measure(estimand: str, log: Log) -> list[str]:
    """Over time, a number means little until one knows how many steps it sums."""
    return [f"A value is t{estimand[1:]}"] * log.sequential


def _change(effect: Estimate, log: Log, level: float | None = None) -> str:
    """With a `level`, the interval and any doubt follow in brackets."""
    outcome, size = log.roles.outcome, rounding([effect])(abs(effect.value or 0))
    per = f" per {log.roles.unit}" if log.roles.unit and level is None else ""
    verb = {1: "raise", -1: "lower"}.get(_sign(effect))
    change = (
        f"would {verb} {outcome} by about {size}{per}" if verb else f"makes no clear difference to {outcome}"
    )
    if level is None or effect.low is None:
        return change
    doubt = "; weak support" * (effect.status == "weak")
    return f"{change} ({span(level)} {interval(effect, rounding([effect], signed=True))}{doubt})"


def _uncertainty(effect: Estimate, level: float) -> str:
    rounded = rounding([effect], signed=True)
    if effect.low is None:
        return f"The estimate is {rounded(effect.value)}, with no interval. {effect.reason}"
    caution = f" Take it with care. {effect.reason}" if effect.reason else ""
    if not _sign(effect):
        return (
            f"The estimate is {rounded(effect.value)}, and its {span(level)} is "
            f"{interval(effect, rounded)}.{caution}"
        )
    return f"The {span(level)} is {interval(effect, rounded)}.{caution}"


def _usable(estimate: Estimate) -> bool:
    return estimate.status in ("ok", "weak") and estimate.value is not None


def _sign(estimate: Estimate) -> int:
    """0 unless the whole interval lies on one side of zero."""
    return int((estimate.low or 0) > 0) - int((estimate.high or 0) < 0)


def _named(names: list[str], joint: str = "and") -> str:
    quoted = [f"“{name}”" for name in names]
    if len(quoted) > MOST_NAMED:
        quoted[MOST_NAMED - 1 :] = [f"{len(quoted) - MOST_NAMED + 1} others"]
    return f" {joint} ".join(filter(None, [", ".join(quoted[:-1]), *quoted[-1:]]))
