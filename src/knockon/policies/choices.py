"""Turning what a rule returns into a Decision over the logged actions."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from knockon.data.actions import ActionSpace, Labels
from knockon.data.rows import Rows
from knockon.errors import InputError
from knockon.policies.protocol import Decision

_CONTROL = re.compile(
    r"(?i)0|c|ctrl|control( ?_?group)?|none|nothing|no|off|baseline|holdout|untreated|placebo|usual.care"
)


@dataclass(frozen=True)
class Choices:
    """The actions open to one rule, which errors call `rule`."""

    rule: str
    space: ActionSpace
    treated: object = None

    def fixed(self, values: np.ndarray, rows: Rows) -> Decision:
        """A label, a number, a vector, or true or false for each row."""
        self.require_known(values, rows)
        if values.dtype == bool and values.ndim == 1:
            off, on = self.switch
            return Decision(actions=np.where(values, on, off).astype(np.int32))
        width = self.space.columns
        if (given := int(np.prod(values.shape[1:]))) != width:
            raise InputError(f"{self.rule} gives {given} value(s) per row, but the action has {width}.")
        if not self.space.discrete:
            return Decision(actions=self.numbers(values, rows).reshape(-1, width))
        labels = values.reshape(-1) if width == 1 else values
        codes = self.space.parse(labels)
        unseen = labels[codes < 0]
        return Decision(actions=codes, unseen=_spelling(unseen[0]) if len(unseen) else None)

    def chance(self, values: np.ndarray, rows: Rows) -> Decision:
        """Each row's probability of action 1."""
        off, on = self.switch
        probabilities = np.zeros((len(values), len(self._labels("chance()").labels)))
        probabilities[:, on] = self._probabilities(values, rows)
        probabilities[:, off] = 1 - probabilities[:, on]
        return Decision(probabilities=probabilities)

    def mixed(self, chances: Mapping[Any, np.ndarray], rows: Rows) -> Decision:
        """Each row's probability of each label."""
        space = self._labels("a probability for each label")
        table, unseen = np.zeros((len(rows), len(space.labels) + 1)), None
        for label, values in chances.items():
            code, chance = self._code(label), self._probabilities(values, rows)
            table[:, code] += chance
            if code < 0 and chance.any():
                unseen = _spelling(label)
        total = table.sum(axis=1)
        self._refuse(
            abs(total - 1) > 1e-5, total, rows, "probabilities that sum to {}", "They must sum to 1."
        )
        return Decision(probabilities=table[:, :-1] / total[:, None], unseen=unseen)

    @cached_property
    def switch(self) -> tuple[int, int]:
        """The codes of action 0 and action 1."""
        space = self._labels("treating or not")
        on = space.treated if self.treated is None else self._code(self.treated)
        listed = ", ".join(map(str, space.labels))
        if on is None or on < 0:
            problem = "is unclear" if on is None else f"cannot be {self.treated!r}"
            raise InputError(
                f"{self.rule} says whether to treat, but the label that means treated {problem}. "
                f"Set `treated` to one of: {listed}."
            )
        off = 1 - on if len(space.labels) == 2 else self._code(0)
        if off in (-1, on):
            raise InputError(
                f"{self.rule} says whether to treat, but not which label the rest get ({listed}). "
                "Name both, as in CASE WHEN ... THEN 'one' ELSE 'other' END."
            )
        return off, on

    def arms(self, untreated: object = None) -> tuple[int, int]:
        """As `switch`. Among three labels or more, the control is named, or known by its name.

        The treated label is then by default the first of the others.
        """
        space = self._labels("treating or not")
        if untreated is None and len(space.labels) <= 2:
            return self.switch
        listed = ", ".join(map(str, space.labels))
        controls = [code for code, label in enumerate(space.labels) if _CONTROL.fullmatch(_spelling(label))]
        off = self._code(untreated) if untreated is not None else controls[0] if len(controls) == 1 else -1
        if off < 0:
            raise InputError(
                f"{self.rule} is measured against a control. Set `untreated` to one of: {listed}."
            )
        on = space.treated if self.treated is None else self._code(self.treated)
        on = int(off == 0) if self.treated is None and on in (None, off) else on
        if on is None or on in (-1, off):
            raise InputError(
                f"{self.rule} needs a treated label apart from the control. Set "
                f"`treated` to one of: {listed}."
            )
        return off, on

    def numbers(self, values: np.ndarray, rows: Rows) -> np.ndarray:
        self.require_known(values, rows)
        try:
            numbers = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"{self.rule} must give numbers ({error}).") from None
        self._refuse(~np.isfinite(numbers), numbers, rows, "{}", "It must be finite; is it dividing by zero?")
        return numbers

    def column(self, values: np.ndarray, rows: Rows) -> np.ndarray:
        if values.ndim != 1:
            raise InputError(f"{self.rule} gives a list where one number per row is needed.")
        return self.numbers(values, rows)

    def require_known(self, values: np.ndarray, rows: Rows) -> None:
        null = values != values
        if values.dtype == object:
            null |= values == None  # noqa: E711
        self._refuse(null, values, rows, "NULL", "Say what to do with gaps, as in coalesce(demand, 0).")

    def _probabilities(self, values: np.ndarray, rows: Rows) -> np.ndarray:
        chance = self.column(values, rows)
        self._refuse(
            (chance < 0) | (chance > 1), chance, rows, "a probability of {}", "It must be from 0 to 1."
        )
        return chance

    def _labels(self, purpose: str) -> Labels:
        if not isinstance(self.space, Labels):
            raise InputError(
                f"{self.rule} is about {purpose}, but the action is a number. "
                "Give the number, as in CASE WHEN ... THEN 2.5 ELSE 0 END, or set `action_type` to labels."
            )
        return self.space

    def _code(self, label: object) -> int:
        return int(self.space.parse(np.array([label]))[0])

    def _refuse(self, bad: np.ndarray, values: np.ndarray, rows: Rows, fault: str, way_out: str) -> None:
        if bad.any():
            where = np.unique(np.nonzero(bad)[0])
            raise InputError(
                f"{self.rule} gives {fault.format(_spelling(values[bad][0]))} on {len(where):,} of "
                f"{len(values):,} rows, first for unit {rows.unit_ids[rows.unit[where[0]]]}. {way_out}"
            )


def _spelling(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
