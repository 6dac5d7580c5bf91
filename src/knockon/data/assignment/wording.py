"""An assignment in two sentences: what was found, and what the interval takes as independent."""

import numpy as np

from knockon.data.assignment.found import Assignment
from knockon.data.assignment.launch import NEVER
from knockon.data.history import actions_persist
from knockon.data.log import Log


def describe_assignment(assignment: Assignment, log: Log, episodes: int) -> str:
    """`log` may be a sample, of a log with so many `episodes`."""
    roles, adjusted = log.roles, _adjusted(assignment, log)
    how = " at random" * roles.randomised + f", within {_listed(roles.strata)}" * bool(roles.strata)
    return " ".join(
        [
            f"{_assigned(assignment, log, episodes)}{how}.",
            *[f"The answer allows for {_listed(adjusted)}."] * bool(adjusted),
            f"The interval takes {_independent(assignment, log, episodes)}.",
        ]
    )


def counted(count: int, column: str | None, otherwise: str) -> str:
    """Such as "49 schools". A column's name that does not read as a noun is quoted."""
    noun = (column or otherwise).lower().removesuffix("_id")
    if not (noun.isascii() and noun.isalpha() and len(noun) > 2) or noun.endswith(("s", "x", "ch", "sh")):
        return f"{count:,} {otherwise}{'s' * (count != 1)} ({column!r})"
    plural = noun[:-1] + "ies" if noun[-1] == "y" and noun[-2] not in "aeou" else noun + "s"
    return f"{count:,} {noun if count == 1 else plural}"


def _assigned(assignment: Assignment, log: Log, episodes: int) -> str:
    roles, level = log.roles, assignment.level
    count = 0 if assignment.draw is None else int(assignment.draw.max()) + 1
    if launch := assignment.launch:
        name = (roles.unit or roles.episode) if count >= len(log.unit_ids) else roles.cluster
        started, waves = (
            len(np.unique(launch.series[launch.treated])),
            len(np.unique(launch.start[launch.start < NEVER])),
        )
        stayed = "stayed" if launch.treated[(launch.since >= 0) & ~log.closing].all() else "mostly stayed"
        when = "together" if waves == 1 else f"in {waves} waves"
        return f"{started:,} of {counted(count, name, 'unit')} started {when}, and {stayed} treated"
    if assignment.unnamed:
        shared = _listed([repr(name) for name in assignment.unnamed])
        return f"{count:,} clusters of rows that share their {shared} were assigned whole"
    if level == "episode":
        return f"{counted(episodes, roles.episode, 'episode')} were assigned whole"
    if level in ("cluster", "unit", "group"):
        return f"{counted(count, getattr(roles, level), level)} were assigned whole"
    if level == "cluster and episode":
        return f"Each {roles.cluster} was assigned whole in each {roles.episode}"
    if level == "spell":
        return f"Actions were assigned for spells of more than one {roles.episode}"
    if log.sequential and log.assigned_by(log.frame):
        return "All units were assigned together at each step"
    if log.sequential and actions_persist(log):
        return "Actions were assigned for spells of more than one step"
    return "Actions were assigned row by row"


def _adjusted(assignment: Assignment, log: Log) -> list[str]:
    roles, found = log.roles, assignment.groupings
    names = {
        "strata": "stratum",
        "period": roles.time or roles.episode,
        "unit": roles.unit,
        "cluster": roles.cluster,
    }
    levels = [str(names[role]) for role in found.roles] + [
        f"value of {_listed([*map(repr, found.covariates)])}"
    ] * bool(found.covariates)
    if assignment.launch:
        levels = [roles.unit or roles.cluster or str(roles.episode), str(names["period"])]
    adjusted = [f"the level of each {_listed(levels)}"] * bool(levels)
    return adjusted + [str(assignment.calendar)] * bool(assignment.calendar)


def _independent(assignment: Assignment, log: Log, episodes: int) -> str:
    roles, dependence = log.roles, assignment.dependence
    if dependence.kind == "stretches":
        return f"{dependence.count} stretches of time as independent, except of those nearby"
    if dependence.kind == "episodes":
        blocks = counted(episodes, roles.episode, "episode")
        second = f"the same {roles.cluster}"
    else:
        named = roles.cluster or (roles.group if log.neighbours.shared else None)
        linked = assignment.unnamed or (log.neighbours.kinds and not named)
        blocks = counted(
            dependence.count, None if linked else named or roles.unit, "cluster" if linked or named else "row"
        )
        second = f"the same {roles.episode}"
    exceptions = ["those nearby in time"] * dependence.ordered + ["nearby units"] * (
        dependence.near is not None
    )
    exceptions += [f"rows of {second}"] * (dependence.cluster is not None)
    return f"{blocks} as independent" + f", except for {_listed(exceptions)}" * bool(exceptions)


def _listed(names: list[str] | tuple[str, ...]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
