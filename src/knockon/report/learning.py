"""Learned policies and effects, as tables for a terminal."""

from typing import TYPE_CHECKING

from knockon.report import tables
from knockon.report.policy import about, limit_name
from knockon.report.tables import Grid
from knockon.report.terminal import grid, listing, notes, show
from knockon.report.text import interval, rounding, span

if TYPE_CHECKING:
    from knockon.results.effects import Effects
    from knockon.results.learned import Learned

MOST_RANKED = 5


def show_learned(learned: "Learned") -> None:
    result = learned.result
    show(
        listing(about(learned)),
        f"{result.estimand} Judged on {learned.held_out}, which the search never saw.",
        tables.values(result),
        grid(_curve(learned), left=0) if learned.curve else None,
        listing([*tables.reasons(result), *tables.assigned(result.assignment)]),
        notes(result.notes),
    )


def show_effects(effects: "Effects") -> None:
    parted = effects.exposure[0].untreated is not None
    show(
        effects.estimand,
        tables.effect_sizes(effects),
        listing(tables.meanings(effects)),
        tables.since_launch(effects) if effects.since_launch else None,
        *(
            f"The outcome by the share of {'neighbours' if parted else 'units'} treated:",
            grid(_exposure(effects), left=0),
        )
        * effects.linked,
        _ranking(effects) if effects.by_unit else None,
        notes(effects.notes),
    )


def _curve(learned: "Learned") -> Grid:
    rounded = rounding((point.gain for point in learned.curve), signed=True)
    rows = [
        (
            f"{each.limit:,.10g}",
            f"{each.used:,.1f}",
            rounded(each.gain.value),
            interval(each.gain, rounded),
            each.gain.status,
        )
        for each in learned.curve
    ]
    return Grid([limit_name(learned), "Used", "Gain over none", span(learned.result.level), "Status"], rows)


def _exposure(effects: "Effects") -> Grid:
    parted = effects.exposure[0].untreated is not None
    points = [(point.untreated, point.treated) if parted else (point.overall,) for point in effects.exposure]
    estimates = [[each for each in point if each] for point in points]
    rounded = rounding(each for point in estimates for each in point)
    rows = []
    for point, found in zip(effects.exposure, estimates, strict=True):
        cells = (cell for each in found for cell in (rounded(each.value), interval(each, rounded)))
        statuses = dict.fromkeys(each.status for each in found)
        rows.append([f"{point.share:.0%}", *cells, " / ".join(statuses)])
    headers = [
        part
        for name in (("Untreated", "Treated") if parted else ("Value",))
        for part in (name, span(effects.level))
    ]
    return Grid(["Share", *headers, "Status"], rows)


def _ranking(effects: "Effects") -> Grid:
    ranked = sorted(effects.by_unit.items(), key=lambda item: -item[1].own - item[1].others)
    rows = [
        (unit, *(f"{part:+.3g}" for part in (e.own, e.others, e.own + e.others)))
        for unit, e in ranked[:MOST_RANKED]
    ]
    shown = None if effects.linked else 2
    return Grid(
        ["Most raised by treatment", "On itself", "On others", "In all"][:shown],
        [row[:shown] for row in rows],
    )
