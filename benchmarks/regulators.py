"""Learning linear-quadratic regulators with random coefficients and rare large costs.

The costs come from rare large jolts to the state, or from rare fines that no action changes. The optimum is
the Riccati controller in both. A policy's excess cost is the summed disadvantage of its forces.
"""

from functools import partial

import common
import numpy as np
from scipy.linalg import solve_discrete_are

import knockon as ko

DISCOUNT, RARE = 0.95, 0.01
KINDS = ("jolts", "fines")


class Regulator:
    def __init__(self, kind, seed):
        rng, self.kind = np.random.default_rng(seed), kind
        self.drift = np.array([[rng.uniform(0.85, 1), rng.uniform(0.1, 0.4)], [0, rng.uniform(0.7, 1)]])
        self.push = np.array([rng.uniform(0, 0.1), rng.uniform(0.2, 1)])
        self.cost, self.effort = np.diag([1, rng.uniform(0.1, 1)]), rng.uniform(0.05, 0.5)
        root = DISCOUNT**0.5
        to_go = solve_discrete_are(root * self.drift, root * self.push[:, None], self.cost, [[self.effort]])
        self.curvature = self.effort + DISCOUNT * self.push @ to_go @ self.push
        self.gain = DISCOUNT * self.push @ to_go @ self.drift / self.curvature

    def play(self, policy, episodes, steps, rng):
        """Each step's states, forces and costs, without the fines."""
        state = rng.normal(size=(episodes, 2))
        for _ in range(steps):
            force = policy(state)
            yield state, force, state**2 @ np.diag(self.cost) + self.effort * force**2
            size = np.where((rng.random((episodes, 1)) < RARE) & (self.kind == "jolts"), 3, 0.2)
            state = rng.normal(state @ self.drift.T + np.outer(force, self.push), size)

    def log(self, rng, episodes=400, steps=50):
        played = self.play(lambda state: rng.normal(-0.4 * state @ self.gain, 1), episodes, steps, rng)
        state, force, cost = map(np.concatenate, zip(*played, strict=True))
        cost += (self.kind == "fines") * (rng.random(len(cost)) < RARE) * 30 * cost.mean()
        step, episode = np.divmod(np.arange(len(cost)), episodes)
        table = {"episode": episode, "step": step, "x": state[:, 0], "v": state[:, 1]}
        roles = {"episode": "episode", "time": "step", "covariates": ["x", "v"]}
        return ko.Log.from_table(table | {"force": force, "y": -cost}, action="force", outcome="y", **roles)

    def excess(self, policy):
        """As a share of the optimum's cost."""
        least, lost = (
            sum(DISCOUNT**step * measure(*each).mean() for step, each in enumerate(played))
            for played, measure in [
                (self.play(lambda state: -state @ self.gain, 4000, 100, np.random.default_rng(0)), _cost),
                (self.play(policy, 250, 80, np.random.default_rng(0)), self._disadvantage),
            ]
        )
        return lost / least

    def _disadvantage(self, state, force, _):
        return self.curvature * (force + state @ self.gain) ** 2


def _cost(state, force, cost):
    return cost


def repeat(kind, seed):
    world = Regulator(kind, seed)
    log = world.log(np.random.default_rng([seed, 1]))
    policy = ko.learn(log, discount=DISCOUNT, horizon="inf", seed=seed).policy
    return world.excess(lambda state: policy.act({"x": state[:, 0], "v": state[:, 1]}))


def main():
    args = common.parser(__doc__, repeats=5).parse_args()
    common.print_header("Large costs from", "Cost over the optimum, in each world", "Mean")
    with common.pool(args.workers) as pool:
        for kind in KINDS:
            found = list(pool.map(partial(repeat, kind), common.seeds(args)))
            common.print_row(kind, ", ".join(f"{each:.1%}" for each in found), f"{np.mean(found):.1%}")


if __name__ == "__main__":
    main()
