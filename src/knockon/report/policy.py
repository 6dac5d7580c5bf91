"""A learned policy in words: what it does, a simple rule near it, and whether it is any good."""

from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING

from knockon.report.text import interval, rounding

if TYPE_CHECKING:
    from knockon.results.learned import Learned

MOST_LISTED = 20
KINDS = {
    "rule": "A rule that reacts to the covariates",
    "list": "A fixed list",
    "table": "A table with an action for each state",
    "q": "A rule from fitted Q-iteration",
}


def limit_name(learned: "Learned") -> str:
    return "Cap" if learned.priced else "Budget"


def about(learned: "Learned") -> Iterator[tuple[str, str]]:
    limit = "" if learned.limit is None else f" of its {limit_name(learned).lower()} of {learned.limit:,.10g}"
    verb, units = ("spends", "") if learned.priced else ("treats", "" if limit else " units")
    use = (
        "" if learned.used is None else f" It {verb} {round(learned.used, 1):,.10g}{units}{limit} on average."
    )
    yield "Policy", f"{KINDS[learned.policy.kind]}.{use}"
    if (listed := learned.policy.units) is not None:
        several = len(set(listed.values())) > 1
        names = [
            f"{unit} ({action})" if several else unit for unit, action in islice(listed.items(), MOST_LISTED)
        ]
        rest = len(listed) - len(names)
        yield "Treat", (", ".join(names) or "No one") + f" and {rest:,} more; --json lists all" * bool(rest)
    if simple := learned.simple:
        rounded = rounding([simple.gives_up])
        cost = f"It gives up {rounded(simple.gives_up.value)} ({interval(simple.gives_up, rounded)})."
        label = (
            f" with --treated {simple.treated}"
            if simple.rule.startswith("top") and simple.treated != 1
            else ""
        )
        yield "Simple rule", simple.rule + label
        yield "", "The log cannot tell what it gives up." if simple.gives_up.value is None else cost
    yield "Verdict", _verdict(learned)


def _verdict(learned: "Learned") -> str:
    if learned.gain.value is None:
        return "The held-out data cannot judge this policy."
    if learned.improves:
        return "It does better than the logged policy."
    if (learned.gain.low or 0) > 0:
        return "It seems to do better than the logged policy, but the estimate is weak."
    if (learned.gain.high or 0) < 0:
        return (
            "It does worse than the logged policy"
            + ", which had no limit to keep to" * (learned.limit is not None)
            + "."
        )
    return "The held-out data do not show that it beats the logged policy."
