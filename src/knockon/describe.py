"""How a log was read, and what each policy would do on it. Nothing is fitted."""

from collections.abc import Mapping

import numpy as np

from knockon.data.actions import Labels, Numbers
from knockon.data.assignment.wording import describe_assignment
from knockon.data.codes import as_text, examples
from knockon.data.dataset import Dataset
from knockon.data.log import Log
from knockon.policies import Decision, Rule, as_policies
from knockon.results.check import Check, Conduct, Range


def describe(data: Dataset, policies: Mapping[str, Rule] | None, treated: object) -> Check:
    log = data.at_hand
    acting = log.take(np.flatnonzero(~log.closing)) if log.closing.any() else log
    parsed = as_policies(policies, data, treated) if policies else {}
    decisions = {name: policy.decide(acting.rows) for name, policy in parsed.items()}
    decisions["logged"] = Decision(actions=acting.actions)
    behaviours, notes = {}, list(log.notes)
    for name, decision in decisions.items():
        if isinstance(log.space, Labels):
            behaviours[name] = _with_labels(decision, acting, log.space)
        else:
            behaviours[name] = _with_numbers(decision, acting)
        if decision.unseen is not None:
            notes.append(f"{name} uses the action {decision.unseen}, which the log never shows.")
        elif isinstance(log.space, Numbers) and (share := _outside(decision, log.space)):
            notes.append(f"{name} leaves the logged range of the action on {share:.1%} of rows.")
    return Check(_design(acting, data), behaviours, notes)


def _with_labels(decision: Decision, log: Log, space: Labels) -> Conduct:
    chances = decision.probabilities
    if chances is None:
        chances = np.asarray(decision.actions)[:, None] == np.arange(len(space.labels))
    shares = dict(zip(map(as_text, space.labels), chances.mean(axis=0).tolist(), strict=True))
    if decision.unseen is not None:
        shares["never logged"] = 1 - sum(shares.values())
    return Conduct(changed=float(1 - chances[np.arange(len(log)), log.actions].mean()), shares=shares)


def _with_numbers(decision: Decision, log: Log) -> Conduct:
    actions = decision.draw(np.random.default_rng(0))
    columns = zip(log.roles.action, actions.T, strict=True)
    spreads = {name: Range(float(a.min()), float(a.mean()), float(a.max())) for name, a in columns}
    return Conduct(changed=float((actions != log.actions).any(axis=1).mean()), numbers=spreads)


def _outside(decision: Decision, space: Numbers) -> float:
    actions = decision.draw(np.random.default_rng(0))
    return float(((actions < space.low) | (actions > space.high)).any(axis=1).mean())


def _design(log: Log, data: Dataset) -> dict[str, str]:
    design = {
        "table": log.source,
        "rows": _rows(log, data),
        "action": _action(log),
        "outcome": _outcome(log),
        "covariates": ", ".join(_covariate(log, name) for name in log.roles.covariates) or "none",
        "graph": _graph(log),
        "assignment": describe_assignment(data.assignment, data.at_hand, data.extent[2]),
    }
    if log.sequential:
        design["time"] = _time(log)
    if log.roles.date_order:
        design["dates"] = log.roles.date_order
    if log.cluster is not None:
        design["clusters"] = f"{log.roles.cluster}: {_count(int(log.cluster.max()) + 1, 'cluster')}"
    if log.propensity is not None:
        design["propensity"] = f"{log.roles.propensity}: {_range(log.propensity)}"
    if log.roles.sample_weight:
        design["weights"] = f"{log.roles.sample_weight}: {_range(log.weight)} times their mean"
    return design


def _rows(log: Log, data: Dataset) -> str:
    rows, units, episodes = data.extent if data.store else log.extent
    kind = "sequential" if log.sequential else "one-shot"
    sampled = f". What follows is from {len(log.episode_ids):,} of the episodes" * (data.store is not None)
    return f"{rows:,}, from {_count(units, 'unit')} and {_count(episodes, 'episode')}; {kind}{sampled}"


def _action(log: Log) -> str:
    names, space = ", ".join(log.roles.action), log.space
    if isinstance(space, Numbers):
        return f"{names}: {'a number' if space.width == 1 else f'a vector of {space.width} numbers'}"
    treated = "" if space.treated is None else f"; treated is {space.labels[space.treated]}"
    return f"{names}: {_count(len(space.labels), 'label')} ({examples(map(as_text, space.labels))}){treated}"


def _outcome(log: Log) -> str:
    known = log.scored & ~np.isnan(log.outcome)
    outcome = log.outcome[known]
    parts = [
        f"{log.roles.outcome}: {_range(outcome)}, mean {np.average(outcome, weights=log.weight[known]):.4g}"
    ]
    if not log.scored.all():
        parts.append(f"{_count(int(log.scored.sum()), 'row')} scored")
    if missing := int(log.scored.sum() - known.sum()):
        parts.append(f"{missing:,} missing")
    return "; ".join(parts)


def _covariate(log: Log, name: str) -> str:
    values = log.columns[name]
    gaps = int((values == None if values.dtype == object else np.isnan(values)).sum())  # noqa: E711
    kind = (
        "categories"
        if name in log.encoder.levels
        else "numbers"
        if values.dtype != object
        else "times, in order"
    )
    return f"{name} ({kind}, {_count(gaps, 'gap')})" if gaps else f"{name} ({kind})"


def _graph(log: Log) -> str:
    neighbours = log.neighbours
    if not neighbours.kinds:
        return "none, so units are taken not to affect each other"
    degree = np.diff(neighbours.members.indptr)[neighbours.pool].sum(axis=1) - neighbours.shared
    shape = "groups" if neighbours.shared else f"{_count(neighbours.kinds, 'type')} of edge"
    shape = f"{log.graph.source}; {shape}" if log.graph and log.graph.source != shape else shape
    return (
        f"{shape}; a row has {degree.min():,} to {degree.max():,} neighbours, "
        f"{degree.mean():.1f} on average; {_count(int((degree == 0).sum()), 'row')} with none"
    )


def _time(log: Log) -> str:
    lengths = np.zeros(len(log.episode_ids), int)
    np.maximum.at(lengths, log.episode, log.step + 1)
    steps = "1 step" if lengths.max() == 1 else f"{_range(lengths)} steps"
    return (
        f"{steps} an episode; {_count(int(log.terminal.sum()), 'terminal row')}"
        + f"; {log.timing}" * bool(log.timing)
    )


def _range(values: np.ndarray) -> str:
    style = "," if values.dtype.kind == "i" else ".4g"
    return " to ".join(dict.fromkeys(format(end, style) for end in (values.min(), values.max())))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
