"""An estimator that needs its rows in memory, run on a large log in groups of episodes and averaged."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from knockon.data.dataset import Cells, Part, episodes_in, is_large
from knockon.data.log import Log
from knockon.estimators.findings import Finding, Findings
from knockon.inference.dependence import Dependence
from knockon.inference.influence import Scores
from knockon.inference.overlap import worst
from knockon.options import Options
from knockon.parallel import run_all

Estimator = Callable[[Log, Options], Findings]
PARTS_IN_A_GROUP = 8


class _Group(NamedTuple):
    findings: Findings
    """With its influence summed over cells."""
    size: float
    share: np.ndarray
    cells: Cells


def find_in_groups(estimator: Estimator, log: Log, options: Options) -> Findings:
    rows = PARTS_IN_A_GROUP * log.part_rows
    if log.store is None and (len(log) <= rows or not is_large(log)):
        return estimator(log, options)
    source = episodes_in(log)
    count = int(np.ceil(source.catalogue.rows.sum() / rows))
    loaders = list(map(source.loader, source.catalogue.groups(log.part_rows, count)))
    groups = []
    for group in run_all(partial(_run, estimator, options.portable()), loaders, options.scheduler):
        groups.append(group)
        options.say(f"Fitting Q: {len(groups)} of {len(loaders)} groups of episodes")
    return _pooled([group for group in groups if group is not None])


def _run(estimator: Estimator, options: Options, load: Callable[[], Part]) -> _Group | None:
    part = load()
    log = part.log
    if not log.known.any():
        return None
    findings = estimator(log, options)
    cell, weight = part.cell(), log.weight * log.scored * log.start
    found = {
        name: Finding(scores and replace(scores, influence=np.bincount(cell, scores.influence)), verdict)
        for name, (scores, verdict) in findings.policies.items()
    }
    share = np.bincount(cell, weight) / (weight.sum() or 1)
    return _Group(replace(findings, policies=found, by_unit={}), float(weight.sum()), share, part.cells())


def _pooled(groups: list[_Group]) -> Findings:
    sizes, each = np.array([group.size for group in groups]), [group.findings for group in groups]
    sizes /= sizes.sum()
    steps = {name: [one.by_step.get(name, ()) for one in each] for name in each[0].by_step}
    return Findings(
        each[0].method,
        Dependence.of_cells([group.cells for group in groups]),
        {name: _finding(name, groups, sizes) for name in each[0].policies},
        (min(one.limits[0] for one in each), max(one.limits[1] for one in each)),
        (*each[0].notes, f"Q was fitted on {len(groups)} groups of episodes, and the values were averaged."),
        {
            name: (sizes @ values).tolist()
            for name, values in steps.items()
            if len(set(map(len, values))) == 1
        },
    )


def _finding(name: str, groups: list[_Group], sizes: np.ndarray) -> Finding:
    """The groups share their bias, so their doubts are averaged and do not cancel."""
    found = [group.findings.policies[name] for group in groups]
    scores = [each.scores for each in found if each.scores is not None]
    verdict = worst(*(each.verdict for each in found))
    if len(scores) < len(found):
        return Finding(None, verdict)
    values, gap = np.array([each.value - each.gap for each in scores]), sizes @ [each.gap for each in scores]
    influence = [
        size * (each.influence + group.share * (value - sizes @ values))
        for size, each, group, value in zip(sizes, scores, groups, values, strict=True)
    ]
    doubt = sizes @ [each.doubt for each in scores]
    return Finding(
        Scores(float(sizes @ values + gap), np.concatenate(influence), doubt, gap=float(gap)), verdict
    )
