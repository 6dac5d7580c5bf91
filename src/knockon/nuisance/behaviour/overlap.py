"""Whether the log takes an action on such rows (positivity; Rosenbaum and Rubin 1983)."""

from typing import NamedTuple, Self

import numpy as np
from scipy.optimize import isotonic_regression

from knockon.inference.overlap import Verdict, judge_actions
from knockon.nuisance.behaviour.linear import Behaviour

OPEN = 0.1
"""An action is open to a row if the log gives it to such rows at least this share of its usual rate."""
DOUBTFUL, FEWEST_MISSED = 0.6, 3
"""Against chance in the draw: only rows below this share are closed, if this many actions are missing."""


def judge(
    behaviour: Behaviour,
    features: np.ndarray,
    actions: np.ndarray,
    kept: np.ndarray | bool,
    weight: np.ndarray | None = None,
) -> Verdict:
    """Of a policy's `actions` on some rows. Where one is `kept` as it was logged, it needs no model."""
    return judge_actions(np.where(kept, 1, behaviour.rate(features, actions)), weight)


def same(actions: np.ndarray, others: np.ndarray) -> np.ndarray:
    return (actions == others).reshape(len(actions), -1).all(axis=1)


class OpenActions(NamedTuple):
    """Which of some actions the log tries on which rows. One answer holds for all the parts of a log."""

    behaviour: Behaviour
    actions: np.ndarray
    floors: list[float]
    """For each action: the least fitted rate at which it is open."""

    @classmethod
    def of(cls, behaviour: Behaviour, features: np.ndarray, logged: np.ndarray, actions: np.ndarray) -> Self:
        if not behaviour.space.discrete:
            return cls(behaviour, actions, [OPEN] * len(actions))
        rates = cls(behaviour, actions, []).rates(features).T
        return cls(
            behaviour,
            actions,
            [_floor(rate, logged == action) for rate, action in zip(rates, actions, strict=True)],
        )

    def rates(self, features: np.ndarray) -> np.ndarray:
        repeated = (np.repeat(action[None], len(features), axis=0) for action in self.actions)
        return np.column_stack([self.behaviour.rate(features, each) for each in repeated])

    def __call__(self, features: np.ndarray) -> np.ndarray:
        """Rows × actions."""
        return self.rates(features) >= self.floors


def _floor(rate: np.ndarray, taken: np.ndarray) -> float:
    """A smooth model blurs a hard edge, such as an age limit. Calibrating it restores the edge."""
    if not taken.any():
        return np.inf
    order = np.argsort(rate, kind="stable")
    last_equal = np.searchsorted(rate[order], rate, side="right") - 1
    calibrated = isotonic_regression(taken[order]).x[last_equal] / taken.mean()
    closed = (rate < DOUBTFUL) & (calibrated < OPEN)
    if rate[closed].sum() * taken.mean() - taken[closed].sum() < FEWEST_MISSED:
        return OPEN
    return max(OPEN, (rate[closed].max() + rate[~closed].min(initial=DOUBTFUL)) / 2)
