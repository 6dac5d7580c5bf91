"""Eight tasks that others built, each with a logging policy, four policies near it, and their true values.

Needs `pip install mujoco imageio` and `pip install --no-deps icu-sepsis`.

A policy here maps an array of states, one to a row, to the chance of each action where actions are discrete,
and otherwise to the actions. A time limit cuts a logged episode off, but true values run on past it.
"""

import hashlib
import json
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import distribution
from pathlib import Path

import gymnasium
import numpy as np

import knockon as ko

FAR = 600  # steps played for a true value, after which a discount of 0.99 leaves 0.24% of the weight
BATCH = 20  # episodes played side by side
FIELDS = ("episode", "step", "states", "actions", "reward", "following", "terminal", "cutoff")


@dataclass(frozen=True)
class Task:
    environment: str
    limit: int  # steps in a logged episode, at most
    logged: Callable
    near: dict[str, Callable]
    noise: float = 0.0  # the standard deviation that the log adds to continuous actions
    episodes: int = 0  # played for each true value; none where the model is known
    discount: float = 0.99

    @property
    def tabular(self):
        return not self.episodes

    @property
    def discrete(self):
        return not self.noise


def explore(actions, count, epsilon):
    return (1 - epsilon) * np.eye(count)[actions.astype(int)] + epsilon / count


# A row for each joint: 11 gains, then a constant. Found by 50 seconds of augmented random search from zero
# (8 directions, the best 4 kept, states standardised), with action noise of 0.1 and a tenth of the bonus for
# staying up. It hops about two metres in some 200 steps, and falls.
HOP = np.array(
    [
        [3.69, -1.79, 29.43, -1.42, 0.1, -0.33, -0.22, 0.52, 0.51, 0.25, 0.0, -4.05],
        [-2.29, -10.86, 22.73, -0.73, -0.65, -0.26, 0.89, -0.49, -0.08, -0.73, -0.07, 3.2],
        [-0.38, 1.24, -0.91, 0.51, 0.55, -1.16, -0.45, 0.27, -0.45, 0.29, -0.03, 1.47],
    ]
)


def hop(gain=1.0, foot=0.0):
    return lambda states: np.clip(gain * (states @ HOP[:, :-1].T + HOP[:, -1]) + [0, 0, foot], -1, 1)


def reach(gain=1.0, damping=0.05):
    """Pulls the fingertip towards the target, as a spring would."""

    def policy(states):
        cos0, cos1, sin0, sin1 = states[:, :4].T
        miss = states[:, 8:10]
        from_shoulder = states[:, 4:6] + miss
        from_elbow = 0.11 * np.column_stack([cos0 * cos1 - sin0 * sin1, sin0 * cos1 + cos0 * sin1])
        pull = [arm[:, 1] * miss[:, 0] - arm[:, 0] * miss[:, 1] for arm in (from_shoulder, from_elbow)]
        return np.clip(20 * gain * np.column_stack(pull) - damping * states[:, 6:8], -1, 1)

    return policy


def swing_up(pump=10.0, catch=0.85, torque=2.0):
    """Pumps in energy until the pendulum is near the top, then holds it there."""

    def policy(states):
        cos, sin, speed = states.T
        energy = speed**2 / 30 + cos - 1
        wanted = np.where(cos > catch, -10 * np.arctan2(sin, cos) - 2 * speed, -pump * energy * speed)
        return np.clip(wanted, -torque, torque)[:, None]

    return policy


def balance(epsilon, damping=0.2):
    """Pushes the cart under the pole, and pays no heed to the ends of the track."""
    return lambda states: explore(states[:, 2] + damping * states[:, 3] > 0, 2, epsilon)


def swing(epsilon, rest=0.0):
    """Turns the elbow the way that it is moving, or rests where it moves slowly."""
    return lambda states: explore(1 + np.sign(states[:, 5]) * (abs(states[:, 5]) > rest), 3, epsilon)


def follow(arrows, order, epsilon):
    """Follows a map with an arrow for each cell. `order` has the arrow of each action."""
    actions = np.array([order.index(arrow) for arrow in arrows.replace(" ", "")])
    return lambda states: explore(actions[states[:, 0].astype(int)], 4, epsilon)


def skate(epsilon, arrows="<^^^ <<<< ^v<< <>v<"):
    return follow(arrows, "<v>^", epsilon)


def walk(epsilon, row=1):
    """Crosses along one row. Row 2 is at the cliff's edge."""
    rows = [("v" if at < row else ">" if at == row else "^") * 11 + "v" for at in range(3)]
    return follow("".join(rows) + "^" * 12, "^>v<", epsilon)


@cache
def sepsis():
    """The package's tables. They are read from its file, since importing it needs the retired `gym`."""
    return dict(np.load(distribution("icu-sepsis").locate_file("icu_sepsis/envs/assets/dynamics.npz")))


class Sepsis(gymnasium.Env):
    """`Sepsis/ICU-Sepsis-v2`: an action is 5 × the level of fluids + the level of vasopressors."""

    DEATH, SURVIVAL = 713, 714

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.choice(716, p=sepsis()["d_0"])
        return self.state, {}

    def step(self, action):
        self.state = self.np_random.choice(716, p=sepsis()["tx_mat"][self.state, action])
        return self.state, float(self.state == self.SURVIVAL), self.state >= self.DEATH, False, {}


def treat(power=1.0, epsilon=0.0, best=0.0):
    """The clinicians' chances to a power, mixed with noise and with the best action before usual care."""

    @cache
    def table():
        usual = (sepsis()["expert_policy"] + 1e-12) ** power
        usual /= usual.sum(1, keepdims=True)
        moves, reward, _ = model("sepsis")
        ahead = reward + moves @ state_values("sepsis", sepsis()["expert_policy"])
        return (1 - epsilon - best) * usual + epsilon / 25 + best * np.eye(25)[ahead.argmax(1)]

    return lambda states: table()[states[:, 0].astype(int)]


TASKS = {
    "frozenlake": Task(
        "FrozenLake-v1",
        limit=100,
        logged=skate(0.2),
        near={
            "no noise": skate(0),
            "half the noise": skate(0.1),
            "more noise": skate(0.35),
            "down at the start": skate(0, "v^^^ <<<< ^v<< <>v<"),
        },
    ),
    "cliffwalking": Task(
        "CliffWalking-v1",
        limit=200,
        logged=walk(0.2),
        near={
            "no noise": walk(0),
            "more noise": walk(0.3),
            "along the edge": walk(0, row=2),
            "along the top": walk(0.1, row=0),
        },
    ),
    "cartpole": Task(
        "CartPole-v1",
        limit=500,
        episodes=1000,
        logged=balance(0.4),
        near={
            "no noise": balance(0),
            "less noise": balance(0.3),
            "more noise": balance(0.55),
            "less damping": balance(0.4, damping=0.05),
        },
    ),
    "acrobot": Task(
        "Acrobot-v1",
        limit=500,
        episodes=400,
        logged=swing(0.3),
        near={
            "no noise": swing(0),
            "half the noise": swing(0.15),
            "more noise": swing(0.45),
            "rests when slow": swing(0.3, rest=1.0),
        },
    ),
    "pendulum": Task(
        "Pendulum-v1",
        limit=200,
        episodes=800,
        noise=0.5,
        logged=swing_up(),
        near={
            "no noise": swing_up(),
            "gentle pumping": swing_up(pump=0.3),
            "late catch": swing_up(catch=0.97),
            "less torque": swing_up(torque=1.3),
        },
    ),
    "hopper": Task(
        "Hopper-v5",
        limit=1000,
        episodes=200,
        noise=0.15,
        logged=hop(),
        near={
            "no noise": hop(),
            "lower gains": hop(gain=0.7),
            "more foot": hop(foot=0.15),
            "less foot": hop(foot=-0.15),
        },
    ),
    "reacher": Task(
        "Reacher-v5",
        limit=50,
        episodes=200,
        noise=0.1,
        logged=reach(),
        near={
            "no noise": reach(),
            "lower gain": reach(gain=0.4),
            "higher gain": reach(gain=2),
            "less damping": reach(damping=0.01),
        },
    ),
    "sepsis": Task(
        "sepsis",
        limit=500,
        discount=1.0,
        logged=treat(),
        near={
            "more consistent": treat(power=8),
            "more noise": treat(epsilon=0.3),
            "advised at times": treat(best=0.2),
            "advised by half": treat(best=0.5),
        },
    ),
}


def make(environment):
    return Sepsis() if environment == "sepsis" else gymnasium.make(environment).unwrapped


def sampler(task, policy, rng, noise=0.0):
    """A function from states to the actions taken."""

    def act(states):
        wanted = policy(states)
        if task.discrete:
            return (wanted.cumsum(1)[:, :-1] <= rng.random((len(states), 1))).sum(1)
        space = environments(task.environment)[0].action_space
        return np.clip(wanted + rng.normal(0, noise, wanted.shape), space.low, space.high)

    return act


@cache
def environments(name):
    return [make(name) for _ in range(BATCH)]


def play(task, act, limit, seed, first=0):
    """One batch of episodes, numbered from `first`, as rows of FIELDS in order of episode and step."""
    running, rows = {}, []
    for episode, environment in enumerate(environments(task.environment), first):
        running[episode] = environment, np.atleast_1d(environment.reset(seed=seed * 10**6 + episode)[0])
    for step in range(limit):
        actions = act(np.array([state for _, state in running.values()], float))
        for (episode, (environment, state)), action in zip(list(running.items()), actions, strict=True):
            following, reward, terminal, *_ = environment.step(action)
            following, cutoff = np.atleast_1d(following), step == limit - 1 and not terminal
            rows.append((episode, step, state, action, float(reward), following, terminal, cutoff))
            running[episode] = environment, following
            if terminal:
                del running[episode]
        if not running:
            break
    return sorted(rows, key=lambda row: row[:2])


def as_arrays(rows):
    return {name: np.array(column) for name, column in zip(FIELDS, zip(*rows, strict=True), strict=True)}


def record(task, seed, transitions=20_000):
    """Whole episodes of the logging policy, until there are this many transitions."""
    act, rows = sampler(task, task.logged, np.random.default_rng(seed), task.noise), []
    while len(rows) < transitions:
        rows += play(task, act, task.limit, seed, first=rows[-1][0] + 1 if rows else 0)
    return as_arrays(rows)


def returns(task, played):
    return np.bincount(played["episode"], played["reward"] * task.discount ** played["step"])


def names(states):
    return [f"x{index}" for index in range(states.shape[1])]


def as_log(task, played):
    columns = names(played["states"])
    return ko.Log.from_transitions(
        *(played[name] for name in ("states", "actions", "reward", "following", "terminal")),
        cutoff=played["cutoff"],
        names=columns,
        categorical=columns if task.tabular else (),
        action_type="labels" if task.discrete else None,
    )


def as_rules(task, played):
    """The near policies as knockon takes them."""

    def rule(policy):
        def decide(columns):
            wanted = policy(
                np.column_stack([columns[name] for name in names(played["states"])]).astype(float)
            )
            return dict(enumerate(wanted.T)) if task.discrete else wanted

        return decide

    return {name: rule(policy) for name, policy in task.near.items()}


@cache
def model(environment):
    """The chances of each move that ends nothing, the mean rewards, and the chances of each first state."""
    if environment == "sepsis":
        moves = sepsis()["tx_mat"]
        return moves * (np.arange(716) < Sepsis.DEATH), moves[..., Sepsis.SURVIVAL], sepsis()["d_0"]
    grid = make(environment)
    moves, reward = np.zeros((len(grid.P), 4, len(grid.P))), np.zeros((len(grid.P), 4))
    for state, action in np.ndindex(reward.shape):
        for chance, following, gained, terminal in grid.P[state][action]:
            moves[state, action, following] += chance * (not terminal)
            reward[state, action] += chance * gained
    return moves, reward, grid.initial_state_distrib


def state_values(environment, chances, discount=1.0):
    moves, reward, _ = model(environment)
    onward = discount * np.einsum("sa,sat->st", chances, moves)
    return np.linalg.solve(np.eye(len(onward)) - onward, (chances * reward).sum(1))


def true_value(task, policy, episodes, noise=0.0):
    """The value and its standard error. Every policy plays from the same starts, which no log shares."""
    if task.tabular:
        start = model(task.environment)[2]
        chances = policy(np.arange(len(start))[:, None])
        return float(start @ state_values(task.environment, chances, task.discount)), 0.0
    act, found = sampler(task, policy, np.random.default_rng(0), noise), []
    for first in range(0, episodes, BATCH):
        played = as_arrays(play(task, act, FAR, 10**6, first))
        totals = returns(task, played)
        for last in np.flatnonzero(played["cutoff"]):  # it would go on as in its last 100 steps
            pace = played["reward"][last - 99 : last + 1].mean()
            totals[played["episode"][last]] += pace * task.discount**FAR / (1 - task.discount)
        found.extend(totals[first:])
    return float(np.mean(found)), float(np.std(found, ddof=1) / np.sqrt(len(found)))


def truths(name):
    """Each policy's value and standard error, kept on disk until this file changes."""
    task, version = TASKS[name], hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:12]
    path = Path(tempfile.gettempdir(), "knockon-outside", f"{name}-{version}.json")
    if not path.exists():
        found = {"logged": true_value(task, task.logged, task.episodes, task.noise)}
        found |= {label: true_value(task, policy, task.episodes) for label, policy in task.near.items()}
        path.parent.mkdir(exist_ok=True)
        path.write_text(json.dumps(found))
    return json.loads(path.read_text())
