"""Reading each column of an expression as its use implies, so that `zone < 10` works on ids that are text."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from knockon.data import dates
from knockon.data.codes import examples, look_up
from knockon.data.roles import Roles
from knockon.errors import InputError
from knockon.policies.sql import identifier
from knockon.policies.syntax import (
    CALENDAR,
    CHOOSING,
    NUMERIC,
    TEXT,
    Node,
    become,
    children,
    constant_text,
    function_name,
    to_sql,
    vet,
)

_TEMPORAL = ("DATE", "TIME", "TIMESTAMP")


class Reads(NamedTuple):
    """A column as it is, as dates however they are spelled, or as the numbers behind its value labels."""

    name: str
    kind: Literal["raw", "date", "code"]

    def of(self, values: np.ndarray, roles: Roles) -> np.ndarray:
        if self.kind == "raw" or values.dtype != object:
            return np.ascontiguousarray(values)
        if self.kind == "date":
            return dates.as_datetimes(values, repr(self.name), roles.date_order, roles.time_zone)
        codes = roles.value_labels[self.name]
        return np.array([*codes.values(), np.nan])[look_up(values.tolist(), codes)]


@dataclass(frozen=True)
class Typing:
    names: Mapping[str, str]
    """The column behind each name in the tree."""
    dated: Collection[str]
    roles: Roles

    def apply(self, tree: Node) -> dict[str, Reads]:
        """Casts the tree's columns and dates in place, and returns the views that it then reads."""
        for node in vet(tree):
            self._cast_operands(node)
        views = {
            _alias(alias, view.kind): view
            for alias, name in self.names.items()
            for view in (Reads(name, "raw"), Reads(name, "date"), Reads(name, "code"))
        }
        read = (node["column_names"][0] for node in vet(tree, -2) if node["class"] == "COLUMN_REF")
        return {alias: views[alias] for alias in read}

    def _cast_operands(self, parent: Node) -> None:
        operands, name = _operands(parent), function_name(parent)
        columns = [node for node in operands if node["class"] == "COLUMN_REF"]
        dated = [node for node in columns if node["column_names"][0] in self.dated]
        ordered = any(word in parent["type"] for word in ("LESS", "GREATER", "BETWEEN"))
        if name == "contains" and not any(function_name(node) == "list_value" for node in children(parent)):
            return  # of text within text
        compared = (
            name in CHOOSING or parent["class"] == "CASE" or re.search("COMPARE|COALESCE", parent["type"])
        )
        wanted, period = "", ""
        codes = next(filter(None, map(self._codes, columns)), {})
        for node in operands if ordered and codes else ():
            if (text := constant_text(node)) is not None:
                if text not in codes:
                    raise InputError(f"{text!r} is none of the ordered levels {examples(codes, 20)}")
                become(node, str(codes[text]))
        if ordered or (compared and dated):
            comparison = "COMPARE" in parent["type"] or "contains" in name
            wanted, period = self._type_dates(operands, ordered, bool(dated), comparison)
        if name in CALENDAR or (dated and parent["class"] == "CAST" and _temporal(to_sql(parent))):
            wanted = "TIMESTAMP"
        elif name in NUMERIC:
            wanted = "DOUBLE"
        elif compared and columns and not wanted:
            implied = (kind for node in operands if (kind := _implied_type(node, ordered)))
            wanted = next(implied, "TIMESTAMP" if ordered and dated else "DOUBLE" * ordered)
        for column in columns if wanted not in ("", "VARCHAR") else ():
            alias = column["column_names"][0]
            kind = "date" if alias in self.dated and wanted in _TEMPORAL else "raw"
            kind = "code" if self._codes(column) and wanted == "DOUBLE" else kind
            cast = f"CAST({identifier(_alias(alias, kind))} AS {wanted})"
            become(column, f"date_trunc('{period}', {cast})" if period else cast)

    def _codes(self, column: Node) -> Mapping[str, float]:
        return self.roles.value_labels.get(self.names.get(column["column_names"][0], ""), {})

    def _type_dates(
        self, operands: list[Node], ordered: bool, dated: bool, compared: bool
    ) -> tuple[str, str]:
        """Turns quoted dates and times into typed ones, and returns their type; "" where there are none.

        Also the period to which the column is cut, so that day <= '2024-02' takes in all of February.
        """
        texts = [(node, text) for node in operands if (text := constant_text(node)) is not None]
        if not dated:  # ISO dates are in order as text too
            texts = [
                (node, text)
                for node, text in texts
                if dates.holds_dates([text]) and not re.match(r"\d{4}-\d\d", text)
            ]
        try:
            typed = [self._typed(text) for _, text in texts]
        except InputError:
            if ordered:
                raise
            return "", ""
        if not typed:
            return "", ""
        if len(typed) == 2 and len(operands) == 3 and ordered and typed[0] > typed[1]:
            raise InputError("BETWEEN needs the earlier one first; across midnight, use >= and <= with OR")
        for (node, _), (kind, text) in zip(texts, typed, strict=True):
            become(node, f"CAST('{text}' AS {kind})")
        period, *others = {dates.resolution(text.strip()) for _, text in texts}
        return typed[0][0], period * (
            (compared or ordered) and not others and not (ordered and period == "day")
        )

    def _typed(self, text: str) -> tuple[str, str]:
        text = f"{text}-01-01" if re.fullmatch(r"\d{4}", text) else text.strip()
        if not (
            dates.has_year(text)
            or dates.is_time_of_day(text)
            or (re.fullmatch(r"(?i)[a-z]+-\d\d", text) and self.roles.date_order == "month-year")
        ):
            raise InputError(
                f"{text!r} is compared with dates, but is no date with a year; write it as '2024-03-01'"
            )
        if re.search(r":\d\d ?(Z|UTC|[-+]\d\d:?\d\d)$", text) and not self.roles.time_zone:
            raise InputError(
                f"times are compared as the clock on the wall shows them; write {text!r} with no offset"
            )
        order = dates.shown_order([text]) or self.roles.date_order
        moment = dates.as_datetimes(np.array([text], object), "it", order, self.roles.time_zone).item()
        return (
            ("TIME", str(moment.time()))
            if dates.is_time_of_day(text) and not dates.has_year(text)
            else ("TIMESTAMP", str(moment))
        )


def _alias(alias: str, kind: str) -> str:
    return alias if kind == "raw" else f"{alias} ({kind})"


def _operands(parent: Node) -> list[Node]:
    """Those that must share a type. A list stands for its entries."""
    operands = children(parent)
    if parent["class"] == "CASE":
        return [check["then_expr"] for check in parent["case_checks"]] + [parent["else_expr"]]
    if function_name(parent) in ("contains", "list_contains"):
        return [
            each
            for node in operands
            for each in (children(node) if function_name(node) == "list_value" else [node])
        ]
    return operands[1:] if function_name(parent) == "if" else operands


def _temporal(sql: str) -> str:
    match = re.match(r"CAST\(.* AS \W?(DATE|TIME|TIMESTAMP)\W+$", sql, re.IGNORECASE)
    return match[1].upper() if match else ""


def _implied_type(node: Node, ordered: bool) -> str:
    """The type of a column that is compared with this node, or "" where the node does not tell."""
    name = function_name(node)
    if name in NUMERIC:
        return "DOUBLE"
    if name in ("date_trunc", "strptime"):
        return "TIMESTAMP"
    if node["class"] == "COLUMN_REF" or (
        name not in TEXT and node["class"] not in ("CONSTANT", "CAST") and not ordered
    ):
        return ""
    if kind := _temporal(sql := to_sql(node)):
        return "TIMESTAMP" if ordered and kind == "DATE" else kind
    if ordered and re.match(r"'\d{4}-\d\d?-\d\d?", sql):
        return "TIMESTAMP"
    if re.fullmatch(r"-?\d{16,}", sql):  # too long for a double to tell apart
        return "HUGEINT"
    if re.match(r"-?[\d.]", sql):
        return "DOUBLE"
    return "VARCHAR" if sql.startswith("'") or name in TEXT else ""
