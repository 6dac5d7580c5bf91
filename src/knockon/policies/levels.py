"""The levels and ids that an expression names. One that no row has is most likely mistyped."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

import duckdb

from knockon.data.codes import as_text, examples
from knockon.policies.syntax import Node, children, constant_text, function_name, parse, to_sql, vet

_EQUALITY = ("EQUAL", "NOTEQUAL", "IN", "NOT_IN", "DISTINCT_FROM", "NOT_DISTINCT_FROM")
_PATTERNS = {"~~": "LIKE", "!~~": "LIKE", "~~*": "ILIKE", "!~~*": "ILIKE"}
_MOST_SEARCHED = 20_000


class LevelTest(NamedTuple):
    """Some constants that are each compared with one function of one column."""

    column: str
    subject: str
    operator: str
    constants: str
    """A list, in SQL."""
    textual: bool

    def fault(self, db: duckdb.DuckDBPyConnection, name: str) -> str | None:
        """What the table `log` never has, with the nearest that it does."""
        found = f"(SELECT DISTINCT {self.subject} AS level FROM log WHERE {self.subject} IS NOT NULL)"
        named = f"(SELECT unnest({self.constants}) AS named)"
        query = (
            f"SELECT named FROM {named} ANTI JOIN {found} ON level {self.operator} named "
            "WHERE named IS NOT NULL"
        )
        if not (lacking := db.execute(f"{query} ORDER BY 1 LIMIT 1").fetchall()):
            return None
        wanted = lacking[0][0]
        if self.textual:
            levels = [
                as_text(level)
                for (level,) in db.execute(f"FROM {found} ORDER BY 1 LIMIT {_MOST_SEARCHED}").fetchall()
            ]
            folded = {level.casefold(): level for level in levels}
            nearest = [folded[each] for each in get_close_matches(str(wanted).casefold(), folded, 3, 0)]
        else:
            wanted = wanted if isinstance(wanted, int) else float(wanted)
            closest = db.execute(f"FROM {found} ORDER BY abs(level - {wanted}), 1 LIMIT 3").fetchall()
            nearest = [as_text(level) for (level,) in closest]
        return (
            f"no row has {as_text(wanted)[:60]!r} in {name!r}. The nearest values are "
            f"{examples(nearest) or 'gaps'}"
        )


def level_tests(tree: Node) -> Iterator[LevelTest]:
    for node in vet(tree, -2):
        name, operands = function_name(node), children(node)
        if name in ("contains", "list_contains") and operands and function_name(operands[0]) == "list_value":
            operands = [*operands[1:], *children(operands[0])]
        elif name not in _PATTERNS and node["type"].removeprefix("COMPARE_") not in _EQUALITY:
            continue
        constants = [each for each in operands if each["class"] == "CONSTANT"]
        others = [each for each in operands if each["class"] != "CONSTANT"]
        if len(others) != 1 or not constants:
            continue
        inner = [each for each in vet(others[0], -2) if each["class"] != "TYPE"]
        columns = {each["column_names"][0] for each in inner if each["class"] == "COLUMN_REF"}
        textual = constant_text(constants[0]) is not None
        # A number is an id where the column itself is compared with it, and not so in day % 7 = 6.
        if len(columns) == 1 and (textual or [each["class"] for each in inner] == ["CAST", "COLUMN_REF"]):
            listed = parse("[0]") | {"arguments": [{"name": "", "expression": each} for each in constants]}
            yield LevelTest(
                columns.pop(), to_sql(others[0]), _PATTERNS.get(name, "="), to_sql(listed), textual
            )
