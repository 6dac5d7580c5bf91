"""One self-contained page: the answer, the evidence for it, and how to reproduce it."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import asdict, replace
from heapq import nlargest, nsmallest
from importlib.metadata import version

from matplotlib.figure import Figure

from knockon.api import check
from knockon.data.dataset import Dataset
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.io.files import atomic_path
from knockon.report import html, plots, words
from knockon.report.canvas import as_address
from knockon.report.html import Chapter, Picture
from knockon.report.tables import MOST_PAIRS, Grid, pairs, with_plain
from knockon.report.trust import trust_sections
from knockon.results.effects import Effects
from knockon.results.estimates import LOGGED, Result
from knockon.results.learned import LEARNED, Learned
from knockon.results.trust import Trust

MOST_MAPS = 4
MOST_RANKED = 4
_BARS = "Bars are intervals, and a hollow point has thin support."


def write_report(
    answer: Result | Effects | Learned,
    log: Log | Dataset,
    path: str | os.PathLike[str],
    *,
    trust: Trust | None = None,
    command: str | None = None,
) -> None:
    """Writes what `evaluate`, `effects` or `learn` found on `log` as an HTML page that needs no other file.

    `trust` adds its checks. `command` is the command or code that reproduces the answer.
    """
    data = Dataset.of(log)
    log = data.at_hand
    if isinstance(answer, Effects):
        summary, sections = words.on_effects(answer, log), _effects(answer, log)
    elif isinstance(answer, Learned):
        summary, sections = words.on_learned(answer, log), _learned(answer, log)
        trust = trust and trust.for_gains(answer.result.gains)
    elif isinstance(answer, Result):
        summary, sections = words.on_policies(answer, log), _evaluated(answer, log)
        trust = trust and trust.for_gains(answer.gains)
    else:
        raise InputError(
            f"A report shows what evaluate, effects or learn returned, not a {type(answer).__name__}."
        )
    page = html.render(
        "page.html",
        summary=summary,
        warnings=trust.warnings if trust else [],
        sections=[
            *sections,
            *(trust_sections(trust) if trust else [_UNCHECKED]),
            *_background(data, command),
        ],
        version=version("knockon"),
    )
    with atomic_path(path) as temporary:
        temporary.write_text(page, encoding="utf-8")


def _evaluated(result: Result, log: Log) -> Iterator[Chapter]:
    section, paired = html.policies_section(result), pairs(result)
    tables = [paired] if 0 < len(paired.rows) <= MOST_PAIRS else []
    yield replace(section, tables=[*section.tables, *tables], pictures=[_gains(result)])
    yield from _evidence(result, log, sorted(result.gains, key=lambda name: -(result.gains[name].value or 0)))


def _learned(learned: Learned, log: Log) -> Iterator[Chapter]:
    pictures = [_gains(learned.result)]
    if learned.curve:
        caption = "What other limits would gain. A dotted line marks the one that was given."
        pictures.append(_picture(plots.budget_curve(learned), caption))
    yield replace(html.learned_section(learned), pictures=pictures)
    yield from _evidence(learned.result, log, [LEARNED])


def _effects(effects: Effects, log: Log) -> Iterator[Chapter]:
    pictures = [_picture(plots.intervals(with_plain(effects), f"Effect on {log.roles.outcome}"), _BARS)]
    if effects.since_launch:
        caption = (
            "The effect on the treated. Left of the launch the points are placebos, and should lie near zero."
        )
        pictures.append(_picture(plots.since_launch(effects), caption))
    if effects.linked:
        caption = "The outcome as more are treated. Shares with no support are left out."
        pictures.append(_picture(plots.exposure(effects), caption))
    yield replace(html.effects_section(effects), pictures=pictures)
    own = {unit: effect.own for unit, effect in effects.by_unit.items()}
    others = {unit: effect.others for unit, effect in effects.by_unit.items()} if log.neighbours.kinds else {}
    yield from _units(
        {"Effect on itself": own, "Effect on others": others}, log, "effect of treating each unit"
    )
    yield from _fit(effects)


def _gains(result: Result) -> Picture:
    cut = f" Only the first {plots.MOST_ROWS} are drawn." * (len(result.gains) > plots.MOST_ROWS)
    return _picture(plots.gains(result), f"Right of the line is higher than the logged policy. {_BARS}{cut}")


def _evidence(result: Result, log: Log, mapped: list[str]) -> Iterator[Chapter]:
    mapped = [name for name in mapped if {name, LOGGED} <= set(result.by_unit)][:MOST_MAPS]
    gains = {f"Gain under “{name}”": result.unit_gains(name) for name in mapped}
    yield from _units(gains, log, "gain for each unit over the logged policy")
    if any(len(steps) > 1 for steps in result.by_step.values()):
        text = "The mean outcome at each step, had each policy been followed from the start."
        yield Chapter(
            "Value over time",
            text,
            pictures=[_picture(plots.over_time(result), "The lines have no intervals.")],
        )
    if result.diagnostics.get("effective_blocks"):
        blocks = result.diagnostics["blocks"]
        kind = {"stretches": "stretches of time", "units": "sets of units"}.get(
            blocks["kind"], blocks["kind"]
        )
        text = (
            f"The evidence comes in {blocks['count']:,} blocks ({kind}), taken as close to independent. "
            "A policy far from what was logged leans on few of them, and its answer is less sure."
        )
        yield Chapter(
            "Support", text, pictures=[_picture(plots.support(result), "Orange marks thin support, or none.")]
        )
    yield from _fit(result)


def _units(maps: Mapping[str, Mapping[str, float]], log: Log, what: str) -> Iterator[Chapter]:
    maps = {title: values for title, values in maps.items() if len(values) > 1}
    if not maps:
        return
    rows = [(title, _count(v, 1), _ranked(v, 1), _count(v, -1), _ranked(v, -1)) for title, v in maps.items()]
    placed = log.graph is not None and log.graph.points is not None
    drawn = maps if placed or log.neighbours.kinds else {}
    text = f"The model's {what}. These figures have no intervals: read the pattern, not the single unit."
    if drawn:
        text += " Blue is a gain and orange a loss, on each map's own scale; grey has no figure."
        text += " Linked units are drawn close together, so positions are not places." * (not placed)
    yield Chapter(
        "Who gains and who loses",
        text,
        [Grid(["", "Units above zero", "Highest", "Units below zero", "Lowest"], rows)],
        [_picture(plots.unit_map(values, log), title) for title, values in drawn.items()],
    )


def _count(values: Mapping[str, float], sign: int) -> str:
    return f"{sum(sign * value > 0 for value in values.values()):,} of {len(values):,}"


def _ranked(values: Mapping[str, float], sign: int) -> str:
    first = (nlargest if sign > 0 else nsmallest)(MOST_RANKED, values, key=values.__getitem__)
    return ", ".join(unit for unit in first if sign * values[unit] > 0)


def _fit(answer: Result | Effects) -> Iterator[Chapter]:
    title, fit = "Fit on held-out data", answer.diagnostics.get("fit")
    if not fit or fit["r_squared"] is None:
        return
    text = (
        f"On rows that it never saw, the model explains {max(fit['r_squared'], 0):.0%} of the variation "
        "in the outcome. A low share widens the intervals, and is no fault in itself."
    )
    if backtest := answer.diagnostics.get("backtest"):
        text += (
            f" Forecasting {backtest['steps']} steps ahead from the logged actions alone, "
            f"it explains {max(backtest['r_squared'], 0):.0%}."
        )
    caption = "Each point is a tenth of the rows. A sound model keeps them near the line."
    yield Chapter(title, text, pictures=[_picture(plots.held_out_fit(answer), caption)])


def _background(data: Dataset, command: str | None) -> Iterator[Chapter]:
    log = data.at_hand
    yield Chapter(
        "Assumptions",
        "The answer is right only as far as these hold.",
        terms=words.assumptions(log, bool(data.assignment.launch)),
    )
    yield Chapter(
        "The log", terms=[(topic.capitalize(), found) for topic, found in check(data).design.items()]
    )
    if command:
        yield Chapter("Reproduce this", "The same input and seed give the same answer.", code=command)
    else:
        roles = "".join(
            f"    {role}={name!r},\n"
            for role, name in asdict(log.roles).items()
            if name and role != "value_labels"
        )
        text = (
            "This page was made from Python, and was not given the code. The log's columns had these roles."
        )
        yield Chapter("Reproduce this", text, code=f"ko.Log.from_table(\n    table,\n{roles}    ...\n)")


def _picture(figure: Figure, caption: str) -> Picture:
    return Picture(as_address(figure), caption)


_UNCHECKED = Chapter(
    "Grounds for trust", "The checks were not run. Pass trust=ko.trust(log, policies) to add them."
)
