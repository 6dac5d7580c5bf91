"""Choosing the estimator that a log and the options call for, and where it runs."""

from collections.abc import Mapping
from functools import partial

from knockon.data.dataset import is_large
from knockon.data.history import first_steps, with_history
from knockon.data.horizon import Horizon
from knockon.data.log import FEWEST_OUTCOMES, Log
from knockon.errors import InputError
from knockon.estimators.findings import Findings
from knockon.options import Options
from knockon.parallel import computing, run_all
from knockon.policies import Policy


def find(log: Log, policies: Mapping[str, Policy], horizon: Horizon, options: Options) -> Findings:
    """Each policy's scores."""
    if log.sequential and (horizon.steps == 1 or log.terminal[log.start].all()):
        log = first_steps(log)
    require_outcomes(log)
    if options.scheduler is not None and not is_large(log):
        options.say("The log is one part, so one worker takes it")
        task = partial(find, policies=policies, horizon=horizon, options=options.portable())
        (findings,) = run_all(task, [log], options.scheduler)
        return findings

    # The estimators import JAX, which waits until the input is known to be good.
    with computing():
        if not log.sequential:
            from knockon.estimators.one_shot.estimator import OneShotEstimator

            return OneShotEstimator.of(log, options).find(policies)
        return _over_time(log, policies, horizon, options)


def require_outcomes(log: Log) -> None:
    if (known := int(log.known.sum())) < FEWEST_OUTCOMES:
        raise InputError(
            f"Only {known} scored rows have a value of {log.roles.outcome!r}, and a fit needs "
            f"{FEWEST_OUTCOMES}. Give more rows, or a wider score_where."
        )


def _over_time(log: Log, policies: Mapping[str, Policy], horizon: Horizon, options: Options) -> Findings:
    from knockon.estimators.fitted_q.pooling import find_in_groups
    from knockon.estimators.rollout.estimator import find_by_rollouts
    from knockon.estimators.rollout.model import replayable, require_replayable

    linked = bool(log.neighbours.kinds)
    if options.method == "model":
        require_replayable(log)
    # Spillovers travel a hop a step, which a local Q misses; a lone trajectory may hide carry-over.
    suits_model = replayable(log) and (linked or len(log.episode_ids) == 1 or options.washout > 0)
    if options.method == "model" or (options.method == "auto" and suits_model):
        return find_by_rollouts(log, policies, horizon, options)
    local = find_in_groups(partial(_by_fitted_q, policies, horizon), log, options)
    if suits_model:
        return local.judged_by(find_by_rollouts(log, policies, horizon, options))
    return local.weakened("A local Q misses spillovers that travel further than a hop.") if linked else local


def _by_fitted_q(policies: Mapping[str, Policy], horizon: Horizon, log: Log, options: Options) -> Findings:
    from knockon.estimators.fitted_q.estimator import find_by_fitted_q

    return find_by_fitted_q(with_history(log, options.history or 0), policies, horizon, options)
