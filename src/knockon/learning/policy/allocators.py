"""The kinds of learned allocation: a rule that reacts to each frame's covariates, and a fixed list."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from knockon.data.actions import ActionSpace
from knockon.data.matching import match_ids
from knockon.data.rows import Rows
from knockon.io.archive import named, section
from knockon.learning.policy.scene import Arrays, Scene
from knockon.learning.policy.search import Effort, Problem, search
from knockon.nets import mlp
from knockon.nets.mlp import Params
from knockon.nuisance.response.surrogate import Persistent, Responses, Surrogate
from knockon.parallel import run_all
from knockon.policies.menu import Menu


@dataclass(frozen=True, eq=False)
class Allocator:
    """Searches each frame for the allocation that a small model of the response rates best."""

    menu: Menu
    surrogate: Surrogate
    support: Params | None
    """Above 0 for the levels that the log tries on such a row. None if it tries them all everywhere."""
    effort: Effort
    ids: list[str]
    extras: np.ndarray
    """For each of `ids` and each level, a lasting gain beyond the response. Other units have none."""
    kind: ClassVar[str] = "rule"

    def choose(self, scene: Scene) -> np.ndarray:
        return self.menu.actions[np.concatenate(list(run_all(self._search, scene.in_batches())))]

    def _search(self, scene: Scene) -> np.ndarray:
        problem = Problem(scene.rows.frame, self.allowed(scene), self.menu.costs, self.menu.limit)
        return search(self.responses(scene), problem, self.effort)

    def within(self, limit: float) -> Self:
        return replace(self, menu=replace(self.menu, limit=limit))

    def priced(self, shadow_price: float) -> Self:
        """The same rule, but charging this much of the outcome for each treated unit."""
        weights = self.surrogate.weights
        bias = weights["out.bias"] - shadow_price * (np.arange(len(self.menu)) > 0)
        return replace(self, surrogate=self.surrogate._replace(weights=weights | {"out.bias": bias}))

    def as_list(self, scene: Scene) -> "FixedList":
        """The list that does best over all the frames of the scene."""
        objective = Persistent(self.responses(scene), scene.rows.unit, scene.eligible)
        allowed = self.usually_allowed(scene)
        problem = Problem(np.zeros(len(allowed), int), allowed, self.menu.costs, self.menu.limit)
        return FixedList.of(self.menu, scene.rows.unit_ids, search(objective, problem, self.effort))

    def usually_allowed(self, scene: Scene) -> np.ndarray:
        """Units × levels: allowed on most of the rows where the unit is eligible."""
        unit, units = scene.rows.unit, len(scene.rows.unit_ids)
        times = np.column_stack([np.bincount(unit, column, units) for column in self.allowed(scene).T])
        return (2 * times > np.bincount(unit, scene.eligible, units)[:, None]) | (
            np.arange(len(self.menu)) == 0
        )

    def responses(self, scene: Scene) -> Responses:
        extras = np.vstack([self.extras, np.zeros(len(self.menu))])[places(scene.rows, self.ids)]
        return self.surrogate.responses(scene.features, scene.neighbours, scene.rows.frame, extras)

    def allowed(self, scene: Scene) -> np.ndarray:
        tried = self.support is None or mlp.forward(self.support, scene.features) > 0
        return (tried & scene.eligible[:, None]) | (np.arange(len(self.menu)) == 0)

    def arrays(self) -> dict[str, np.ndarray]:
        networks = named(response=self.surrogate.weights, support=self.support or {})
        return {"extras": self.extras, "telling": self.surrogate.telling, **networks}

    def settings(self) -> dict[str, Any]:
        return {"menu": self.menu.to_dict(), "ids": self.ids, "effort": self.effort._asdict()}

    @classmethod
    def restore(cls, arrays: Arrays, settings: dict[str, Any], space: ActionSpace) -> Self:
        effort = Effort(**settings["effort"])
        if not (effort.strides >= 1 and 0 <= effort.swaps <= 10_000):
            raise ValueError("The search would not end.")
        return cls(
            Menu.from_dict(settings["menu"], space),
            Surrogate(arrays["telling"], section(arrays, "response")),
            section(arrays, "support") or None,
            effort,
            settings["ids"],
            arrays["extras"].reshape(len(settings["ids"]), len(settings["menu"]["costs"])),
        )


@dataclass(frozen=True, eq=False)
class FixedList:
    """The same units get the same levels in every frame."""

    menu: Menu
    ids: list[str]
    levels: np.ndarray
    kind: ClassVar[str] = "list"

    @classmethod
    def of(cls, menu: Menu, unit_ids: np.ndarray, levels: np.ndarray) -> Self:
        return cls(menu, unit_ids[levels > 0].tolist(), levels[levels > 0].astype(np.int32))

    def choose(self, scene: Scene) -> np.ndarray:
        return self.menu.actions[np.append(self.levels, 0)[places(scene.rows, self.ids)] * scene.eligible]

    def arrays(self) -> dict[str, np.ndarray]:
        return {"levels": self.levels}

    def settings(self) -> dict[str, Any]:
        return {"menu": self.menu.to_dict(), "ids": self.ids}

    @classmethod
    def restore(cls, arrays: Arrays, settings: dict[str, Any], space: ActionSpace) -> Self:
        levels = arrays["levels"].reshape(len(settings["ids"]))
        menu = Menu.from_dict(settings["menu"], space)
        if not np.isin(levels, range(len(menu))).all():
            raise ValueError("A level is not on the menu.")
        return cls(menu, settings["ids"], levels)


def places(rows: Rows, ids: list[str]) -> np.ndarray:
    """Where each row's unit stands in `ids`, or -1. As with a graph, 007 matches a spreadsheet's 7."""
    return match_ids(rows.unit_ids, np.array(ids, object))[0][rows.unit]
