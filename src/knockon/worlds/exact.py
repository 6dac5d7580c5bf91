"""One agent, no graph and an infinite horizon: worlds whose values come from linear algebra."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_discrete_are, solve_discrete_lyapunov

from knockon.errors import InputError
from knockon.worlds.base import Columns, Rng, Shape, flip
from knockon.worlds.sequential import SequentialWorld

MOST_STATES = 1000


@dataclass(frozen=True)
class Table:
    """A decision process with finitely many states and two actions. A policy is its chance of action 1."""

    moves: np.ndarray
    """States × actions × next states. What is missing from 1 is the chance that the episode ends."""
    rewards: np.ndarray
    first: np.ndarray
    discount: float

    def _state_values(self, policy: np.ndarray | float) -> np.ndarray:
        chance = np.broadcast_to(policy, len(self.first)).astype(float)
        mix = np.column_stack([1 - chance, chance])
        moves = np.einsum("sa,sat->st", mix, self.moves)
        return np.linalg.solve(np.eye(len(mix)) - self.discount * moves, (mix * self.rewards).sum(1))

    def values(self, **policies: np.ndarray | float) -> dict[str, float]:
        return {name: float(self.first @ self._state_values(policy)) for name, policy in policies.items()}

    def optimum(self) -> float:
        """By policy iteration."""
        values = self._state_values(0)
        while True:
            better = self._state_values((self.rewards + self.discount * self.moves @ values).argmax(1))
            if np.allclose(better, values, rtol=1e-10):
                return float(self.first @ better)
            values = better

    def begin(self, rng: Rng, shape: Shape) -> np.ndarray:
        return rng.choice(len(self.first), shape, p=self.first)


RIGHTWARD = np.array([0.2, 0.8])


def chain_table(states: int, discount: float) -> Table:
    left, right = np.eye(states, k=-1)[:, None], np.eye(states, k=1)[:, None]
    rewards = np.tile([0.0, -0.1], (states, 1))
    rewards[0] += 3 * (1 - RIGHTWARD)
    rewards[-1] += 5 * RIGHTWARD
    moves = (1 - RIGHTWARD[:, None]) * left + RIGHTWARD[:, None] * right
    return Table(moves, rewards, np.full(states, 1 / states), discount)


def chain(states: int = 6, episodes: int = 400, steps: int = 30, discount: float = 0.9) -> SequentialWorld:
    if states > MOST_STATES:
        raise InputError(f"states is {states}, but the exact answer is found for at most {MOST_STATES}.")
    position, table = np.arange(states), chain_table(states, discount)
    logging = np.where(position % 2, 0.6, 0.35)

    def advance(rng: Rng, state: Columns, a: np.ndarray, step: int) -> tuple[np.ndarray, Columns]:
        moved = state["position"] + 2 * flip(rng, RIGHTWARD[a]) - 1
        outcome = 3 * (moved < 0) + 5 * (moved == states) - 0.1 * a
        return outcome, {"position": moved.clip(0, states - 1), "_ended": (moved < 0) | (moved == states)}

    return SequentialWorld(
        description="A slippery corridor that ends with 3 on the left or 5 on the right.",
        episodes=episodes,
        steps=steps,
        terminals=True,
        start=lambda rng, shape: {"position": table.begin(rng, shape)},
        logging_policy=lambda rng, state, step: flip(rng, logging[state["position"]]),
        advance=advance,
        policies={"right": "1", "even": "chance(0.5)", "nearest": f"position >= {states // 2}"},
        options={"discount": discount, "horizon": "inf"},
        exact=table.values(right=1, even=0.5, nearest=position >= states // 2, logged=logging),
        optimum=table.optimum(),
    )


def baird(
    episodes: int = 100, steps: int = 50, discount: float = 0.99, reward: float = 1.0
) -> SequentialWorld:
    """Action 0 (dashed) pays `reward`, which is 0 in the original; action 1 (solid) pays nothing."""
    features = np.column_stack([np.diag([2] * 6 + [1]), [1] * 6 + [2]])
    moves = np.tile([[1 / 6] * 6 + [0], [0] * 6 + [1]], (7, 1, 1))
    table = Table(moves, np.tile([reward, 0.0], (7, 1)), np.full(7, 1 / 7), discount)

    def show(state: np.ndarray) -> Columns:
        return {f"x{index}": values[state] for index, values in enumerate(features.T)}

    def advance(rng: Rng, state: Columns, a: np.ndarray, step: int) -> tuple[np.ndarray, Columns]:
        return reward * (1.0 - a), show(np.where(a, 6, rng.integers(6, size=a.shape)))

    return SequentialWorld(
        description="Baird's counterexample, whose features make off-policy temporal differences diverge.",
        episodes=episodes,
        steps=steps,
        start=lambda rng, shape: show(table.begin(rng, shape)),
        logging_policy=lambda rng, state, step: flip(rng, np.full(state["x0"].shape, 1 / 7)),
        advance=advance,
        policies={"solid": "1", "even": "chance(0.5)"},
        options={"discount": discount, "horizon": "inf"},
        exact=table.values(solid=1, even=0.5, logged=1 / 7),
        optimum=table.optimum(),
    )


def spiky_reward(x: np.ndarray, a: np.ndarray) -> np.ndarray:
    """Smooth on most of the circle, with three narrow spikes and, for action 1, a jump."""
    spikes = [(0.15, 0.01, 4), (0.62, 0.02, -3), (0.8, 0.005, 6)]
    sharp = sum(height * np.exp(-np.abs(x - centre) / width) for centre, width, height in spikes)
    return 0.5 * np.sin(2 * np.pi * x) + sharp * (1 + a) + a * np.where(x > 0.7, 0.5, -0.2)


STRIDES, SLIP = np.array([-0.1, 0.2]), 0.08
CELLS = (np.arange(1000) + 0.5) / 1000  # the midpoint rule: a cell is a fifth of the narrowest spike


def spiky_table(discount: float) -> Table:
    miss = (CELLS - CELLS[:, None, None] - STRIDES[:, None] + 0.5) % 1 - 0.5
    moves = np.exp(-0.5 * (miss / SLIP) ** 2)
    moves /= moves.sum(-1, keepdims=True)
    rewards = spiky_reward(CELLS[:, None], np.arange(2))
    return Table(moves, rewards, np.full(len(CELLS), 1 / len(CELLS)), discount)


def spiky(episodes: int = 200, steps: int = 20, discount: float = 0.9) -> SequentialWorld:
    table = spiky_table(discount)

    def advance(rng: Rng, state: Columns, a: np.ndarray, step: int) -> tuple[np.ndarray, Columns]:
        return spiky_reward(state["x"], a), {"x": rng.normal(state["x"] + STRIDES[a], SLIP) % 1}

    return SequentialWorld(
        description="Steps round a circle, whose rewards are smooth in places and spiky in others.",
        episodes=episodes,
        steps=steps,
        start=lambda rng, shape: {"x": rng.random(shape)},
        logging_policy=lambda rng, state, step: rng.integers(2, size=state["x"].shape),
        advance=advance,
        noise=0.3,
        policies={"forward": "1", "upper": "x > 0.5", "seldom": "chance(0.25)"},
        options={"discount": discount, "horizon": "inf"},
        exact=table.values(forward=1, upper=CELLS > 0.5, seldom=0.25, logged=0.5),
        optimum=table.optimum(),
    )


def regulator(episodes: int = 300, steps: int = 20, discount: float = 0.9) -> SequentialWorld:
    drift, push = np.array([[1, 0.3], [0, 0.95]]), np.array([[0.05], [0.4]])
    cost, effort, jolt = np.diag([1, 0.3]), 0.3, 0.15
    gains = {"gentle": (0.5, 0.8), "firm": (1.2, 1.5)}
    logged, dither = (0.4, 0.6), 1.2

    def value(gain: np.ndarray | tuple[float, float], dither: float = 0.0) -> float:
        """Of force = −gain · state + noise, from a standard normal state."""
        feedback = np.atleast_2d(gain)
        closed = np.sqrt(discount) * (drift - push @ feedback)
        to_go = solve_discrete_lyapunov(closed.T, cost + effort * feedback.T @ feedback)
        shaken = np.trace(to_go @ (jolt**2 * np.eye(2) + dither**2 * push @ push.T))
        return -float(np.trace(to_go) + (discount * shaken + effort * dither**2) / (1 - discount))

    def logging_policy(rng: Rng, state: Columns, step: int) -> np.ndarray:
        return rng.normal(-logged[0] * state["position"] - logged[1] * state["velocity"], dither)

    def advance(rng: Rng, state: Columns, a: np.ndarray, step: int) -> tuple[np.ndarray, Columns]:
        x = np.stack([state["position"], state["velocity"]], -1)
        moved = rng.normal(x @ drift.T + a[..., None] * push[:, 0], jolt)
        return -(x**2 @ np.diag(cost) + effort * a**2), {"position": moved[..., 0], "velocity": moved[..., 1]}

    best = solve_discrete_are(np.sqrt(discount) * drift, np.sqrt(discount) * push, cost, [[effort]])
    return SequentialWorld(
        description="A linear-quadratic regulator: push a cart to the origin with little effort.",
        episodes=episodes,
        steps=steps,
        start=lambda rng, shape: {"position": rng.normal(size=shape), "velocity": rng.normal(size=shape)},
        logging_policy=logging_policy,
        advance=advance,
        policies={name: f"-{p} * position - {v} * velocity" for name, (p, v) in gains.items()},
        options={"discount": discount, "horizon": "inf"},
        exact={name: value(gain) for name, gain in gains.items()} | {"logged": value(logged, dither)},
        optimum=-float(np.trace(best) * (1 + discount * jolt**2 / (1 - discount))),
    )
