"""Results as tables for a terminal. Everything is wrapped in `Text`, so nothing is read as markup."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

import rich.table
from rich import box
from rich.console import Console, RenderableType
from rich.text import Text

from knockon.report import tables
from knockon.report.tables import Grid
from knockon.report.text import ABSENT, plain

if TYPE_CHECKING:
    from knockon.results.check import Check, Conduct
    from knockon.results.estimates import Result

STATUS_COLOURS = dict(zip(tables.STATUSES, ["green", "yellow", "red", "red"], strict=True))


def show(*parts: Grid | RenderableType | None) -> None:
    """Prints paragraphs and tables, with a blank line between them."""
    console = Console()
    with console.capture() as drawn:
        for part in filter(None, parts):
            if isinstance(part, Grid):
                part = grid(part)
            console.print(_text(part) if isinstance(part, str) else part)
            console.line()
    print("\n".join(line.rstrip() for line in drawn.get().rstrip().split("\n")))


def grid(table: Grid, *, left: int = 1) -> rich.table.Table:
    """The first `left` columns are words, and the rest numbers. Long cells fold and are never cut."""
    drawn = rich.table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, header in enumerate(table.headers):
        if place < left:
            drawn.add_column(_text(header), overflow="fold")
        else:
            whole = not any(" " in row[place] for row in table.rows)  # a lone number must not be split
            drawn.add_column(_text(header), justify="right", overflow="fold", no_wrap=whole)
    for row in table.rows:
        drawn.add_row(*map(_cell, row, table.headers))
    return drawn


def listing(entries: Iterable[tuple[str, str]]) -> rich.table.Table | None:
    """Sentences, each beside its heading."""
    drawn = rich.table.Table.grid(padding=(0, 2))
    drawn.add_column(style="bold", overflow="fold", max_width=24)
    drawn.add_column(overflow="fold")
    for heading, sentence in entries:
        drawn.add_row(_text(heading), _text(sentence))
    return drawn if drawn.row_count else None


def notes(sentences: Iterable[str]) -> rich.table.Table | None:
    return listing(tables.noted(sentences))


def show_result(result: "Result") -> None:
    pairs = tables.pairs(result)
    crowded = len(pairs.rows) > tables.MOST_PAIRS
    show(
        result.estimand,
        tables.values(result),
        pairs if pairs.rows and not crowded else None,
        listing([*tables.reasons(result), *tables.assigned(result.assignment)]),
        notes([*result.notes, *["--json compares every pair of policies."] * crowded]),
        f"Method: {result.method}.",
    )


def show_check(check: "Check") -> None:
    rows = [(name, _actions(does), _percent(does.changed)) for name, does in check.policies.items()]
    show(
        listing((topic.capitalize(), found) for topic, found in check.design.items()),
        grid(Grid(["Policy", "Actions on the logged rows", "Rows changed"], rows), left=2),
        notes(check.notes),
    )


def _actions(does: "Conduct") -> str:
    if does.shares is not None:
        return ", ".join(f"{label}: {_percent(share)}" for label, share in does.shares.items())
    spreads = (does.numbers or {}).items()
    return "; ".join(f"{name}: {s.low:.4g} to {s.high:.4g}, mean {s.mean:.4g}" for name, s in spreads)


def _percent(share: float | None) -> str:
    return ABSENT if share is None else f"{share:.1%}"


def _cell(words: str, header: str) -> Text:
    text = _text(words)
    if header == "Status":
        for status, colour in STATUS_COLOURS.items():
            text.highlight_words([status], colour)
    return text


def _text(words: str) -> Text:
    return Text(plain(words))
