"""Episodes played in learned one-step models, which also say when an episode ends.

The models come in pairs, fitted on complementary halves of the log's blocks. Half the difference within a
pair is one draw of the error of their mean (half-sampling; McCarthy 1969). The two are networks of different
kinds, so that the difference also shows what a kind cannot express.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy import special
from scipy.spatial import KDTree

from knockon.data.actions import Labels
from knockon.data.horizon import LONGEST
from knockon.data.rows import Rows
from knockon.inference.folds import deal
from knockon.nets import mlp
from knockon.nuisance.simulator.emulator import Emulator, Targets
from knockon.nuisance.simulator.moves import Moves
from knockon.options import Options
from knockon.parallel import run_all
from knockon.policies import Policy

PAIRS = 3
MOST_ROWS = 100_000
FEWEST_ROWS = 1000
TAIL = 0.01
"""Once the discount has fallen to this, the last reward stands for the rest."""
OUTLASTING = 10
"""An episode that is so many times as long as the log's longest is taken never to end."""
VISITS = 4000
"""About this many steps are kept, to judge whether the log has their like."""


class Episodes(NamedTuple):
    """Some paths, each played by both models of a pair."""

    returns: np.ndarray
    """Paths × 2: discounted sums of standard rewards."""
    by_step: np.ndarray
    """The mean standard reward at each step."""
    visited: np.ndarray
    """A sample of the models' inputs, drawn as the discount weighs the steps."""
    actions: np.ndarray
    """Those that were taken there."""
    unseen: str | None
    endless: bool


class Member(NamedTuple):
    emulator: Emulator
    last_steps: KDTree | None
    last_rewards: np.ndarray

    @classmethod
    def fit(cls, moves: Moves, rows: np.ndarray, at: int, options: Options) -> Self:
        activation, rng = (mlp.relu, mlp.gated)[at % 2], options.rng(f"model {at}")
        emulator = Emulator.fit(moves.inputs[rows], moves.targets.take(rows), moves.levels, activation, rng)
        last = rows[moves.ends[rows] & (moves.process.earns[rows] > 0)]
        return cls(emulator, KDTree(moves.inputs[last]) if len(last) else None, moves.process.reward[last])

    def draw(self, inputs: np.ndarray, luck: np.ndarray) -> Targets:
        """A last step earns what the nearest logged last step did."""
        drawn = self.emulator.draw(inputs, luck)
        if self.last_steps is None:
            drawn.codes[:, 0] = 0
        elif (ended := drawn.codes[:, 0] == 1).any():
            drawn.numbers[ended, 0] = self.last_rewards[self.last_steps.query(inputs[ended])[1]]
        return drawn


@dataclass(frozen=True, eq=False)
class Simulator:
    moves: Moves
    halves: list[np.ndarray]
    """The rows of each model."""
    first: Member
    options: Options

    @classmethod
    def fit(cls, moves: Moves, block: np.ndarray, options: Options) -> Self | None:
        """Only the first model is fitted at once, which is enough to tell how noisy the moves are."""
        rng = options.rng("halves")
        rows = rng.permutation(np.flatnonzero(moves.process.followed))[:MOST_ROWS]
        if np.isfinite(moves.targets.numbers[rows]).all(axis=1).sum() < FEWEST_ROWS:
            return None
        sides = [deal(block, rows, 2, rng)[rows] for _ in range(PAIRS)]
        halves = [rows[each == side] for each in sides for side in range(2)]
        return cls(moves, halves, Member.fit(moves, halves[0], 0, options), options)

    @cached_property
    def noise(self) -> tuple[float, float]:
        """The mean absolute error on unseen rows, over that of a constant: of the reward, and on average of
        the numbers' changes."""
        rows = self.halves[1]
        seen, predicted = (
            self.moves.targets.numbers[rows],
            self.first.emulator.predict(self.moves.inputs[rows])[0],
        )
        errors, spreads = (
            np.nansum(np.abs(seen - each), axis=0) for each in (predicted, np.nanmedian(seen, 0))
        )
        shares = np.where(spreads > 0, errors / (spreads + 1e-300), 0)
        return float(shares[0]), float(shares[1:].mean())

    @cached_property
    def steps(self) -> int:
        """How long an episode is played for."""
        process = self.moves.process
        if process.steps is None and process.horizon.until_end:
            return min(OUTLASTING * process.longest, LONGEST)
        return process.steps or int(np.log(TAIL) / np.log(max(process.discount, TAIL))) + 1

    def play(self, policy: Policy | None, rows: np.ndarray, step: np.ndarray, pair: np.ndarray) -> Episodes:
        """From the states of these `rows`, at these steps, in these pairs of models. None is the logging
        policy. All policies meet the same luck, and so do the models of a pair."""
        moves, log, process, count = self.moves, self.moves.log, self.moves.process, len(rows)
        path, model = np.tile(np.arange(count), 2), np.r_[2 * pair, 2 * pair + 1]
        path, model = path[order := np.argsort(model, kind="stable")], model[order]
        columns = {name: values[rows[path]] for name, values in log.columns.items()}
        returns, by_step, visited = np.zeros((count, 2)), np.zeros(self.steps), []
        rng, draws, unseen = self.options.rng("episodes"), self.options.rng("draws"), None
        reacts = policy is None or bool(policy.reads & set(log.roles.action))
        for time in range(self.steps):
            luck, now = rng.random((count, len(moves.levels) + 5))[path], step[path] + time
            states = moves.seen(columns, log.step[rows[path]] + time)
            if reacts:
                actions = self._as_logged(states, luck[:, -2:])
                raw = log.space.decode(actions).reshape(len(path), -1).T
                columns |= dict(zip(log.roles.action, raw, strict=True))
            if policy is not None:
                shown = Rows(columns, np.arange(len(path)), log.unit[rows[path]], log.unit_ids, None, now)
                decision = policy.decide(shown)
                unseen = unseen or decision.unseen
                actions = decision.draw(draws, luck[:, -3])
            inputs = np.hstack([states, moves.acting(actions)])
            drawn = self._draw(model, inputs, luck)
            kept = luck[:, -4] < VISITS / 2 / count / self.length * process.discount**time
            visited.append((inputs[kept], actions[kept]))
            going = (drawn.codes[:, 0] == 0) & (now + 1 < (process.steps or np.inf))
            tail = going * (
                process.steps is None and time + 1 == self.steps and not process.horizon.until_end
            )
            weight = process.discount**time / (1 - tail * process.discount)
            returns[path, model % 2] += weight * drawn.numbers[:, 0]
            by_step[time] = drawn.numbers[:, 0].sum() / 2 / count
            columns = {name: values[going] for name, values in moves.after(columns, drawn).items()}
            path, model = path[going], model[going]
            if not len(path):
                break
        endless = bool(len(path)) and process.horizon.until_end
        inputs, actions = map(np.concatenate, zip(*visited, strict=True))
        return Episodes(returns, by_step, inputs, actions, unseen, endless)

    @cached_property
    def length(self) -> float:
        """The mean steps of a path, if it ends as often as the log's episodes do."""
        onward = 1 - self.moves.ends.sum() / self.moves.process.followed.sum()
        return float((onward ** np.arange(self.steps)).sum())

    @property
    def expected_rewards(self) -> np.ndarray:
        return self.first.emulator.predict(self.moves.inputs)[0][:, 0]

    def strangeness(self, visited: np.ndarray) -> np.ndarray:
        """For each: the share of unseen logged rows that lie nearer than it to a model's own rows."""
        return np.searchsorted(self._apart, self.first.emulator.tree.query(visited)[0]) / len(self._apart)

    def rate(self, visited: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """How often the log takes each action in that state, as a share of what is usual."""
        log, behaviour = self.moves.log, self._behaviour
        usual, odds = behaviour.predict(visited[:, : self.moves.states.shape[1]])
        if isinstance(log.space, Labels):
            shares = np.bincount(log.actions[~log.closing], minlength=len(log.space.labels)) / len(log)
            return special.softmax(odds[0], axis=1)[np.arange(len(actions)), actions] / (
                shares[actions] + 1e-12
            )
        spread = behaviour.scale * np.sqrt((behaviour.residuals**2).mean(axis=0)) + 1e-9
        return np.exp(-(((actions - usual) / spread) ** 2).mean(axis=1) / 2)

    @cached_property
    def _apart(self) -> np.ndarray:
        return np.sort(self.first.emulator.tree.query(self.moves.inputs[self.halves[1][:VISITS]])[0])

    @cached_property
    def _members(self) -> list[Member]:
        def fit(at: int) -> Member:
            return Member.fit(self.moves, self.halves[at], at, self.options)

        return [self.first, *run_all(fit, range(1, len(self.halves)))]

    @cached_property
    def _behaviour(self) -> Emulator:
        log, rows = self.moves.log, np.concatenate(self.halves[:2])
        actions, nothing = log.actions[rows].reshape(len(rows), -1), np.zeros((len(rows), 0), int)
        levels = [len(log.space.labels)] if isinstance(log.space, Labels) else []
        targets = Targets(nothing, actions) if levels else Targets(actions, nothing)
        return Emulator.fit(self.moves.states[rows], targets, levels, mlp.relu, self.options.rng("behaviour"))

    def _as_logged(self, states: np.ndarray, luck: np.ndarray) -> np.ndarray:
        space, drawn = self.moves.log.space, self._behaviour.draw(states, luck)
        return drawn.codes[:, 0] if isinstance(space, Labels) else drawn.numbers.clip(space.low, space.high)

    def _draw(self, model: np.ndarray, inputs: np.ndarray, luck: np.ndarray) -> Targets:
        edges = np.searchsorted(model, np.arange(2 * PAIRS + 1))
        parts = [
            member.draw(inputs[first:last], luck[first:last])
            for member, first, last in zip(self._members, edges, edges[1:], strict=False)
            if last > first
        ]
        return Targets(*map(np.concatenate, zip(*parts, strict=True)))
