"""A table whose header is known and whose columns can be fetched."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path

from knockon.data import limits
from knockon.data.codes import examples
from knockon.data.spelling import fold
from knockon.errors import InputError
from knockon.io.tables.column import Column


@dataclass(frozen=True)
class Table:
    name: str
    form: str
    """How it is read, in words."""
    header: list[str]
    fetch: Callable[[list[int], set[int]], list[Column]]
    """Takes the positions of the wanted columns, and of those among them that must stay as typed."""

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for at, name in enumerate(self.header):
            positions.setdefault(fold(name), []).append(at)
        return positions

    def has(self, name: str) -> bool:
        return fold(name) in self._positions

    def find(self, name: str) -> int:
        """The position of a column. Letter case and spaces count only where they tell two apart."""
        alike = self._positions.get(fold(name), [])
        found = [at for at in alike if self.header[at] == name] or alike
        if len(found) > 1:
            raise InputError(f"{self.name} has {len(found)} columns called {name!r}. Rename all but one.")
        if not found:
            close = get_close_matches(name, self.header, 1)
            guess = f" Did you mean {close[0]!r}?" if close else ""
            raise InputError(
                f"There is no column {name!r} in {self.name}.{guess} Its columns are "
                f"{examples(self.header, 30)}."
            )
        return found[0]

    def read(self, names: Iterable[str], text: Collection[str] = ()) -> dict[str, Column]:
        """The columns under the names as given. Those in `text` keep their leading zeros."""
        position = {name: self.find(name) for name in names}
        wanted = sorted(set(position.values()))
        typed = {position[name] for name in text if name in position}
        columns = dict(zip(wanted, self.columns(wanted, typed), strict=True))
        return {name: replace(columns[at], name=name) for name, at in position.items()}

    def columns(self, wanted: list[int], text: set[int]) -> list[Column]:
        columns = self.fetch(wanted, text)
        for column in columns:
            if len(column) != len(columns[0]):
                raise InputError(
                    f"In {self.name}, column {column.name!r} has {len(column):,} values and "
                    f"{columns[0].name!r} has {len(columns[0]):,}. They must be equally long."
                )
            limits.require(len(column), limits.ROWS, f"rows in {self.name}", "Use fewer episodes.")
        return columns


def the_one_with(expected: Iterable[str], tables: Mapping[str, Iterable[str]], path: Path, kind: str) -> str:
    """Of the tables in one file, each with the words in its first rows: the one with the expected columns."""
    wanted = set(map(fold, expected))
    found = {name: len(wanted.intersection(map(fold, words))) for name, words in tables.items()}
    best = [name for name, count in found.items() if count == max(found.values())]
    if len(best) != 1:
        problem = (
            f"has several {kind}s that could be the table ({examples(best)})" if best else f"has no {kind}"
        )
        raise InputError(f"{path} {problem}. Save the table as a file of its own.")
    return best[0]
