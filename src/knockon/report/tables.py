"""The tables and lists that the terminal and the page share, as plain text."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from knockon.report.text import interval, rounding, span

if TYPE_CHECKING:
    from knockon.results.effects import Effects
    from knockon.results.estimates import Estimate, Result

MOST_PAIRS = 10
MOST_STEPS = 13
PLAIN = "plain regression"
STATUSES = ("ok", "weak", "unsupported", "diverged")
"""From best to worst."""


@dataclass(frozen=True)
class Grid:
    """The first column names the row. Cells under Status are coloured by their word."""

    headers: Sequence[str]
    rows: Sequence[Sequence[str]]


def values(result: "Result", gain_heading: str = "vs logged") -> Grid:
    """A row's status is the worse of those of its value and its gain."""
    gains, wide = result.gains, span(result.level)
    as_value, as_gain = rounding(result.policies.values()), rounding(gains.values(), signed=True)
    rows = []
    for name, value in result.policies.items():
        gain = gains.get(name)
        versus = (as_gain(gain.value), interval(gain, as_gain)) if gain else ("", "")
        status = max(value.status, (gain or value).status, key=STATUSES.index)
        rows.append((name, as_value(value.value), interval(value, as_value), *versus, status))
    return Grid(["Policy", "Value", wide, gain_heading, wide, "Status"], rows)


def differences(headings: tuple[str, str], estimates: Mapping[str, "Estimate"], level: float) -> Grid:
    """`headings` stand over the names and the numbers.

    Nothing checks the plain regression, so it has no status.
    """
    rounded = rounding(estimates.values(), signed=True)
    rows = [
        (name, rounded(each.value), interval(each, rounded), "" if name.endswith(PLAIN) else each.status)
        for name, each in estimates.items()
    ]
    return Grid([*headings, span(level), "Status"], rows)


def pairs(result: "Result") -> Grid:
    """The policies against each other. It is for showing only up to `MOST_PAIRS` rows."""
    gaps = {
        f"{a} vs {b}": gap
        for (a, b), gap in result.contrasts.items()
        if b != "logged" and gap.value is not None
    }
    if result.plain:
        gaps[" vs ".join(result.plain_compares) + f", {PLAIN}"] = result.plain
    return differences(("Pair", "Difference"), gaps, result.level)


def with_plain(effects: "Effects") -> dict[str, "Estimate"]:
    return effects.shown | ({PLAIN: effects.plain} if effects.plain else {})


def effect_sizes(effects: "Effects") -> Grid:
    return differences(("Effect", "Estimate"), with_plain(effects), effects.level)


def meanings(effects: "Effects") -> list[tuple[str, str]]:
    told = [
        (name, f"{effects.meanings.get(name, '')} {each.reason or ''}".strip())
        for name, each in effects.shown.items()
    ]
    plain = [
        (PLAIN, "The total by least squares, with the same effects and clusters, for comparison.")
    ] * bool(effects.plain)
    return [*(pair for pair in told if pair[1]), *plain, *assigned(effects.assignment)]


def since_launch(effects: "Effects") -> Grid:
    steps = sorted(sorted(effects.since_launch, key=lambda step: abs(step - 2))[:MOST_STEPS])
    return differences(
        ("Since launch", "Effect"), {str(step): effects.since_launch[step] for step in steps}, effects.level
    )


def assigned(sentences: str) -> list[tuple[str, str]]:
    return [("Assignment", sentences)] * bool(sentences)


def reasons(result: "Result") -> list[tuple[str, str]]:
    """Each distinct reason once, beside the policies or pairs that it is about."""
    about: dict[str, list[str]] = {}
    for name, value in result.policies.items():
        if value.reason:
            about.setdefault(value.reason, []).append(name)
    for (a, b), gain in result.contrasts.items():
        if gain.reason and not (result[a].reason or result[b].reason):
            about.setdefault(gain.reason, []).append(f"{a} vs {b}")
    return [(", ".join(names), reason) for reason, names in about.items()]


def noted(notes: Iterable[str]) -> list[tuple[str, str]]:
    return [("Note", note) for note in notes]
