"""The parts of a page, and their rendering. Templates escape everything, so users' text stays text."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TYPE_CHECKING

from jinja2 import Environment, PackageLoader, StrictUndefined

from knockon.report import tables
from knockon.report.policy import about
from knockon.report.tables import Grid
from knockon.report.text import plain

if TYPE_CHECKING:
    from knockon.results.effects import Effects
    from knockon.results.estimates import Result
    from knockon.results.learned import Learned


@dataclass(frozen=True)
class Picture:
    address: str
    caption: str


@dataclass(frozen=True)
class Chapter:
    title: str
    text: str = ""
    tables: Sequence[Grid] = ()
    pictures: Sequence[Picture] = ()
    terms: Sequence[tuple[str, str]] = ()
    code: str = ""


def render(template: str, **values: object) -> str:
    return _templates().get_template(template).render(values)


@cache
def _templates() -> Environment:
    return Environment(
        loader=PackageLoader("knockon.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: plain(value) if type(value) is str else value,
    )


def in_notebook(*sections: Chapter) -> str:
    return render("notebook.html", sections=sections)


def policies_section(result: "Result") -> Chapter:
    terms = [*tables.reasons(result), *tables.assigned(result.assignment), *tables.noted(result.notes)]
    return Chapter("The policies", result.estimand, [tables.values(result, "Gain")], terms=terms)


def effects_section(effects: "Effects") -> Chapter:
    terms = [*tables.meanings(effects), *tables.noted(effects.notes)]
    steps = [tables.since_launch(effects)] if effects.since_launch else []
    return Chapter("The effects", effects.estimand, [tables.effect_sizes(effects), *steps], terms=terms)


def learned_section(learned: "Learned") -> Chapter:
    values = policies_section(learned.result)
    return replace(values, title="The learned policy", terms=[*about(learned), *values.terms])
