"""Numbers and users' words, as people read them."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from knockon.results.estimates import Estimate

ABSENT = "-"


def plain(text: str) -> str:
    """Text with control characters spelled out, so that it cannot drive a terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def rounding(estimates: Iterable["Estimate"], *, signed: bool = False) -> Callable[[float | None], str]:
    """One format for a column of estimates: it shows two digits of their typical standard error."""
    known = [estimate for estimate in estimates if _given(estimate.value)]
    largest = max((abs(estimate.value or 0) for estimate in known), default=0) or 1
    errors = sorted(e.std_error for e in known if e.std_error and e.std_error > largest * 1e-12)
    step = errors[(len(errors) - 1) // 2] if errors else largest / 100
    decimals = 1 - math.floor(math.log10(step))
    digits = max(decimals + math.floor(math.log10(largest)), 1)
    style = f".{digits}e" if largest < 1e-4 or largest >= 1e9 else f",.{max(decimals, 0)}f"
    return lambda number: format(number, ("+z" if signed else "z") + style) if _given(number) else ABSENT


def interval(estimate: "Estimate", rounded: Callable[[float | None], str]) -> str:
    return f"{rounded(estimate.low)} to {rounded(estimate.high)}" if _given(estimate.low) else ABSENT


def span(level: float) -> str:
    return f"{100 * level:g}% interval"


def _given(number: float | None) -> bool:
    return number is not None and math.isfinite(number)
