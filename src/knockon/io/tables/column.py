"""One column of a user's table, read as numbers, text or ids."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NoReturn, Self

import numpy as np

from knockon.data import spelling
from knockon.data.codes import LONGEST_EXACT, as_text, factorise, natural_order, renumber, widened
from knockon.data.dates import iso_text
from knockon.errors import InputError

_NO_ID = ("", "nan", "NaN", "NaT", "<NA>", "NULL", "null", "#N/A", "\\N")
_ROUNDED = r"-?\d[.,]\d+[eE]\+\d\d"
_MEASUREMENT = re.compile(r"[-+−(]?\d[\d.,]*\)?\s?(%|[^\W\d_]{1,8}|°\w?)|[A-Z]{3} [-\d.,]+")


@dataclass(frozen=True, eq=False)
class Column:
    name: str
    source: str
    values: np.ndarray
    """Numbers or datetime64, one a row; or, for text, positions in `levels`."""
    levels: Sequence[str] | None = None
    """The distinct texts, so that the work on spelling is done once for each. A blank is ""."""
    decimal: str | None = "."
    """The decimal mark of the file, or None where the file leaves it open."""
    categorical: bool = False
    codes: Mapping[str, float] | None = None
    """Where the levels are a statistics package's value labels: the number behind each."""
    zone: str | None = None
    """Of timestamps that came with one."""
    remark: str = ""
    """A note on how the values were read."""

    @classmethod
    def coded(cls, name: str, source: str, codes: np.ndarray, texts: Sequence[str]) -> Self:
        merged, levels = factorise(np.array([spelling.tidy(text) for text in texts], object))
        return cls(name, source, merged[codes], levels)

    def __len__(self) -> int:
        return len(self.values)

    def cell(self, row: int) -> str:
        if self.values.dtype.kind == "M":
            return str(iso_text(self.values[[row]])[0])
        return as_text(self.values[row]) if self.levels is None else self.levels[self.values[row]]

    def refuse(self, bad: np.ndarray, problem: str) -> None:
        """Raises for the first bad row, if there is one."""
        if bad.any():
            self._fail(bad, problem)

    def _fail(self, bad: np.ndarray, problem: str) -> NoReturn:
        row, others = int(bad.argmax()), int(bad.sum()) - 1
        cell = "is empty" if self.cell(row) in ("", "nan") else f"has {self.cell(row)[:60]!r}"
        more = f" (and {others:,} more)" if others else ""
        raise InputError(
            f"Column {self.name!r} of {self.source} {cell} in data row {row + 1}{more}: {problem}"
        )

    def as_levels(self) -> tuple[np.ndarray, Sequence[str]]:
        """Codes and distinct texts, whatever the type."""
        if self.levels is not None:
            return self.values, self.levels
        codes, distinct = renumber(self.values)
        if distinct.dtype.kind == "M":
            return codes, iso_text(distinct).tolist()
        return codes, list(
            map(spelled, (widened(distinct) if distinct.dtype.kind == "f" else distinct).tolist())
        )

    def text(self) -> np.ndarray:
        """Objects, with None for a gap. Equal texts share one string."""
        codes, levels = self.as_levels()
        return np.array([None if text.lower() in spelling.MISSING else text for text in levels], object)[
            codes
        ]

    def numbers(self) -> np.ndarray:
        """Float64, with NaN for a gap."""
        if self.levels is not None:
            parsed, bad = self._parse()
            if bad.any() and self.codes:
                return np.array([self.codes.get(text, np.nan) for text in self.levels])[self.values]
            self.refuse(bad[self.values], "it is not a number. Correct it, or leave the cell empty.")
            return parsed[self.values]
        if self.values.dtype.kind == "M":
            raise InputError(f"Column {self.name!r} of {self.source} holds dates where numbers are needed.")
        numbers = widened(self.values)
        self.refuse(
            abs(numbers) > 1e150, "it is infinite, or too large. Correct it, or leave the cell empty."
        )
        return numbers

    def raw(self) -> np.ndarray:
        """Numbers if the column holds amounts or true and false, and otherwise text."""
        if self.categorical or self.values.dtype.kind == "M" or self.has_long_ids(merging=True):
            return self.text()
        if self.levels is None:
            return self.numbers()
        words = {text.lower() for text in self.levels} - set(spelling.MISSING)
        if words <= {"true", "false"}:
            return self.numbers()
        padded = all(map(str.isdecimal, words)) and any(text[0] == "0" != text for text in words)
        if padded or not any(character.isdigit() for text in words for character in text):
            return self.text()
        parsed, bad = self._parse()
        if not bad.any():
            return parsed[self.values]
        measured = np.array([bool(_MEASUREMENT.fullmatch(text)) for text in self.levels])
        known = np.isfinite(parsed)
        if known[self.values].sum() > bad[self.values].sum() or measured.sum() > min(20, len(self) / 2):
            self._fail(
                bad[self.values],
                "the column looks like numbers, but this is not a plain number. "
                "Correct it, or name the column in `categorical`.",
            )
        return self.text()

    def has_long_ids(self, merging: bool = False) -> bool:
        """Whether these are whole numbers too long for float64; if `merging`, such that it would merge
        some."""
        if self.levels is None:
            wide = self.values.dtype.kind in "iu" and self.values.itemsize == 8
            long = np.unique(self.values[abs(self.values) > LONGEST_EXACT]).tolist() if wide else []
        else:
            long = [
                int(text)
                for text in self.levels
                if 15 < len(text) < 99 and text.removeprefix("-").isdecimal()
            ]
        return len(set(map(float, long))) < len(long) if merging else bool(long)

    def _parse(self) -> tuple[np.ndarray, np.ndarray]:
        """Each level's number, and whether it is neither a number nor a gap."""
        levels = self.levels or ()
        decimal = spelling.decimal_mark(levels)
        if decimal is None:
            # 1,234 is a thousand in a file that shows decimal points elsewhere; otherwise ask.
            decimal = self.decimal or "."
            unclear = r"\D*[1-9]\d{0,2}[.,]\d{3}\D*" if self.decimal is None else "(?!)"
            self.refuse(
                np.array(
                    [bool(re.fullmatch(unclear, text) and spelling.as_number(text)) for text in levels], bool
                )[self.values],
                "the mark could be a decimal mark or separate thousands. Set `decimal` to '.' or ','.",
            )
        if len(symbols := set(spelling.CURRENCY) & set("".join(levels))) > 1:
            raise InputError(
                f"Column {self.name!r} of {self.source} mixes {' and '.join(sorted(symbols))}. "
                "Use one currency."
            )
        parsed = np.array([spelling.as_number(text, decimal) for text in levels], np.float64)
        gap = np.array([text.lower() in spelling.MISSING_NUMBER for text in levels], bool)
        return parsed, ~(abs(parsed) <= 1e150) & ~gap

    def flags(self) -> np.ndarray:
        numbers = self.numbers()
        self.refuse((numbers != 0) & (numbers != 1), "it must be true or false (1 or 0).")
        return numbers == 1

    def ids(self, *, gaps: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Codes, and the ids as text in natural order. With `gaps`, a missing id has the code -1."""
        codes, levels = self.as_levels()
        if self.values.dtype.kind != "f" and self.levels is None and "NaT" not in levels:
            return codes, np.array(levels, object)
        joined = "\n".join(levels)
        self._refuse_rounded_ids(joined, levels, codes)
        if "." in joined and all(re.fullmatch(r"-?\d+(\.0+)?", text) or text in _NO_ID for text in levels):
            levels = [text.partition(".")[0] for text in levels]  # a spreadsheet's 7.0 is 7
        if total := re.search(f"(?im)^{spelling.TOTAL[4:]}$", joined):
            is_total = np.array([text == total[0].strip() for text in levels])
            self.refuse(is_total[codes], "it looks like a row of totals. Delete that row.")
        merged, distinct = factorise(np.array(levels, object))
        ids = np.array(distinct, object)
        present = np.flatnonzero([text not in _NO_ID for text in distinct])
        order = present[natural_order(ids[present])]
        rank = np.full(len(ids), -1, np.int32)
        rank[order] = np.arange(len(order))
        codes = rank[merged][codes]
        if not gaps:
            self.refuse(codes < 0, "every row needs an id. Fill it in, or delete the row.")
        return codes, ids[order]

    def _refuse_rounded_ids(self, joined: str, levels: Sequence[str], codes: np.ndarray) -> None:
        problem = (
            "an id this long loses its last digits as a decimal number. Keep the ids as "
            "text or whole numbers."
        )
        if self.values.dtype.kind == "f":
            self.refuse(abs(self.values) > 2.0 ** (np.finfo(self.values.dtype).nmant + 1), problem)
        elif re.search(f"(?m)^{_ROUNDED}$", joined):
            self.refuse(np.array([bool(re.fullmatch(_ROUNDED, text)) for text in levels])[codes], problem)


def spelled(value: Any) -> str:
    """A Python value as a cell's text. A duration is its seconds."""
    if isinstance(value, bytes):
        text = value.decode(errors="replace")
        return text if text.isprintable() and "\ufffd" not in text else value.hex()
    if isinstance(value, timedelta):
        return as_text(value.total_seconds())
    if isinstance(value, tuple) and getattr(value, "months", None) == 0:  # an interval of Arrow's
        return as_text(86_400 * value[1] + value[2] / 1e9)
    if isinstance(value, float) and abs(value) > LONGEST_EXACT:
        return f"{value:.16e}"
    return "" if value is None else as_text(value)
