"""The kinds of learned allocation: a rule that reacts to each frame's covariates, and a fixed list."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from knockon.data.actions import ActionSpace
from knockon.data.matching import match_ids
from knockon.data.neighbours import Neighbours
from knockon.data.rows import Rows
from knockon.learning.allocation.menu import Menu
from knockon.learning.allocation.search import Effort, Problem, search
from knockon.nuisance.response.network import Network
from knockon.nuisance.response.surrogate import Lasting, Responses, Surroundings
from knockon.parallel import run_all

Arrays = Mapping[str, np.ndarray]
BATCH_ROWS = 16_384


class Scene(NamedTuple):
    """What a chooser sees. Rows are in order of frame, and frames are numbered from 0."""

    rows: Rows
    features: np.ndarray
    step: np.ndarray
    neighbours: Neighbours
    eligible: np.ndarray

    def in_batches(self) -> Iterator["Scene"]:
        """A few frames at a time, which stay in the processor's cache."""
        frame = self.rows.frame
        cuts = np.unique(np.searchsorted(frame, frame[::BATCH_ROWS]))
        if len(cuts) < 2:
            yield self
            return
        for index in np.split(np.arange(len(frame)), cuts[1:]):
            rows = Rows({}, frame[index] - frame[index[0]], self.rows.unit[index], self.rows.unit_ids)
            neighbours = self.neighbours.side_by_side(index, rows.frame)
            yield Scene(rows, self.features[index], self.step[index], neighbours, self.eligible[index])


class Chooser(Protocol):
    kind: ClassVar[str]

    def choose(self, scene: Scene) -> np.ndarray: ...

    def arrays(self) -> dict[str, np.ndarray]: ...

    def settings(self) -> dict[str, Any]: ...

    @classmethod
    def restore(cls, arrays: Arrays, settings: dict[str, Any], space: ActionSpace) -> Self: ...


@dataclass(frozen=True, eq=False)
class Allocator:
    """Searches each frame for the allocation that a small model of the response rates best."""

    menu: Menu
    telling: np.ndarray
    response: Network
    support: Network | None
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
        bias = self.response.weights["last.bias"] - shadow_price * (np.arange(len(self.menu)) > 0)
        return replace(self, response=Network({**self.response.weights, "last.bias": bias}))

    def as_list(self, scene: Scene) -> "FixedList":
        """The list that does best over all the frames of the scene."""
        objective = Lasting(self.responses(scene), scene.rows.unit, scene.eligible)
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
        rows, around = (
            scene.rows,
            Surroundings.of(scene.features, self.telling, scene.neighbours, len(self.menu)),
        )
        extras = np.vstack([self.extras, np.zeros(len(self.menu))])[places(rows, self.ids)]
        return Responses(self.response, around, rows.frame, extras)

    def allowed(self, scene: Scene) -> np.ndarray:
        tried = self.support is None or self.support(scene.features) > 0
        return (tried & scene.eligible[:, None]) | (np.arange(len(self.menu)) == 0)

    def arrays(self) -> dict[str, np.ndarray]:
        support = self.support.arrays("support") if self.support else {}
        return {"extras": self.extras, "telling": self.telling, **self.response.arrays("response"), **support}

    def settings(self) -> dict[str, Any]:
        return {"menu": self.menu.to_dict(), "ids": self.ids, "effort": self.effort._asdict()}

    @classmethod
    def restore(cls, arrays: Arrays, settings: dict[str, Any], space: ActionSpace) -> Self:
        effort = Effort(**settings["effort"])
        if not (effort.strides >= 1 and 0 <= effort.swaps <= 10_000):
            raise ValueError("The search would not end.")
        return cls(
            Menu.from_dict(settings["menu"], space),
            arrays["telling"],
            Network.restore(arrays, "response"),
            Network.restore(arrays, "support") if "support.last.bias" in arrays else None,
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
