"""One SQL expression over the columns of a row."""

import copy
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import duckdb
import numpy as np

from knockon.data.codes import factorise
from knockon.data.dates import holds_dates
from knockon.data.roles import Roles
from knockon.errors import InputError
from knockon.policies import syntax
from knockon.policies.column_types import Reads, Typing
from knockon.policies.levels import level_tests

REMEMBERED_ROWS, REMEMBERED_CALLS = 50_000, 4
_UNQUOTED_DATE = re.compile(r"(?<![\w.])((19|20)\d\d([-/])\d\d?\3\d\d?|\d\d?/\d\d?/(19|20)\d\d)(?![\w.])")


class _Compiled(NamedTuple):
    tree: syntax.Node
    sql: str
    views: dict[str, Reads]


class Expression:
    """A user's expression, vetted once and then run on any columns with these names.

    `hint` is the way out that an error offers when the expression reads some other column.
    `roles` say how the log's dates and value labels were read.
    """

    def __init__(self, text: str, names: Iterable[str], hint: str = "", roles: Roles | None = None) -> None:
        self.text, self._roles = text, roles or Roles((), "", ())
        self._names: dict[str, str] = {}
        self._compiled: dict[frozenset[str], _Compiled] = {}
        self._recent: dict[int, tuple[dict[str, np.ndarray], np.ndarray]] = {}
        with _blaming(text):
            self._tree, known = syntax.parse(text), list(names)
            if date := _UNQUOTED_DATE.search(re.sub(r"'[^']*'|\"[^\"]*\"", "", text)):
                raise InputError(f"{date[0]} would be arithmetic; a date goes in 'single quotes'")
            for node in syntax.vet(self._tree):
                if node["class"] == "COLUMN_REF":
                    name = _match(".".join(node["column_names"]), known, hint)
                    # DuckDB cannot tell apart columns whose names differ only in case.
                    clash = any(other != name and other.lower() == name.lower() for other in known)
                    alias = f"{name} ({known.index(name)})" if clash else name
                    node["column_names"], self._names[alias] = [alias], name
        self.reads = frozenset(self._names.values())
        self._constant = None
        self._constant = None if self.reads else self.evaluate({"row": np.zeros(1)})

    def evaluate(self, columns: Mapping[str, np.ndarray]) -> np.ndarray:
        """A value per row: bool; float64, NULL as NaN; or text, NULL as None. A list gives (n, k) float64.

        A condition that is NULL on some row comes back as 1, 0 and NaN.
        """
        rows = len(next(iter(columns.values())))
        if self._constant is not None:
            return np.repeat(self._constant, rows, axis=0)
        if rows > REMEMBERED_ROWS:
            return self._query(columns, rows)
        # A rollout often asks about the same rows at every step, and a query costs milliseconds.
        asked, answer = self._recent.get(rows, ({}, np.zeros(0)))
        if not asked or not all(np.array_equal(columns[name], values) for name, values in asked.items()):
            asked, answer = {name: columns[name].copy() for name in self.reads}, self._query(columns, rows)
            self._recent = dict([*self._recent.items(), (rows, (asked, answer))][-REMEMBERED_CALLS:])
        return answer.copy()

    def _query(self, columns: Mapping[str, np.ndarray], rows: int) -> np.ndarray:
        with _blaming(self.text):
            _, sql, views = self._compile(columns)
            query = f"SELECT {sql} AS value FROM log"
            with _registered(self._table(views, columns) or {"row": np.zeros(rows)}) as db:
                if str(db.execute(query).description[0][1]).endswith("]"):
                    return _vectors(db, query, rows)
                return _plain(db.fetchnumpy()["value"])

    def require_known(
        self, columns: Mapping[str, np.ndarray], everywhere: Callable[[str], np.ndarray] | None = None
    ) -> None:
        """Refuses a level or id that the rows never have.

        `everywhere` gives the values beyond a sample of them.
        """
        with _blaming(self.text):
            held = {name: columns[name] if name in columns else everywhere(name) for name in self.reads}  # type: ignore[misc]
            tree, _, views = self._compile(held)
            for test in level_tests(tree):
                view = views[test.column]
                if held[view.name].dtype != object or (view.kind == "date" and not test.textual):
                    continue
                for source in (held.__getitem__, everywhere or held.__getitem__):
                    levels = np.array(factorise(source(view.name))[1], object)
                    with _registered(self._table({test.column: view}, {view.name: levels})) as db:
                        if (fault := test.fault(db, view.name)) is None:
                            break
                else:
                    raise InputError(fault)

    def _compile(self, columns: Mapping[str, np.ndarray]) -> _Compiled:
        """How text is compared depends on whether it holds dates, which only the columns show."""
        texts = {alias: columns[name] for alias, name in self._names.items() if columns[name].dtype == object}
        dated = frozenset(alias for alias, values in texts.items() if holds_dates(values))
        if dated not in self._compiled:
            tree = copy.deepcopy(self._tree)
            views = Typing(self._names, dated, self._roles).apply(tree)
            self._compiled[dated] = _Compiled(tree, syntax.to_sql(tree), views)
        return self._compiled[dated]

    def _table(self, views: Mapping[str, Reads], columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        return {alias: view.of(columns[view.name], self._roles) for alias, view in views.items()}


@contextmanager
def _registered(table: dict[str, np.ndarray]) -> Iterator[duckdb.DuckDBPyConnection]:
    with syntax.sandbox() as db:
        db.register("log", table)
        try:
            yield db
        finally:
            db.unregister("log")


def split_call(text: str) -> tuple[str, list[str]]:
    """The name and arguments of a call such as `top(3, demand)`; the name is "" for other expressions."""
    with _blaming(text):
        tree = syntax.parse(text)
        name = syntax.function_name(tree)
        arguments = syntax.children(tree) if name else []
        for argument in arguments:
            syntax.vet(argument)
        return name, [syntax.to_sql(argument) for argument in arguments]


def quoted(text: str) -> str:
    """An expression as error messages show it."""
    return f"`{text}`" if len(text) <= 80 else f"`{text[:76]} ...`"


@contextmanager
def _blaming(text: str) -> Iterator[None]:
    try:
        yield
    except RecursionError:
        raise InputError(f"Cannot use {quoted(text)}: it nests too deeply; use a Python function.") from None
    except UnicodeDecodeError:  # DuckDB's own message can quote half a character
        raise InputError(f"Cannot use {quoted(text)}: some of its text cannot be converted.") from None
    except (InputError, duckdb.Error) as error:
        raise InputError(f"Cannot use {quoted(text)}: {str(error).splitlines()[0].rstrip('.')}.") from None


def _match(name: str, names: list[str], hint: str) -> str:
    matches = [name] if name in names else [known for known in names if known.lower() == name.lower()]
    if len(matches) != 1:
        choices = ", ".join(names[:30]) or "no column"
        raise InputError(f"it reads {name!r}, but may read only {choices}. {hint}".strip())
    return matches[0]


def _plain(values: np.ndarray) -> np.ndarray:
    data, null = np.ma.getdata(values), np.ma.getmaskarray(values)
    if data.dtype == bool and not null.any():
        return data
    if data.dtype.kind in "biuf":
        return np.where(null, np.nan, data.astype(np.float64))
    if data.dtype != object or not all(isinstance(value, str) for value in data[~null][:1]):
        raise InputError("it must give numbers, text or true and false")
    return np.where(null, None, data)  # type: ignore[call-overload]


def _vectors(db: duckdb.DuckDBPyConnection, query: str, rows: int) -> np.ndarray:
    flat = db.execute(
        f"SELECT len(value) AS size, unnest(value::DOUBLE[]) AS entry FROM ({query})"
    ).fetchnumpy()
    if (flat["size"] * rows != len(flat["entry"])).any() or (rows and not len(flat["entry"])):
        raise InputError("it must give a list of the same length on every row")
    return _plain(flat["entry"]).reshape(rows, len(flat["entry"]) // max(rows, 1))
