"""A plan for more data, as tables for a terminal."""

from math import floor, log10
from typing import TYPE_CHECKING

from knockon.report.tables import Grid
from knockon.report.terminal import listing, notes, show
from knockon.report.text import ABSENT, span

if TYPE_CHECKING:
    from knockon.results.plan import Need, Plan


def show_plan(plan: "Plan") -> None:
    rows = [(name, *_cells(need, plan.precision)) for name, need in plan.policies.items()]
    show(
        plan.estimand,
        _answer(plan),
        Grid(
            ["Policy", "vs logged", "± now", f"More {plan.counted}", "Likely range", "Slope", "Status"], rows
        ),
        listing((name, need.reason) for name, need in plan.policies.items() if need.reason),
        notes(plan.notes),
        f"For comparison, how the papers' bounds scale with {plan.inputs} inputs. They are worst cases with "
        "unknown constants, so they guarantee nothing, and the plan does not use them.",
        _bounds(plan),
    )


def _answer(plan: "Plan") -> str:
    have, wanted = f"{plan.have:,} {plan.counted}", f"a {span(plan.level)} of ± {plan.precision:g}"
    if plan.more is None:
        return f"The log's {have} give no plan for {wanted}."
    every = all(need.more is not None for need in plan.policies.values())
    gains = "each gain" if every else "each gain that has a plan below"
    if not plan.more:
        return f"The log's {have} already give {wanted} or less on {gains}."
    return f"The log has {have}. For {wanted} on {gains}, collect about {plan.more:,} more."


def _cells(need: "Need", precision: float) -> tuple[str, ...]:
    places = 6 - floor(log10(precision))  # hides the rounding error of a policy that changes nothing
    likely = f"{need.low:,} or more" if need.low is not None else ABSENT
    return (
        _number(need.gain and round(need.gain, places), "+z,.4g"),
        _number(need.half_width and round(need.half_width, places), ",.4g"),
        _number(need.more, ","),
        likely if need.high is None else f"{need.low:,} to {need.high:,}",
        _number(need.slope, ".2f"),
        need.status,
    )


def _bounds(plan: "Plan") -> Grid:
    powers: dict[str, list[float | None]] = {
        "half the error": [each.precision for each in plan.bounds],
        "half the deep set's error": [each.deep_set for each in plan.bounds],
        "twice the shift from the log": [each.shift for each in plan.bounds],
    }
    if plan.sequential:
        powers["twice the horizon"] = [each.horizon for each in plan.bounds]
        powers["twice the horizon, to learn"] = [each.horizon_to_learn for each in plan.bounds]
    headers = [f"Smoothness {each.smoothness}" if each.smoothness else "No limit" for each in plan.bounds]
    rows = [
        (change, *(_times(power) for power in row if power)) for change, row in powers.items() if all(row)
    ]
    return Grid(["Rows needed for", *headers], rows)


def _times(power: float) -> str:
    return f"×{2**power:,.0f}" if power < 20 else f"×2^{power:.0f}"


def _number(value: float | None, style: str) -> str:
    return ABSENT if value is None else format(value, style)
