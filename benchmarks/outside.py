"""Evaluation and learning on tasks that others built: Gymnasium's, MuJoCo's and ICU-Sepsis.

The shares, RMSE and ranks are of the four near policies, and coverage counts `logged` too. An interval is
narrow if it is under a fifth of the range of the log's returns, and RMSE is over that range. A refused policy
has no value, so it is left out of knockon's RMSE and ranks. Ranks are taken on each log, then averaged.
d3rlpy gets the first log only. Seconds are the median CPU time of one call, on one core.
"""

import time
from functools import partial

import common
import numpy as np
import outside_tasks as tasks
from scipy import sparse, stats
from scipy.spatial import KDTree

import knockon as ko

NEIGHBOURS = 5
JUDGED = 60  # episodes played for a learned policy's value


def counted(played, states, chances):
    """Averages over the log's rows in the same state, by the policy's chance of each action.

    The chance of an action that was never tried there goes to the others.
    """
    seen, actions = played["states"][:, 0], played["actions"]
    size = max(seen.max(), states.max()) + 1
    counts, table = np.zeros((2, size, chances.shape[1]))
    np.add.at(counts, (seen, actions), 1)
    table[states[:, 0]] = chances
    table = (table + 1e-9) * (counts > 0)
    weights = table[seen, actions] / table.sum(1)[seen] / counts[seen, actions]
    by_state = sparse.csr_array((weights, (seen, np.arange(len(seen)))), (size, len(seen)))
    return lambda targets: (by_state @ targets)[states[:, 0]]


def nearest(played, states, wanted):
    """Averages over the log's nearest rows in standardised state and action."""

    def rows(logged, asked):
        scale = logged.std(0) + 1e-9
        return KDTree(logged / scale).query(asked / scale, NEIGHBOURS)[1]

    if played["actions"].ndim == 2:
        found = rows(np.hstack([played["states"], played["actions"]]), np.hstack([states, wanted]))
        return lambda targets: targets[found].mean(1)
    taken = [np.flatnonzero(played["actions"] == action) for action in range(wanted.shape[1])]
    found = np.stack([those[rows(played["states"][those], states)] for those in taken], 1)
    return lambda targets: (targets[found].mean(2) * wanted).sum(1)


def rival(task, played, policy):
    """The policy's value in a table of counts, or in a nearest-neighbour model."""
    starts = played["states"][played["step"] == 0]
    onward, first = (
        (counted if task.tabular else nearest)(played, states, policy(states))
        for states in (played["following"], starts)
    )
    targets = played["reward"]
    for _ in range(1000):
        targets = played["reward"] + task.discount * ~played["terminal"] * onward(targets)
    return float(first(targets).mean())


def by_peer(task, played, seed, args):
    """FQE's values. It needs one action for each row, so a random policy's is drawn."""
    case = {name: played[name] for name in ("episode", "step", "states", "actions", "reward", "terminal")}
    case |= {"setting": "tuned", "discount": task.discount, "seed": seed, "steps": args.peer_steps}
    if task.tabular:
        case |= {"states": played["states"] == np.unique(played["states"]), "one_hot": True}
    rng = np.random.default_rng(seed)
    wanted = [tasks.sampler(task, policy, rng)(played["states"]) for policy in task.near.values()]
    found = common.peer(args.peers, "d3rlpy_runs.py", [case | {"wanted": actions} for actions in wanted])
    return [one["value"] for one in found]


def covers(estimate, truth, error):
    """The interval is widened, in quadrature, by the truth's own error."""
    middle, half = (estimate.high + estimate.low) / 2, (estimate.high - estimate.low) / 2
    return abs(middle - truth) <= np.hypot(half, 1.96 * error) + 1e-9


def timed(verb, task, played, *policies, seed):
    ahead = {"discount": task.discount, "horizon": "inf"}
    log, start = tasks.as_log(task, played), time.process_time()
    return verb(log, *policies, seed=seed, **ahead), time.process_time() - start


def evaluated(name, args, seed):
    """The estimates, each estimator's values of the near policies, the range of returns, and the seconds."""
    task = tasks.TASKS[name]
    played = tasks.record(task, seed, args.transitions)
    result, seconds = timed(ko.evaluate, task, played, tasks.as_rules(task, played), seed=seed)
    values = {
        "knockon": [common.number(result[label].value) for label in task.near],
        "rival": [rival(task, played, policy) for policy in task.near.values()],
    }
    if args.peers and seed == args.first_seed:
        values["FQE"] = by_peer(task, played, seed, args)
    estimates = {label: result[label] for label in ("logged", *task.near)}
    return estimates, values, float(np.ptp(tasks.returns(task, played))), seconds


def accuracy(runs, estimator, truth):
    """RMSE over the range of returns, and the mean rank correlation."""
    errors, ranks = [], []
    for _, values, span, _ in runs:
        found = np.array(values.get(estimator, np.full(len(truth), np.nan)))
        given = np.isfinite(found)
        errors.extend((found - truth)[given] / span)
        if given.sum() > 1:
            ranks.append(stats.spearmanr(found[given], truth[given])[0] if np.ptp(found[given]) else 0.0)
    return common.rms(errors) if errors else np.nan, float(np.mean(ranks)) if ranks else np.nan


def evaluation(workers, args):
    estimators, details = ("knockon", "rival", "FQE"), []
    scores = [f"{score}, {estimator}" for score in ("RMSE", "Spearman") for estimator in estimators]
    common.print_header("Task", "ok that cover", "ok", "weak", "refused", "Narrow", *scores, "Seconds")
    for name in args.tasks:
        near, truths = tasks.TASKS[name].near, workers.submit(tasks.truths, name).result()
        runs = list(workers.map(partial(evaluated, name, args), common.seeds(args)))
        covered, statuses, narrow = [], [], []
        for seed, (estimates, _, span, _) in zip(common.seeds(args), runs, strict=True):
            for label, one in estimates.items():
                if one.status == "ok" and one.low is not None:
                    covered.append(covers(one, *truths[label]))
                if label in near:
                    statuses.append(one.status if one.status in ("ok", "weak") else "refused")
                    narrow.append(one.low is not None and one.high - one.low < span / 5)
                numbers = (*truths[label], one.value, one.low, one.high)
                details.append(
                    (name, seed, label, *(f"{x:.5g}" if x is not None else "–" for x in numbers), one.status)
                )
        truth = np.array([truths[label][0] for label in near])
        errors, ranks = zip(*(accuracy(runs, estimator, truth) for estimator in estimators), strict=True)
        shares = [common.percent(np.array(statuses) == status) for status in ("ok", "weak", "refused")]
        seconds = float(np.median([run[-1] for run in runs]))
        coverage = f"{common.percent(covered)} of {len(covered)}"
        common.print_row(name, coverage, *shares, common.percent(narrow), *errors, *ranks, seconds)
    if args.detail:
        common.print_header("Task", "Log", "Policy", "Truth", "Its error", "Value", "Low", "High", "Status")
        for row in details:
            common.print_row(*row)


def learned(name, args, seed):
    """The learned policy's true value and its standard error, knockon's estimate of it, and the seconds."""
    task = tasks.TASKS[name]
    played = tasks.record(task, seed, args.transitions)
    answer, seconds = timed(ko.learn, task, played, seed=seed)

    def policy(states):
        actions = np.asarray(answer.policy.act(dict(zip(tasks.names(states), states.T, strict=True))))
        if task.discrete:
            return tasks.explore(actions, task.logged(states[:1]).shape[1], 0)
        return actions.reshape(len(states), -1)

    return tasks.true_value(task, policy, JUDGED), answer.estimate, seconds


def learning(workers, args):
    common.print_header("Task", "Logged", "Learned on each log", "Worse", "ok that cover", "Seconds")
    for name in args.tasks:
        logged, doubt = workers.submit(tasks.truths, name).result()["logged"]
        runs = list(workers.map(partial(learned, name, args), common.seeds(args)))
        truths = [truth for truth, _, _ in runs]
        worse = sum(value < logged - 2 * np.hypot(error, doubt) for value, error in truths)
        covered = [
            covers(one, *truth) for truth, one, _ in runs if one.status == "ok" and one.low is not None
        ]
        common.print_row(
            name,
            with_error(logged, doubt),
            ", ".join(with_error(*truth) for truth in truths),
            f"{worse} of {len(runs)}",
            f"{sum(covered)} of {len(covered)}",
            float(np.median([run[-1] for run in runs])),
        )


def with_error(value, error):
    return f"{value:.4g} ± {error:.2g}" if error else f"{value:.4g}"


def main():
    parser = common.parser(__doc__, repeats=5, peers=True)
    parser.add_argument("tasks", nargs="*", default=list(tasks.TASKS), help=", ".join(tasks.TASKS))
    parser.add_argument("--transitions", type=int, default=20_000, help="in each log, at least")
    parser.add_argument("--peer-steps", type=int, default=30_000, help="FQE's gradient steps for each policy")
    parser.add_argument("--no-learn", action="store_true", help="leave out the table for `learn`")
    parser.add_argument("--detail", action="store_true", help="print each policy's truth and estimate")
    args = parser.parse_args()
    if unknown := set(args.tasks) - set(tasks.TASKS):
        parser.error(f"no task {', '.join(sorted(unknown))}; choose from {', '.join(tasks.TASKS)}")
    with common.pool(args.workers) as workers:
        evaluation(workers, args)
        if not args.no_learn:
            learning(workers, args)


if __name__ == "__main__":
    main()
