"""The syntax tree of a user's SQL expression: parsing it and vetting it."""

import json
import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from itertools import accumulate
from typing import Any

import duckdb

from knockon.errors import InputError
from knockon.policies.sql import connect, literal

Node = dict[str, Any]  # as DuckDB's json_serialize_sql writes it

MAX_LENGTH = 100_000
MAX_BRACKETS = 30
MAX_DEPTH = 60

# Only these may be called: each depends on its arguments alone, and none makes a large value of a small one.
_NUMERIC = """+ - * / // % ** ^ abs sign round floor ceil ceiling trunc sqrt cbrt pow power exp ln log log2
    log10 mod sin cos tan asin acos atan atan2 tanh pi radians degrees isnan isinf isfinite"""
_CALENDAR = """year quarter month week day hour minute dayofweek dayofmonth dayofyear isodow weekday dayname
    monthname date_part date_trunc date_diff"""
_TEXT = """|| ~~ !~~ ~~* !~~* lower upper trim ltrim rtrim left right substr substring concat split_part
    length starts_with ends_with regexp_matches regexp_full_match regexp_extract strptime"""
_CHOOSING = "greatest least nullif ifnull coalesce if list_value contains list_contains"
NUMERIC, CALENDAR, TEXT, CHOOSING = (set(names.split()) for names in (_NUMERIC, _CALENDAR, _TEXT, _CHOOSING))
_CLASSES = {
    "BETWEEN",
    "CASE",
    "CAST",
    "COLUMN_REF",
    "COMPARISON",
    "CONJUNCTION",
    "CONSTANT",
    "OPERATOR",
    "TYPE",
}

_SELECT = "SELECT "
_TOO_DEEP = f"it nests more than {MAX_DEPTH} operations deep; use a Python function"
_lock = threading.RLock()
_connection = cache(connect)


@contextmanager
def sandbox() -> Iterator[duckdb.DuckDBPyConnection]:
    """The connection that runs expressions, kept because opening one costs more than most queries."""
    with _lock:
        yield _connection()


def _call(function: str, argument: str) -> str:
    with sandbox() as db:  # a bound parameter would make DuckDB import pandas
        return db.execute(f"SELECT {function}({literal(argument)})").fetchall()[0][0]


def _statement(text: str) -> Node:
    tree = json.loads(_call("json_serialize_sql", _SELECT + text))
    if "depth limit" in tree.get("error_message", ""):
        raise InputError(_TOO_DEEP)
    if tree["error"] or len(tree["statements"]) != 1:
        cause = tree.get("error_message", "a rule runs no statements").splitlines()[0].split(". ")[0]
        raise InputError(f"it is not one SQL expression ({cause}); text goes in 'single quotes'")
    return tree


def parse(text: str) -> Node:
    """The tree of one expression, with nothing before or after it."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"it is longer than {MAX_LENGTH:,} characters; use a column or a Python function")
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError("it holds characters that are not text; type it again")
    if (
        max(accumulate(1 if c in "([{" else -1 for c in re.findall(r"[][(){}]", text)), default=0)
        > MAX_BRACKETS
    ):
        raise InputError(f"its brackets nest more than {MAX_BRACKETS} deep; use a Python function")
    query, bare = (_statement(source)["statements"][0]["node"] for source in (text, "0"))
    selected = query.get("select_list", [])
    if (
        len(selected) != 1
        or selected[0]["alias"]
        or {**query, "select_list": []} != {**bare, "select_list": []}
    ):
        raise InputError(
            "it is not one SQL expression; leave out AS, FROM, WHERE and lists without [brackets]"
        )
    return selected[0]


def to_sql(node: Node) -> str:
    tree = _statement("0")
    tree["statements"][0]["node"]["select_list"] = [node]
    return _call("json_deserialize_sql", json.dumps(tree)).removeprefix(_SELECT)


def children(parent: Node | list[Any]) -> list[Node]:
    """The expressions directly inside one, in order."""
    found = []
    for value in parent.values() if isinstance(parent, dict) else parent:
        if isinstance(value, dict) and "class" in value:
            found.append(value)
        elif isinstance(value, dict | list):
            found.extend(children(value))
    return found


def function_name(node: Node) -> str:
    return node["function_name"].lower() if node["class"] == "FUNCTION" else ""


def vet(node: Node, depth: int = 0) -> list[Node]:
    """Every node of a tree, parents first, once each is known to depend on the row alone."""
    if depth > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    if name := function_name(node):
        if name not in NUMERIC | CALENDAR | TEXT | CHOOSING:
            raise InputError(
                f"{name}() is not available here. Functions of one row's numbers, text and dates are; "
                "chance(), uniform() and top() must be the whole of a policy's rule"
            )
    elif node["class"] not in _CLASSES:
        raise InputError(f"a {node['class'].lower()} is not allowed; use only the row's own columns")
    nodes = [node]
    for child in children(node):
        nodes += vet(child, depth + 1)
    return nodes


def constant_text(node: Node) -> str | None:
    """The text of a constant in 'single quotes'."""
    return (
        node["literal"]["text"]
        if node["class"] == "CONSTANT" and node["literal"]["kind"] == "STRING"
        else None
    )


def become(node: Node, sql: str) -> None:
    parsed = parse(sql)
    node.clear()
    node.update(parsed)
