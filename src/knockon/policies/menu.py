"""The levels of action that an allocation chooses from, what each costs, and what may be spent."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import inf
from numbers import Real
from typing import Any, Self

import numpy as np

from knockon.data.actions import ActionSpace, Label, Labels, Numbers
from knockon.data.codes import examples
from knockon.errors import InputError
from knockon.policies.choices import Choices

MOST_LEVELS = 20
DOSES = (0.02, 0.25, 0.5, 0.75, 0.98)
"""The quantiles of a numeric action that are tried where the user names no levels."""


@dataclass(frozen=True, eq=False)
class Menu:
    actions: np.ndarray
    """The action at each level. Level 0 is what the untreated and the ineligible get."""
    costs: np.ndarray
    limit: float
    """The most that an episode may spend in one step."""

    @classmethod
    def counted(
        cls, space: ActionSpace, logged: np.ndarray, budget: int | None, treated: Label | None, strict: bool
    ) -> Self:
        """Every level but the first uses one unit. If `strict`, it must be clear which is first."""
        if isinstance(space, Numbers):
            _require_single(space)
            actions = np.unique(np.quantile(logged, DOSES, method="nearest"))[:, None]
        else:
            none = _untreated(space, treated, required=strict)
            actions = np.array([none, *(code for code in space.ranking if code != none)], np.int32)
        return cls(_few(actions), np.minimum(np.arange(len(actions)), 1.0), inf if budget is None else budget)

    @classmethod
    def priced(cls, space: ActionSpace, costs: Mapping[Label, float], cap: float) -> Self:
        """Only the actions that have a cost are used."""
        if not isinstance(costs, Mapping) or not all(map(_is_amount, costs.values())):
            raise InputError(f"costs is {costs!r}. Give each action a cost from 0 up, as in 0=0,1=5,2=12.")
        if not _is_amount(cap):
            raise InputError(f"cap is {cap!r}. Give the most to spend in one episode and step, from 0 up.")
        if len(costs) < 2 or min(costs.values()) > 0:
            raise InputError("costs needs two actions or more, one of them free, as in 0=0,1=5,2=12.")
        if isinstance(space, Numbers):
            _require_single(space)
        names = sorted(costs, key=costs.__getitem__)
        actions = np.concatenate([space.parse(np.array([name])) for name in names])
        if isinstance(space, Labels):
            known, logged = actions >= 0, examples(space.labels, MOST_LEVELS)
        else:
            known = ((actions >= space.low) & (actions <= space.high))[:, 0]
            logged = f"{space.low[0]:g} to {space.high[0]:g}"
        if not known.all():
            raise InputError(f"costs names the action {names[known.argmin()]!r}, but the log has {logged}.")
        return cls(_few(actions), np.array([costs[name] for name in names], np.float64), cap)

    def __len__(self) -> int:
        return len(self.costs)

    def levels(self, actions: np.ndarray) -> np.ndarray:
        """The level of each action, or -1 for one that is not on the menu."""
        same = actions.reshape(len(actions), 1) == self.actions.ravel()
        return np.where(same.any(axis=1), same.argmax(axis=1), -1)

    def to_dict(self) -> dict[str, Any]:
        limit = None if self.limit == inf else float(self.limit)
        return {"actions": self.actions.tolist(), "costs": self.costs.tolist(), "limit": limit}

    @classmethod
    def from_dict(cls, stored: dict[str, Any], space: ActionSpace) -> Self:
        actions = np.array(stored["actions"], np.int32 if space.discrete else np.float64)
        limit = inf if stored["limit"] is None else float(stored["limit"])
        costs = np.array(stored["costs"], np.float64).reshape(len(_few(actions)))
        space.decode(actions)
        if costs[0] or not (costs >= 0).all() or not limit >= 0:
            raise ValueError("The costs or the limit are impossible.")
        return cls(actions, costs, limit)


def _untreated(space: Labels, treated: Label | None, required: bool) -> int:
    zero = int(space.parse(np.zeros(1))[0])
    if len(space.labels) == 2 and (required or treated is not None or space.treated is not None):
        return Choices("A budget", space, treated).switch[0]
    if zero < 0 and required:
        raise InputError(
            f"It is unclear which of {examples(space.labels, MOST_LEVELS)} means untreated. "
            "Give costs and a cap: 0 for that label, and 1 for each of the others."
        )
    return zero if zero >= 0 else space.ranking[0]


def _require_single(space: Numbers) -> None:
    if space.width > 1:
        raise InputError("An allocation chooses one number for each unit. Name a single action column.")


def _few(actions: np.ndarray) -> np.ndarray:
    if not 2 <= len(actions) <= MOST_LEVELS:
        raise InputError(
            f"An allocation takes 2 to {MOST_LEVELS} levels of action, and there are {len(actions)}. "
            "Name the ones to use in costs."
        )
    return actions


def _is_amount(value: object) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < inf
