"""The trust checks, for a page and for a terminal."""

from typing import TYPE_CHECKING

from knockon.report.html import Chapter
from knockon.report.tables import Grid
from knockon.report.terminal import listing, show
from knockon.report.text import ABSENT, rounding

if TYPE_CHECKING:
    from knockon.results.trust import Test, Trust


def trust_sections(trust: "Trust") -> list[Chapter]:
    text = f"With nothing to find, each test still says yes about {1 - trust.level:.0%} of the time."
    if trust.one_step:
        text += (
            " The tests look one step ahead: at the outcome and, except for the placebo, at the next state."
        )
    if trust.sampled_rows:
        text += f" The log is large, so they ran on a sample of its episodes: {trust.sampled_rows:,} rows."
    terms = [(test.question, f"{_answer(test)} {test.meaning}") for test in trust.tests.values()]
    terms = [term for index, term in enumerate(terms) if term[1] not in dict(terms[:index]).values()]
    return [
        Chapter("Grounds for trust", text, terms=terms),
        *([_confounder(trust)] if trust.robustness else []),
    ]


def show_trust(trust: "Trust") -> None:
    tests, *rest = trust_sections(trust)
    parts: list[str | Grid] = [tests.text]
    for section in rest:
        parts += [section.text, *section.tables]
    show(listing(tests.terms), *parts)


def _answer(test: "Test") -> str:
    if test.p_value is None:
        return "Not tested."
    chance = "p < 0.001" if test.p_value < 0.001 else f"p = {test.p_value:.2g}"
    return (
        f"Yes ({chance}; {test.explained:.1%} of the unexplained variation)."
        if test.found
        else f"No sign ({chance})."
    )


def _confounder(trust: "Trust") -> Chapter:
    text = (
        "Something unrecorded may sway both the action and the outcome. To overturn a gain, it would have to "
        "explain at least this share of what the covariates leave unexplained in both. A few per cent is "
        "fragile. If actions were assigned at random, there is no such cause."
    )
    if trust.one_step:
        text += " These gains are for one step from the logged states, not for a longer horizon."
    rounded = rounding((each.gain for each in trust.robustness.values()), signed=True)
    rows = [
        (name, rounded(each.gain.value), _share(each.to_doubt), _share(each.to_erase))
        for name, each in trust.robustness.items()
    ]
    headers = ["Policy", "One step's gain" if trust.one_step else "Gain", "To put it in doubt", "To erase it"]
    return Chapter("How strong would a hidden cause have to be?", text, [Grid(headers, rows)])


def _share(share: float | None) -> str:
    return ABSENT if share is None else f"{share:.1%}" if share else "none needed"
