"""Evaluation over time by fitted Q and visitation weights: one fit for each policy."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.estimators.findings import Finding, Findings
from knockon.estimators.fitted_q.study import ROUNDING, QStudy
from knockon.inference.dependence import find_dependence
from knockon.nuisance.q_function.process import Process
from knockon.options import Options
from knockon.policies import Policy
from knockon.results.estimates import LOGGED


def find_by_fitted_q(
    log: Log, policies: Mapping[str, Policy], horizon: Horizon, options: Options
) -> Findings:
    process = Process.of(log, horizon)
    _check(log, process, policies, horizon, options)
    study = QStudy(log, horizon, options, process, find_dependence(log, options.rng("fit")))
    answers = {}
    for name, policy in {**policies, LOGGED: None}.items():
        options.say(f"Fitting Q for {name}")
        answers[name] = study.remembering_enough(policy)
    low, high = (process.extremes * process.span * process.per_sum).tolist()
    shares = [0.5 if each.rough else ROUNDING for each in answers.values()]
    unseen_errors = np.diag(shares) * max(high - low, process.scale)
    return Findings(
        "dr" if options.method == "auto" else options.method,
        study.dependence,
        {
            name: Finding(scores and replace(scores, doubt=np.r_[scores.doubt, own]), verdict)
            for (name, ((scores, verdict), *_)), own in zip(answers.items(), unseen_errors, strict=True)
        },
        limits=(low, high),
        notes=tuple(
            f"The covariates are not the whole state, so {name}'s fit remembers {each.added_history} steps."
            for name, each in answers.items()
            if each.added_history
        ),
        by_step={name: answer.by_step for name, answer in answers.items() if answer.by_step},
        by_unit={name: answer.by_unit for name, answer in answers.items() if answer.by_unit},
        diagnostics={
            "effective_blocks": {name: each.effective_blocks for name, each in answers.items()},
            "by_method": {name: each.by_method for name, each in answers.items()},
        },
    )


def _check(
    log: Log, process: Process, policies: Mapping[str, Policy], horizon: Horizon, options: Options
) -> None:
    if not ((log.successor >= 0) | log.terminal)[log.scored].any():
        raise InputError(
            f"No scored row is followed by its unit's next step in {log.roles.time!r}, so nothing shows "
            "what comes later. Check `unit`, `episode` and `time`, or use horizon=1."
        )
    if not process.start.any():
        raise InputError("No scored unit has a starting state. Widen score_where, or mark more with `start`.")
    if options.weighting == "match":
        raise InputError("weighting='match' is for one-shot logs. Over time, use 'riesz', 'rkhs' or 'exact'.")
    reactive = any(policy.reads & set(log.roles.action) for policy in policies.values())
    if (reactive or options.weighting == "exact") and (log.start & log.closing).any():
        raise InputError(
            "`start_states` have no logged action, which weighting='exact' and rules that read the action "
            "need. Mark logged transitions with `start` instead."
        )
    if options.weighting == "exact" and (
        reactive or horizon.average or log.neighbours.kinds or not log.space.discrete
    ):
        raise InputError(
            "Over time, weighting='exact' needs actions that are labels, no graph, a horizon other than "
            "'average', and rules that do not read the logged action. Use weighting='auto'."
        )
