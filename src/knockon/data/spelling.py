"""How people write missing values, truth values and numbers."""

import re
import unicodedata
from collections.abc import Iterable

MISSING = ("", "na", "n/a", "#n/a", "nan", "null", "\\n", "<na>", "nat")
"""Gaps in any column but one of ids, where NA may be Namibia."""
MISSING_NUMBER = (*MISSING, "none", "nil", "missing", "-", "--", "–", "—", ".", "?", "n.a.")
"""Gaps in a column of numbers."""
TRUTH = {
    **dict.fromkeys(("true", "t", "yes", "y", "wahr", "vrai", "verdadero"), 1.0),
    **dict.fromkeys(("false", "f", "no", "n", "falsch", "faux", "falso"), 0.0),
}
TOTAL = r"(?i)\s*((grand |sub-?)?totals?|sum|summe|gesamt):?\s*"
CURRENCY = "$€£¥₹"

_GRAMMAR = r"[-+]?(?:[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+|\d*)(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?"
_NUMBER = {mark: re.compile(_GRAMMAR.format(mark=mark, group=group)) for mark, group in (".,", ",.")}
_DURATIONS = (
    re.compile(r"(-?\d+) days?,? \+?(\d+):(\d\d):(\d\d(?:\.\d+)?)"),
    re.compile(r"P(?=.*T)(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:(\d+(?:\.\d+)?)S)?)?"),
)


def tidy(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip().replace("\xa0", " "))


def fold(name: str) -> str:
    """What two spellings of a column name have in common."""
    return " ".join(tidy(name).casefold().split())


def as_number(text: str, decimal: str = ".") -> float | None:
    """The number or truth value that `text` spells with this decimal mark, if any."""
    text = unicodedata.normalize("NFKC", text) if not re.search("[²³¹¼-¾]", text) else text
    text = re.sub(rf"\s?[{CURRENCY}]\s?", "", text.replace("−", "-")).strip()
    if negative := re.fullmatch(r"\((.+)\)|(.+)-", text):
        text = "-" + (negative[1] or negative[2])
    if not _NUMBER[decimal].fullmatch(text):
        return TRUTH.get(text.lower(), _seconds(text))
    try:
        return float(re.sub(rf"[^-+\deE{decimal}]", "", text).replace(",", "."))
    except ValueError:
        return None


def _seconds(text: str) -> float | None:
    """A duration as pandas, Python or ISO 8601 writes it: 0 days 00:01:30, or PT1M30S."""
    if not (match := _DURATIONS[0].fullmatch(text) or _DURATIONS[1].fullmatch(text)) or not any(
        match.groups()
    ):
        return None
    return sum(
        float(part or 0) * size for part, size in zip(match.groups(), (86_400, 3600, 60, 1), strict=True)
    )


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that these cells use, if they settle it: 1,5 and 1,234.5 do, and 1,234 does not."""
    readable = {
        (as_number(cell, ".") is not None, as_number(cell, ",") is not None)
        for cell in cells
        if "." in cell or "," in cell
    }
    point, comma = (True, False) in readable, (False, True) in readable
    return None if point == comma else "." if point else ","
