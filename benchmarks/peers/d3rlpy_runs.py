"""Learns or evaluates with d3rlpy on each file of arrays, and prints one line of JSON for each."""

import contextlib
import json
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import d3rlpy
import numpy as np
import torch
from d3rlpy import algos, ope
from d3rlpy.preprocessing import MinMaxActionScaler, StandardObservationScaler, StandardRewardScaler

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
import gym_logs

STEPS = 10_000


def learner(name, discount):
    scaled = {"gamma": discount, "observation_scaler": StandardObservationScaler()}
    brisk = {"learning_rate": 1e-3, "target_update_interval": 100, **scaled}
    return {
        "CQL, defaults": algos.DiscreteCQLConfig(gamma=discount),
        "double DQN, tuned": algos.DoubleDQNConfig(**brisk),
        "CQL, tuned": algos.DiscreteCQLConfig(**brisk),
        "TD3+BC, defaults": algos.TD3PlusBCConfig(gamma=discount, action_scaler=MinMaxActionScaler()),
        "TD3, tuned": algos.TD3Config(
            actor_learning_rate=1e-3,
            critic_learning_rate=1e-3,
            tau=0.02,
            action_scaler=MinMaxActionScaler(),
            reward_scaler=StandardRewardScaler(),
            **scaled,
        ),
    }[name].create()


def train(algorithm, case, states, reward):
    """The CPU seconds that it took."""
    last = np.append(np.diff(case["episode"]) != 0, True)
    terminal = case["terminal"].astype(bool)
    dataset = d3rlpy.dataset.MDPDataset(
        states.astype("f"), case["actions"], reward, terminal, last & ~terminal
    )
    start, quiet = time.process_time(), d3rlpy.logging.NoopAdapterFactory()
    steps = int(case.get("steps", STEPS))
    algorithm.fit(dataset, steps, steps, logger_adapter=quiet, show_progress=False)
    return time.process_time() - start


def learn(case):
    algorithm = learner(str(case["setting"]), float(case["discount"]))
    seconds = train(algorithm, case, case["states"], case["reward"])
    played = gym_logs.judge(str(case["task"]), lambda state: algorithm.predict(state[None])[0])
    return {"value": played, "seconds": seconds}


def evaluate(case):
    """FQE asks a policy for its action in each state, so that action rides along as the last columns."""
    tuned, discrete = str(case["setting"]) == "tuned", case["actions"].ndim == 1
    states, scale = case["states"], np.sqrt(np.mean(case["reward"] ** 2)) if tuned else 1
    if tuned and "one_hot" not in case:
        states = (states - states.mean(0)) / states.std(0)
    width, states = states.shape[1], np.column_stack([states, case["wanted"]])
    read = SimpleNamespace(
        predict_best_action=lambda seen: seen[:, -1].long() if discrete else seen[:, width:]
    )
    config = ope.FQEConfig(
        gamma=float(case["discount"]), **({"learning_rate": 3e-4, "batch_size": 256} if tuned else {})
    )
    algorithm = (ope.DiscreteFQE if discrete else ope.FQE)(SimpleNamespace(impl=read), config)
    seconds = train(algorithm, case, states, case["reward"] / scale)
    first = case["step"] == 0
    values = algorithm.predict_value(states[first].astype("f"), case["wanted"][first])
    return {"value": float(values.mean() * scale), "seconds": seconds}


torch.set_num_threads(1)
for path in sys.argv[1:]:
    arrays = dict(np.load(path))
    d3rlpy.seed(int(arrays["seed"]))
    with contextlib.redirect_stdout(sys.stderr):
        found = (learn if "task" in arrays else evaluate)(arrays)
    print(json.dumps(found), flush=True)
