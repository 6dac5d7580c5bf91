"""From a table's columns to a Log."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import reduce

import numpy as np

from knockon.data.codes import combine, renumber
from knockon.data.encoder import Encoder
from knockon.data.log import Log
from knockon.data.roles import Roles
from knockon.data.spelling import fold
from knockon.errors import InputError
from knockon.io.logs import action_column
from knockon.io.logs.layout import Layout, content_rank, lay_out
from knockon.io.logs.placement import place
from knockon.io.logs.trajectories import follow, split_at_terminals
from knockon.io.logs.vocabulary import Reading, Vocabulary
from knockon.io.tables.column import Column
from knockon.io.tables.table import Table
from knockon.io.times.timeline import read_timeline
from knockon.policies.expression import Expression


def assemble(
    opened: AbstractContextManager[Table], reading: Reading, shared: Vocabulary | None = None
) -> Log:
    """The parts of a larger log are read with the vocabulary that they share."""
    table, reads, described = _read(opened, reading.roles)
    reading = reading if shared else reading.settled(table)
    roles = reading.roles
    scored = _scored(table, reads, roles, checked=shared is None)
    line = read_timeline(table, roles, len(scored), reading.calendar)
    if roles.terminal and not (roles.unit or roles.episode or roles.episode_length):
        line = split_at_terminals(line, table[roles.terminal].flags())
    outcome = table[roles.outcome].numbers()
    action = action_column.read_actions([table[name] for name in roles.action], reading.action_type)
    raw = {
        name: shared.raw(table[name]) if shared else table[name].raw()
        for name in roles.covariates
        if name not in (roles.unit, roles.episode, roles.time)
    }
    content = None if roles.time else _content(table, roles, [*raw.values(), outcome, scored], action)
    layout = lay_out(table, roles, line, content)
    order = layout.position
    placed = place(table, roles, layout, reading.graph)
    together = placed.neighbours.linked or shared is not None
    paths = follow(layout, roles, table.get(roles.terminal or ""), reading.ends, together)

    may_close = np.empty(len(order), bool)
    may_close[order] = paths.last & bool(roles.time)
    closing = _closing(table, roles, action, may_close & np.isnan(outcome))
    acted = [values[order[~closing[order]]] for values in action]
    space = shared.space if shared else reading.fit_actions(acted)
    actions = action_column.coded(space, acted)[np.where(closing[order], 0, np.cumsum(~closing[order]) - 1)]
    encoder = shared and shared.encoder
    columns = layout.columns | {name: raw.pop(name)[order] for name in list(raw)}
    columns |= dict(zip(roles.action, np.atleast_2d(space.decode(actions).T), strict=True))
    cluster, cluster_ids, cluster_notes = _cluster(table, roles, layout)
    strata, strata_ids = _strata(table, roles) if roles.strata else (None, None)
    return Log(
        roles=roles,
        columns=columns,
        unit=layout.unit,
        episode=layout.episode,
        step=layout.step,
        frame=layout.frame,
        unit_ids=layout.unit_ids,
        episode_ids=layout.episode_ids,
        sequential=bool(roles.time),
        space=space,
        actions=actions,
        outcome=outcome[order],
        scored=scored[order],
        weight=_weight(table, roles, shared)[order],
        cluster=cluster,
        cluster_ids=cluster_ids,
        propensity=_propensity(table[roles.propensity], closing, space.discrete)[order]
        if roles.propensity
        else None,
        successor=paths.successor,
        terminal=paths.terminal & ~closing[order],
        start=layout.step == 0,
        closing=closing[order],
        graph=placed.graph,
        neighbours=placed.neighbours,
        encoder=encoder
        or Encoder.fit({name: columns[name] for name in roles.covariates}, space.encode(actions), roles),
        position=order,
        clock=layout.clock,
        strata=None if strata is None else strata[order],
        strata_ids=strata_ids,
        length=_common_length(layout, closing[order]),
        source=described,
        timing=line.meaning,
        notes=(*_remarks(table, roles), *line.notes, *paths.notes, *placed.notes, *cluster_notes),
        part_rows=reading.part_rows,
    )


def _read(opened: AbstractContextManager[Table], roles: Roles) -> tuple[dict[str, Column], list[str], str]:
    """The columns that have a role, those that `score_where` reads, and how the table was read."""
    with opened as table:
        reads = []
        if roles.score_where:
            reads = sorted(Expression(roles.score_where, filter(None, table.header)).reads)
            after = {table.find(name) for name in (roles.outcome, *roles.action)}
            if late := [name for name in reads if table.find(name) in after]:
                raise InputError(
                    f"`score_where` reads {late[0]!r}. It may read only columns that were fixed before any "
                    "action, so neither the action nor the outcome."
                )
        columns = table.read([*roles.names, *reads], text=[*roles.ids, *roles.categorical])
    columns |= {name: replace(columns[name], categorical=True) for name in roles.categorical}
    if not len(columns[roles.outcome]):
        raise InputError(f"{table.name} has a header but no rows.")
    return columns, reads, f"{table.name} ({table.form})"


def as_conditions_see(table: Mapping[str, Column], roles: Roles, name: str) -> np.ndarray:
    return table[name].text() if fold(name) in map(fold, roles.ids) else table[name].raw()


def _scored(table: Mapping[str, Column], reads: list[str], roles: Roles, checked: bool) -> np.ndarray:
    rows = len(table[roles.outcome])
    if not roles.score_where:
        return np.ones(rows, bool)
    condition = Expression(roles.score_where, reads, roles=roles)
    values = {name: as_conditions_see(table, roles, name) for name in reads}
    scored = condition.evaluate(values or {"row": np.zeros(rows)})
    if checked:
        condition.require_known(values)
    if scored.dtype == object or scored.ndim != 1 or not np.isin(scored[scored == scored], (0, 1)).all():
        raise InputError(
            f"`score_where` must be a condition, such as region = 'north', not {roles.score_where!r}."
        )
    return scored == 1


def _remarks(table: Mapping[str, Column], roles: Roles) -> list[str]:
    outcome = table[roles.outcome]
    remarks = [column.remark for column in table.values() if column.remark]
    if outcome.codes:
        read = dict(zip(outcome.text().tolist(), outcome.numbers().tolist(), strict=True))
        listed = ", ".join(
            f"{label} as {read[label]:g}" for label in list(outcome.codes)[:8] if label in read
        )
        remarks.append(f"In {roles.outcome!r}, read {listed}.")
    return remarks


def _common_length(layout: Layout, closing: np.ndarray) -> int | None:
    lengths = np.zeros(len(layout.episode_ids), int)
    np.maximum.at(lengths, layout.episode[~closing], layout.wall_step[~closing] + 1)
    return int(lengths[0]) if np.ptp(lengths) == 0 else None


def _content(
    table: Mapping[str, Column], roles: Roles, known: list[np.ndarray], action: list[np.ndarray]
) -> Iterator[np.ndarray]:
    """What orders rows that have no ids. Labels come last, ranked by their rows and not by their spelling."""
    known += [table[name].ids(gaps=True)[0] for name in (roles.group, roles.cluster, *roles.strata) if name]
    known += [
        table[name].numbers()
        for name in (*roles.coords, *roles.lonlat, roles.sample_weight, roles.propensity)
        if name
    ]
    yield from known
    rank = content_rank(known, len(action[0]))
    for values in action:
        codes = content_rank([values], len(values))
        yield np.bincount(codes)[codes]
        yield np.bincount(codes, rank)[codes]
        yield codes


def _closing(
    table: Mapping[str, Column], roles: Roles, action: list[np.ndarray], allowed: np.ndarray
) -> np.ndarray:
    """A last row with neither action nor outcome only carries the final state."""
    gaps = list(map(action_column.gaps, action))
    closing = np.all(gaps, axis=0) & allowed
    for name, gap in zip(roles.action, gaps, strict=True):
        table[name].refuse(
            gap if closing.all() else gap & ~closing,
            "every row needs an action. Fill it in, or delete the row.",
        )
    return closing


def _weight(table: Mapping[str, Column], roles: Roles, shared: Vocabulary | None) -> np.ndarray:
    if not roles.sample_weight:
        return np.ones(len(table[roles.outcome]))
    column = table[roles.sample_weight]
    weight = column.numbers()
    column.refuse(~(weight >= 0), "a sample weight must be 0 or more.")
    return weight / (shared.mean_weight if shared else weight.mean() or 1)


def _propensity(column: Column, closing: np.ndarray, discrete: bool) -> np.ndarray:
    propensity = np.where(closing, 1.0, column.numbers())
    problem = "a propensity is the probability of the logged action, above 0 and at most 1."
    column.refuse(~(propensity > 0) | (discrete & (propensity > 1 + 1e-6)), problem)
    return propensity


def _strata(table: Mapping[str, Column], roles: Roles) -> tuple[np.ndarray, np.ndarray]:
    """Codes, and a name for each. A gap is a value like any other."""
    columns = [table[name].ids(gaps=True) for name in roles.strata]
    strata = reduce(combine, (renumber(codes)[0] for codes, _ in columns))
    first = np.unique(strata, return_index=True)[1]
    names = zip(*(np.append(ids, "")[codes[first]] for codes, ids in columns), strict=True)
    return strata, np.array(list(map(repr, names)), object)


def _cluster(
    table: Mapping[str, Column], roles: Roles, layout: Layout
) -> tuple[np.ndarray | None, np.ndarray | None, list[str]]:
    if not roles.cluster:
        return None, None, []
    codes, ids = table[roles.cluster].ids(gaps=True)
    codes = codes[layout.position]
    gaps = int((codes < 0).sum())
    note = f"{gaps:,} row(s) have no {roles.cluster!r}. Each such unit is a cluster of its own."
    cluster, used = renumber(np.where(codes < 0, len(ids) + layout.unit, codes))
    alone = ["\0" + name for name in layout.unit_ids[used[used >= len(ids)] - len(ids)].tolist()]
    return cluster, np.concatenate([ids[used[used < len(ids)]], np.array(alone, object)]), [note] * (gaps > 0)
