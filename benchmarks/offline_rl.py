"""Offline RL beside d3rlpy: learning on CartPole and Pendulum, and evaluation on worlds with exact answers.

Both tools run on one core, and times are CPU seconds. d3rlpy gets the first `--peer-repeats` logs.
"""

import resource
import time

import common
import gym_logs
import numpy as np
import offline_rl_oracles as oracles

import knockon
from knockon.policies import as_policy

DISCOUNT = 0.99
PEERS = {
    "cartpole": ("CQL, defaults", "CQL, tuned", "double DQN, tuned"),
    "pendulum": ("TD3+BC, defaults", "TD3, tuned"),
}
EVALUATED = {"chain": "right", "regulator": "firm", "spiky": "forward"}


def timed(verb, *arguments, **options):
    start = time.process_time()
    return verb(*arguments, **options), time.process_time() - start


def listed(values, digits):
    return ", ".join(f"{value:.{digits}f}" for value in values)


def peer_runs(args, settings, cases):
    """For each setting, d3rlpy's values and its median seconds."""
    for setting in settings if args.peers else ():
        given = [case | {"setting": setting} for case in cases[: args.peer_repeats]]
        found = common.peer(args.peers, "d3rlpy_runs.py", given)
        yield (
            setting,
            np.array([one["value"] for one in found]),
            float(np.median([one["seconds"] for one in found])),
        )


def learned_returns(task, logs, seeds):
    """The returns, and the median seconds of `learn`, which leaves out the first and cold run."""
    runs = [
        timed(knockon.learn, gym_logs.as_log(played), discount=DISCOUNT, horizon="inf", seed=seed)
        for played, seed in zip(logs, seeds, strict=True)
    ]
    returns = [gym_logs.judge(task, learned.policy.act) for learned, _ in runs]
    return listed(returns, 0), float(np.median([seconds for _, seconds in runs]))


def learning(args):
    common.print_header("Random play", "Learner", "Return on each log", "Seconds")
    for task, settings in PEERS.items():
        seeds = common.seeds(args)
        logs = [gym_logs.record(task, False, seed) for seed in seeds]
        common.print_row(task, "knockon", *learned_returns(task, logs, seeds))
        cases = [
            played | {"task": task, "discount": DISCOUNT, "seed": seed}
            for played, seed in zip(logs, seeds, strict=True)
        ]
        for setting, values, seconds in peer_runs(args, settings, cases):
            common.print_row(task, f"d3rlpy {setting}", listed(values, 0), seconds)


def narrow(args):
    common.print_header("Near-expert log", "Logged policy", "Learned on each log")
    for task in PEERS:
        logs = [gym_logs.record(task, True, seed) for seed in common.seeds(args)]
        logged = gym_logs.judge(task, gym_logs.logging_policy(task, True, np.random.default_rng(0)))
        common.print_row(task, logged, learned_returns(task, logs, common.seeds(args))[0])


def regulator(args):
    world = common.world("regulator")
    common.print_header("Regulator log", "Cost over the optimum")
    for seed in common.seeds(args):
        policy = knockon.learn(world.log(seed), seed=seed, **world.options).policy
        common.print_row(seed, f"{oracles.regulator_regret(policy) / -world.optimum:.1%}")


def evaluation(args):
    """Errors are against the true value, and against that from the starting states which each log drew."""
    common.print_header("World", "Estimator", "Logs", "RMSE", "RMSE from the log's starts", "Seconds")
    for name, policy in EVALUATED.items():
        world, cases, runs, told = common.world(name), [], [], []
        rule = world.policies[policy]
        for seed in common.seeds(args):
            log = world.log(seed)
            runs.append(timed(knockon.evaluate, log, {policy: rule}, seed=seed, **world.options))
            told.append(getattr(oracles, name)(log))
            cases.append(_arrays(log, rule) | {"discount": world.options["discount"], "seed": seed})
        from_starts, by_oracle = np.array(told).T
        values = np.array([result[policy].value for result, _ in runs])
        found = {
            "true Q at the log's starts": (from_starts, np.nan),
            "oracle": (by_oracle, np.nan),
            "knockon": (values, float(np.median([seconds for _, seconds in runs]))),
        }
        for setting, *by_peer in peer_runs(args, ("defaults", "tuned"), cases):
            found[f"d3rlpy FQE, {setting}"] = by_peer
        for estimator, (values, seconds) in found.items():
            errors = values - world.truth()[policy], values - from_starts[: len(values)]
            common.print_row(name, estimator, len(values), *map(common.rms, errors), seconds)


def _arrays(log, rule):
    return {
        "states": np.column_stack([log.columns[name] for name in log.roles.covariates]),
        "wanted": as_policy(rule, log).decide(log.rows).actions,
        "reward": log.outcome,
        **{name: getattr(log, name) for name in ("episode", "step", "actions", "terminal")},
    }


def million(args):
    world = common.world("spiky:episodes=50000")
    log = world.log(args.first_seed)
    result, seconds = timed(knockon.evaluate, log, world.policies, **world.options)
    errors = [result[name].value - truth for name, truth in world.truth().items()]
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    common.print_header("Transitions", "Policies", "RMSE", "Seconds", "Peak GiB")
    common.print_row(len(log), len(world.policies), common.rms(errors), seconds, peak)


def main():
    parts = {part.__name__: part for part in (million, learning, narrow, regulator, evaluation)}
    parser = common.parser(__doc__, repeats=5, peers=True)
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    parser.add_argument("--peer-repeats", type=int, default=5)
    args = parser.parse_args()
    with common.pool(1) as core:
        for name in args.parts:
            core.submit(parts[name], args).result()


if __name__ == "__main__":
    main()
