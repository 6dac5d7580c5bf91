"""What a chooser sees, and what every kind of chooser does."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from knockon.data.actions import ActionSpace
from knockon.data.neighbours import Neighbours
from knockon.data.rows import Rows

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
