"""How a log is to be read, and what all of its parts must read alike."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from knockon.data.actions import ActionSpace, Label
from knockon.data.encoder import Encoder
from knockon.data.roles import Roles
from knockon.errors import InputError
from knockon.io.logs import action_column
from knockon.io.logs.placement import GraphSource
from knockon.io.tables.column import Column
from knockon.io.times.calendar import Calendar
from knockon.io.times.timeline import read_episodes, read_timeline, with_date_order

FEWEST_PART_ROWS = 100


@dataclass(frozen=True)
class Reading:
    roles: Roles
    graph: GraphSource
    action_type: str | None
    treated: Label | None
    ends: str | None
    part_rows: int
    calendar: Calendar | None = None
    """Of a whole log, for its parts."""

    def settled(self, table: Mapping[str, Column]) -> Self:
        """With what the columns show of their dates, their zone and their value labels."""
        labels = {name: column.codes for name, column in table.items() if column.codes}
        zone = self.roles.time_zone or table.get(self.roles.time or "", table[self.roles.outcome]).zone
        zone = None if not zone or zone[0] in "+-" else zone
        return replace(
            self, roles=replace(with_date_order(self.roles, table), value_labels=labels, time_zone=zone)
        )

    def __post_init__(self) -> None:
        self.roles.check()
        if self.ends not in (None, "terminal", "cutoff"):
            raise InputError(f"`ends` must be terminal or cutoff, not {self.ends!r}.")
        if not (isinstance(self.part_rows, int | np.integer) and self.part_rows >= FEWEST_PART_ROWS):
            raise InputError(
                f"part_rows is {self.part_rows!r}. Give a whole number from {FEWEST_PART_ROWS} up."
            )

    def fit_actions(self, acted: list[np.ndarray]) -> ActionSpace:
        name = ", ".join(self.roles.action)
        if action_column.is_discrete(acted, self.action_type, bool(self.roles.propensity)):
            return action_column.fit_labels(name, acted, self.treated, self.roles.value_labels.get(name, {}))
        return action_column.fit_numbers(name, acted, self.treated)


@dataclass(frozen=True)
class Vocabulary:
    space: ActionSpace
    encoder: Encoder
    mean_weight: float

    @classmethod
    def of(cls, table: Mapping[str, Column], reading: Reading) -> Self:
        """From some rows of every episode."""
        roles = reading.roles
        action = action_column.read_actions([table[name] for name in roles.action], reading.action_type)
        acted = ~np.any([action_column.gaps(values) for values in action], axis=0)
        action = [values[acted] for values in action]
        space = reading.fit_actions(action)
        covariates = {name: _as_a_rule_sees(table[name], roles)[acted] for name in roles.covariates}
        weight = float(np.nanmean(table[roles.sample_weight].numbers())) if roles.sample_weight else 1.0
        return cls(
            space,
            Encoder.fit(covariates, space.encode(action_column.coded(space, action)), roles),
            weight or 1.0,
        )

    def raw(self, column: Column) -> np.ndarray:
        return column.text() if column.name in self.encoder.texts else column.numbers()


def _as_a_rule_sees(column: Column, roles: Roles) -> np.ndarray:
    if column.name == roles.unit:
        codes, ids = column.ids()
        return ids[codes]
    if column.name == roles.episode:
        codes, ids = read_episodes(column, roles)
        return ids[codes]
    if column.name == roles.time:
        alone = replace(roles, episode=None, episode_length=None)
        return np.asarray(read_timeline({column.name: column}, alone, len(column)).time)
    return column.text() if column.name in roles.categorical else column.raw()
