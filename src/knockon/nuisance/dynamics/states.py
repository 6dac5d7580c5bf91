"""The covariates that actions may move: how each is predicted, and how it follows a changed prediction."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from knockon.data.codes import factorise, renumber
from knockon.data.encoder import Dated
from knockon.data.log import Log
from knockon.nuisance.behaviour.distributions import coupled
from knockon.nuisance.dynamics.noise import Spread

FEW_VALUES = 8
MOST_LEVELS = 32
FEWEST_MOVES = 20
NUDGE = 0.25
PILED = 0.01
"""An extreme that this share of the rows have is a bound."""
SLACK = 0.5
"""How far beyond its logged range a number may be carried, as a share of that range."""


@dataclass(frozen=True, eq=False)
class Quantity:
    """A number. The model predicts its change, and a logged residual is added to the new prediction."""

    name: str
    low: float
    high: float
    whole: bool
    limits: tuple[bool, bool]
    """Whether `low` and `high` are bounds that it cannot pass, such as an empty or a full store."""
    width = 1

    def covering(self, values: np.ndarray) -> Self:
        """Its range may come from a sample, which these logged values go beyond."""
        return replace(
            self, low=np.fmin.reduce(values, initial=self.low), high=np.fmax.reduce(values, initial=self.high)
        )

    def targets(self, now: np.ndarray, then: np.ndarray) -> np.ndarray:
        return (then - now)[:, None]

    def follow(
        self,
        now: np.ndarray,
        predicted: np.ndarray,
        seen: np.ndarray,
        expected: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """The next value, where the log `expected` one target and has `seen` another (NaN if none)."""
        moved = now + (predicted - expected)[:, 0] + np.where(np.isnan(seen), expected, seen)[:, 0]
        below, above = (0 if bound else SLACK * (self.high - self.low) for bound in self.limits)
        return np.clip(moved, max(self.low - below, -np.inf if self.low < 0 else 0), self.high + above)

    def marks(self, values: np.ndarray) -> np.ndarray:
        """The state as numbers, in the units of its targets."""
        return values[:, None]

    def nudged(self, values: np.ndarray, spread: Spread | None, rng: np.random.Generator) -> np.ndarray:
        """Each moved a little, all in one direction, and most where the noise is largest."""
        size = np.exp(np.interp(values, spread.knots, spread.heights)) if spread else 1.0
        return values + rng.choice([-1, 1]) * NUDGE * size * np.nan_to_num(
            np.nanstd(values / size) or self.high - self.low
        )

    def shown(self, values: np.ndarray) -> np.ndarray:
        """As a rule expects them: counts are whole."""
        return np.round(values) if self.whole else values


@dataclass(frozen=True, eq=False)
class Category:
    """One of a few values, of which a gap may be one. The model predicts their chances."""

    name: str
    levels: np.ndarray

    @property
    def width(self) -> int:
        return len(self.levels)

    def covering(self, values: np.ndarray) -> Self:
        return self

    def targets(self, now: np.ndarray, then: np.ndarray) -> np.ndarray:
        marks = (then[:, None] == self.levels) | ((then != then)[:, None] & (self.levels != self.levels))
        return np.where(marks.any(axis=1, keepdims=True), marks, np.nan)

    def follow(
        self,
        now: np.ndarray,
        predicted: np.ndarray,
        seen: np.ndarray,
        expected: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        return self.levels[coupled(predicted, expected, seen, rng)]

    def marks(self, values: np.ndarray) -> np.ndarray:
        return self.targets(values, values)

    def nudged(self, values: np.ndarray, spread: Spread | None, rng: np.random.Generator) -> np.ndarray:
        """Some moved to one level."""
        return np.where(rng.random(len(values)) < NUDGE, self.levels[rng.integers(self.width)], values)

    def shown(self, values: np.ndarray) -> np.ndarray:
        return values


State = Quantity | Category


def moving_states(log: Log, exogenous: Collection[str] = ()) -> list[State]:
    """Every covariate but the `exogenous` ones, those that never change, and those that tick as a clock
    does."""
    rows = np.flatnonzero(log.successor >= 0)
    states: list[State] = []
    for name in log.roles.covariates:
        values = log.columns[name]
        numeric = values.dtype.kind == "f"
        codes = renumber(values)[0] if numeric else factorise(values)[0]
        now, then = codes[rows], codes[log.successor[rows]]
        step, frame = log.step[rows], log.frame[rows]
        if (
            name in exogenous
            or isinstance(log.encoder.parts[name], Dated)
            or (now == then).all()
            or _decides(now, then, frame)
            or _decides(step, then, frame)
        ):
            continue
        if not numeric or codes.max() < FEW_VALUES:
            commonest = np.argsort(-np.bincount(codes), kind="stable")[:MOST_LEVELS]
            states.append(Category(name, values[np.unique(codes, return_index=True)[1][commonest]]))
        elif np.isfinite(values[rows] + values[log.successor[rows]]).sum() >= FEWEST_MOVES:
            known = values[~np.isnan(values)]
            low, high = (
                bool(np.mean(values[log.successor[rows]] == each) > PILED)
                for each in (known.min(), known.max())
            )
            states.append(Quantity(name, known.min(), known.max(), bool((known % 1 == 0).all()), (low, high)))
    return states


def settling_time(log: Log, states: list[State]) -> float:
    """The steps in which the slowest state forgets all but 2% of where it was."""
    rows, slowest = np.flatnonzero(log.successor >= 0), 0.0
    for values in (each for state in states for each in state.marks(log.columns[state.name]).T):
        known = np.isfinite(values)
        usual = np.bincount(log.unit, np.nan_to_num(values)) / np.maximum(np.bincount(log.unit, known), 1)
        change = np.nanmean((values[log.successor[rows]] - values[rows]) ** 2)
        slowest = max(slowest, 8 * np.nanmean((values - usual[log.unit]) ** 2) / (change or np.inf))
    return slowest


def _decides(cause: np.ndarray, effect: np.ndarray, frame: np.ndarray) -> bool:
    """Whether `effect` is a function of `cause`, on the evidence of several frames for each value of it."""
    table = np.zeros(cause.max() + 1, effect.dtype)
    table[cause] = effect
    if not (table[cause] == effect).all():
        return False
    return len(np.unique(cause * np.int64(frame[-1] + 1) + frame)) >= 3 * len(np.unique(cause))
