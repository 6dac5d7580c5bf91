"""The report's plots. Each returns a Matplotlib figure."""

from collections.abc import Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from knockon.errors import InputError
from knockon.report.canvas import GAIN, GREY, INK, LINES, LOSS, canvas, label, legend
from knockon.report.maps import unit_map
from knockon.report.policy import limit_name
from knockon.results.estimates import LOGGED, Estimate, Result

if TYPE_CHECKING:
    from knockon.results.effects import Effects
    from knockon.results.learned import Learned

__all__ = [
    "budget_curve",
    "exposure",
    "gains",
    "held_out_fit",
    "intervals",
    "over_time",
    "since_launch",
    "support",
    "unit_map",
]
MOST_ROWS = 30


def gains(result: Result) -> Figure:
    """Each policy's gain over the logged one."""
    return intervals(result.gains, "Gain over the logged policy")


def intervals(estimates: Mapping[str, Estimate], title: str = "") -> Figure:
    """Differences against a line at zero. A hollow point is one whose status is not `ok`."""
    shown = dict(islice(estimates.items(), MOST_ROWS))
    figure, axes = _rows(list(shown), title)
    axes.axvline(0, color=GREY, linewidth=1)
    for row, each in enumerate(shown.values()):
        if each.value is None:
            where, behind = axes.get_yaxis_transform(), {"color": "white", "pad": 1}
            axes.text(
                0.5, row, each.status, transform=where, ha="center", va="center", color=GREY, bbox=behind
            )
            continue
        colour = GAIN if (each.low or 0) > 0 else LOSS if (each.high or 0) < 0 else GREY
        axes.plot(_numbers([each.low, each.high]), [row, row], color=colour, linewidth=2.5)
        axes.plot(each.value, row, "o", color=colour, markerfacecolor=_fill(each, colour), markersize=7)
    return figure


def over_time(result: Result) -> Figure:
    """The mean outcome at each step, for the logged policy and the first six others."""
    if not result.by_step:
        raise InputError(
            "This result has no values by step. They need `time`, and a horizon of several steps."
        )
    figure, axes = canvas(3.4, "Step", "Mean outcome, undiscounted")
    others = (name for name in result.by_step if name != LOGGED)
    for name, colour in zip(others, LINES, strict=False):
        axes.plot(result.by_step[name], color=colour, label=f" {label(name)}")  # a leading _ would hide it
    if LOGGED in result.by_step:
        axes.plot(result.by_step[LOGGED], "--", color=INK, label=f" {LOGGED}")
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    legend(figure, axes)
    return figure


def support(result: Result) -> Figure:
    """How many of the log's independent blocks each policy's answer rests on, in effect."""
    found = dict(islice(result.diagnostics["effective_blocks"].items(), MOST_ROWS))
    found = {name: count for name, count in found.items() if name in result.policies}
    total = result.diagnostics["blocks"]["count"]
    figure, axes = _rows(list(found), f"Effective blocks, of {total:,}")
    colours = [GAIN if result[name].status == "ok" else LOSS for name in found]
    bars = axes.barh(range(len(found)), np.nan_to_num(_numbers(list(found.values()))), 0.55, color=colours)
    axes.bar_label(bars, fmt="{:,.0f}", padding=3)
    axes.set_xlim(0, 1.15 * total)
    return figure


def held_out_fit(result: "Result | Effects") -> Figure:
    """Observed against predicted outcomes, by tenth of the prediction, on rows that the fit never saw."""
    if "fit" not in result.diagnostics:
        raise InputError(
            "This result's method has no model of one step's outcome, so there is no fit to plot."
        )
    fit = result.diagnostics["fit"]
    figure, axes = canvas(3.1, "Predicted outcome", "Observed outcome")
    axes.axline((fit["predicted"][0],) * 2, slope=1, color=GREY, linewidth=1)
    axes.plot(fit["predicted"], fit["observed"], "o", color=GAIN)
    return figure


def budget_curve(learned: "Learned") -> Figure:
    """The held-out gain over treating no one, at each budget or cap."""
    if not learned.curve:
        raise InputError("This policy has no curve. It needs an allocation that was learned with curve=True.")
    figure, axes = canvas(3.1, limit_name(learned), "Gain over treating no one")
    axes.axhline(0, color=GREY, linewidth=1)
    if learned.limit is not None:
        axes.axvline(learned.limit, color=GREY, linewidth=1, linestyle=":")
    _curve(axes, [point.limit for point in learned.curve], [point.gain for point in learned.curve], GAIN)
    return figure


def exposure(effects: "Effects") -> Figure:
    """The outcome against the share treated."""
    parted = effects.exposure[0].untreated is not None and effects.linked
    figure, axes = canvas(3.3, f"Share of {'neighbours' if parted else 'units'} treated", "Outcome")
    shares = [point.share for point in effects.exposure]
    for own, colour in {"treated": GAIN, "untreated": LOSS}.items() if parted else [("overall", GAIN)]:
        _curve(axes, shares, [getattr(point, own) for point in effects.exposure], colour, f"Itself {own}")
    axes.set(xticks=shares, xlim=(-0.05, 1.05))
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    if parted:
        legend(figure, axes)
    return figure


def since_launch(effects: "Effects") -> Figure:
    """The effect on the treated in each period after their launch, and the placebos before it."""
    if not effects.since_launch:
        raise InputError(
            "This log shows no launch: units that start untreated, and stay treated once they are."
        )
    figure, axes = canvas(3.3, "Periods since launch", "Effect on the treated")
    axes.axhline(0, color=GREY, linewidth=1)
    axes.axvline(-0.5, color=GREY, linewidth=1, linestyle=":")
    for before, colour, name in ((True, GREY, "Placebos"), (False, GAIN, "After launch")):
        if steps := [step for step in effects.since_launch if (step < 0) == before]:
            _curve(axes, steps, [effects.since_launch[step] for step in steps], colour, name)
    axes.xaxis.set_major_locator(MaxNLocator(9, integer=True))
    legend(figure, axes)
    return figure


def _rows(names: Sequence[str], xlabel: str) -> tuple[Figure, Axes]:
    figure, axes = canvas(0.8 + 0.36 * len(names), xlabel)
    axes.set_yticks(range(len(names)), [label(name) for name in names])
    axes.set_ylim(len(names) - 0.4, -0.6)
    axes.spines["left"].set_visible(False)
    axes.tick_params(axis="y", length=0)
    return figure, axes


def _curve(
    axes: Axes, x: Sequence[float], estimates: Sequence[Estimate], colour: str, name: str = ""
) -> None:
    value, low, high = _numbers([(each.value, each.low, each.high) for each in estimates]).T
    axes.plot(x, value, color=colour, linewidth=1.2, label=name)
    axes.vlines(x, low, high, color=colour, linewidth=2.5)
    axes.scatter(x, value, c=[_fill(each, colour) for each in estimates], edgecolors=colour, zorder=3)


def _fill(estimate: Estimate, colour: str) -> str:
    return colour if estimate.status == "ok" else "white"


def _numbers(values: Sequence[object]) -> np.ndarray:
    """None becomes NaN, which is not drawn."""
    return np.array(values, float)
