"""The assignment of one log: found once, read by every estimator, and told to the user."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from knockon.data.assignment.blocks import linked_units, over_time
from knockon.data.assignment.calendar import Calendar, in_order_of_time
from knockon.data.assignment.groupings import (
    Groupings,
    covariates_with_effects,
    identified_within,
)
from knockon.data.assignment.launch import Launch, panel
from knockon.data.assignment.unnamed import Gap, gaps, unnamed_cluster
from knockon.data.codes import combine
from knockon.data.log import MANY_EPISODES, Log
from knockon.inference.dependence import FEWEST_BLOCKS, Dependence

Level = Literal["row", "launch", "episode", "cluster", "unit", "group", "spell", "cluster and episode"]
"""What was assigned whole. A spell is a unit's run of periods with one action."""
MANY_ROWS = 10
"""Effects for groups of this many rows cost at most a tenth of the information."""


@dataclass(frozen=True, eq=False)
class Assignment:
    level: Level
    draw: np.ndarray | None
    """Numbers what was assigned whole, unless that is the row."""
    dependence: Dependence
    groupings: Groupings
    calendar: Calendar | None
    """Where whole periods were assigned, so that they can have no effects of their own."""
    launch: Launch | None
    unnamed: tuple[str, ...]
    """The covariates that show the clusters, where the user named none."""
    gaps: tuple[Gap, ...]

    @classmethod
    def of(cls, log: Log, all_episodes: np.ndarray | None = None) -> Self:
        """`all_episodes` are the ids of a log on disk, of which `log` is a sample."""
        stored, groups = (
            all_episodes is not None,
            log.neighbours.pool[:, 0] if log.neighbours.shared else None,
        )
        series = None if stored else panel(log, log.cluster)
        launch = series and Launch.of(log, *series)
        level, draw = ("launch", launch.series) if launch else _level(log, series, groups)
        searched = not (log.sequential or stored) and log.cluster is None and level in ("row", "unit")
        unnamed, cluster = (searched and unnamed_cluster(log)) or ((), log.cluster)
        if unnamed and cluster is not None and (draw is None or cluster.max() < draw.max()):
            level, draw = "cluster", cluster
        else:
            unnamed, cluster = (), log.cluster
        ordered = in_order_of_time(log)
        by_episode = Dependence("episodes", log.episode, cluster, ordered=ordered)
        ids = (log.episode_ids if all_episodes is None else all_episodes).tolist()
        dated = ordered and not log.sequential and not launch and not identified_within(log, log.frame)
        return cls(
            level,
            draw,
            by_episode if stored else _dependence(log, level, cluster, by_episode),
            _groupings(log, draw),
            Calendar.of(ids, log.roles.episode or "") if dated and len(ids) >= MANY_EPISODES else None,
            launch,
            unnamed,
            gaps(log) if draw is None and not (log.roles.randomised or log.sequential) else (),
        )

    def in_parts(self) -> Self:
        """A unit's rows lie in many parts, so no part can give it a fixed effect."""
        roles = tuple(role for role in self.groupings.roles if role != "unit")
        return replace(self, groupings=replace(self.groupings, roles=roles))

    def splits_by_episode(self, log: Log) -> bool:
        whole_strata = self.level == "episode" and log.strata is not None
        return self.dependence.kind == "episodes" and not whole_strata


def _level(
    log: Log, series: tuple[np.ndarray, np.ndarray] | None, groups: np.ndarray | None
) -> tuple[Level, np.ndarray | None]:
    candidates: dict[Level, np.ndarray | None] = {
        "episode": log.episode,
        "cluster": log.cluster,
        "unit": log.unit,
    }
    if not log.sequential:
        candidates["cluster and episode"] = None if log.cluster is None else combine(log.cluster, log.episode)
        candidates["group"] = groups
    for level, group in candidates.items():
        if group is not None and log.assigned_by(group):
            lasting = level == "cluster and episode" and series and _lasts(log, *series)
            return "spell" if lasting else level, group
    if series and not log.sequential and _lasts(log, *series):
        return "spell", series[0]
    return "row", None


def _lasts(log: Log, series: np.ndarray, period: np.ndarray) -> bool:
    """Whether an action is more like the series' last one than not: a correlation above a half."""
    cell, order = combine(series, period), np.lexsort((period, series))
    rows = order[np.flatnonzero(np.diff(cell[order], prepend=-1))]
    actions, same = log.space.encode(log.actions[rows]), np.diff(series[rows]) == 0
    return bool(
        in_order_of_time(log) and (np.diff(actions, axis=0)[same] ** 2).mean() < actions.var(axis=0).mean()
    )


def _dependence(log: Log, level: Level, cluster: np.ndarray | None, by_episode: Dependence) -> Dependence:
    episodes = len(log.episode_ids)
    if level == "episode":
        return by_episode
    if level == "launch":
        apart = log.sequential and episodes > 1
        return replace(by_episode, ordered=False) if apart else linked_units(log, cluster, cut=True)
    if level not in ("cluster", "unit", "spell"):
        if episodes >= (FEWEST_BLOCKS if log.sequential else MANY_EPISODES):
            return by_episode
        if log.sequential:
            return over_time(log)
    by_unit = linked_units(log, cluster, cut=True)
    if by_unit.count < FEWEST_BLOCKS <= episodes and level not in ("cluster", "unit"):
        return by_episode
    second = log.episode if episodes >= FEWEST_BLOCKS else None
    return replace(by_unit, cluster=second, drawn_apart=level != "spell")


def _groupings(log: Log, draw: np.ndarray | None) -> Groupings:
    """Each goes in wherever the contrast is still identified within it, with no test of whether it
    matters."""
    roles = ["strata"] * (log.strata is not None)
    roles += ["period"] * identified_within(log, log.frame)
    if log.sequential:
        return Groupings(tuple(roles))
    for role, group in (("unit", log.unit), ("cluster", log.cluster)):
        if group is not None and "unit" not in roles and identified_within(log, group):
            needed = role == "unit" and not log.roles.randomised
            roles += [role] * bool(needed or len(log) >= MANY_ROWS * (group.max() + 1))
    return Groupings(tuple(roles), covariates_with_effects(log, draw, Groupings(tuple(roles)).codes(log)))
