"""A log of any size: in memory or on disk, whole or in parts that can be read one at a time and by anyone."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from knockon.data.assignment.found import Assignment
from knockon.data.codes import combine, renumber, runs
from knockon.data.graph import Graph
from knockon.data.log import MANY_EPISODES, Log
from knockon.data.roles import Roles
from knockon.errors import InputError
from knockon.options import Options
from knockon.parallel import run_all

Answer = TypeVar("Answer")

SAMPLED_EPISODES, SAMPLED_PARTS = 5, 2
"""A sample has at least this many episodes with outcomes, and this many parts' worth of rows."""


class Part(NamedTuple):
    log: Log
    episodes: np.ndarray
    units: np.ndarray
    """With `episodes`: the numbers that the part's units and episodes have in the whole log."""

    @classmethod
    def whole(cls, log: Log) -> Self:
        return cls(log, np.arange(len(log.episode_ids)), np.arange(len(log.unit_ids)))

    def cell(self) -> np.ndarray:
        """Numbers the groups of rows that the variance cannot tell apart. Only their sums leave the part."""
        log = self.log
        return log.episode if log.cluster is None else combine(log.episode, log.cluster)

    def cells(self) -> tuple[np.ndarray, np.ndarray]:
        """Each cell's episode and, if there are any, its cluster, as the whole log names them."""
        log, cell = self.log, self.cell()
        row = np.empty(cell.max() + 1, int)
        row[cell] = np.arange(len(cell))
        if log.cluster is None or log.cluster_ids is None:
            return self.episodes[log.episode[row]], np.empty(0, object)
        return self.episodes[log.episode[row]], log.cluster_ids[log.cluster[row]]


@dataclass(frozen=True, eq=False)
class Catalogue:
    """What is known of each episode without reading it."""

    ids: np.ndarray
    rows: np.ndarray
    steps: np.ndarray
    treatment: np.ndarray
    """Any number that tells apart episodes with different actions."""
    useful: np.ndarray
    """False where the episode is known to have no outcome that counts."""
    place: np.ndarray
    """Episodes that are close in this are cheap to read together."""

    @classmethod
    def of(cls, log: Log) -> Self:
        first = np.searchsorted(log.episode, np.arange(len(log.episode_ids)))
        rows = np.diff(first, append=len(log))
        treatment = np.add.reduceat(log.space.encode(log.actions)[:, 0], first, dtype=np.float64) / rows
        useful = np.logical_or.reduceat(log.known, first)
        return cls(log.episode_ids, rows, log.step[first + rows - 1] + 1, treatment, useful, first)

    def select(self, episodes: np.ndarray) -> Self:
        return type(self)(*(values[episodes] for values in vars(self).values()))

    def parts(self, part_rows: int) -> list[np.ndarray]:
        order = np.argsort(self.place, kind="stable")
        part = (self.rows[order].cumsum() - self.rows[order]) // part_rows
        return [np.sort(episodes) for episodes in np.split(order, np.flatnonzero(np.diff(part)) + 1)]

    def sample(self, part_rows: int) -> np.ndarray:
        """Episodes across the range of treatment, with one of the shortest and one of the longest."""
        count = max(SAMPLED_EPISODES, int(np.ceil(SAMPLED_PARTS * part_rows / self.rows.mean())))
        order = np.lexsort((np.random.default_rng(0).permutation(len(self.ids)), self.treatment))
        sample = _spaced(order, count)
        spare = order[self.useful[order] & ~np.isin(order, sample)]
        sample = np.union1d(sample, _spaced(spare, SAMPLED_EPISODES - self.useful[sample].sum()))
        extremes = [
            at
            for at in (self.steps.argmin(), self.steps.argmax())
            if self.steps[at] not in self.steps[sample]
        ]
        return np.union1d(sample, np.array(extremes, int))


def _spaced(episodes: np.ndarray, count: int) -> np.ndarray:
    count = min(count, len(episodes))
    return np.sort(episodes[((np.arange(count) + 0.5) * len(episodes) / count).astype(int)])


class Store(Protocol):
    """Episodes that stay on disk."""

    @property
    def catalogue(self) -> Catalogue: ...

    @property
    def unit_ids(self) -> np.ndarray:
        """Empty where there are too many to list."""

    @property
    def units(self) -> int: ...

    def numbers(self, log: Log) -> np.ndarray:
        """Those that a part's units have in the whole log."""

    def loader(self, episodes: np.ndarray) -> Callable[[], Part]:
        """What reads these episodes. It holds nothing of the others, so it can be sent to a worker."""

    def distinct(self, name: str) -> np.ndarray: ...

    def dataset(self, episodes: np.ndarray | None = None, first_steps: bool = False) -> "Dataset": ...


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What every verb works on. `Log.from_table` returns one for a log that stays on disk."""

    at_hand: Log
    """Every row of a log in memory; a sample of the episodes of one on disk."""
    store: Store | None = None

    @staticmethod
    def of(log: "Log | Dataset") -> "Dataset":
        if not isinstance(log, Log | Dataset):
            raise InputError(f"This needs a log, not a {type(log).__name__}. Read one with Log.from_table.")
        return log if isinstance(log, Dataset) else Dataset(log)

    def __len__(self) -> int:
        return self.extent[0]

    def __repr__(self) -> str:
        return "Log({:,} rows, {:,} units, {:,} episodes{})".format(
            *self.extent, ", on disk" * bool(self.store)
        )

    @property
    def extent(self) -> tuple[int, int, int]:
        """How many rows, units and episodes there are."""
        if self.store is None:
            return self.at_hand.extent
        return int(self.store.catalogue.rows.sum()), self.store.units, len(self.store.catalogue.ids)

    @property
    def roles(self) -> Roles:
        return self.at_hand.roles

    @property
    def graph(self) -> Graph | None:
        return self.at_hand.graph

    @property
    def notes(self) -> tuple[str, ...]:
        return self.at_hand.notes

    @property
    def unit_ids(self) -> np.ndarray:
        return (self.store or self.at_hand).unit_ids

    @cached_property
    def assignment(self) -> Assignment:
        found = self._assignment
        return found.in_parts() if self.is_large else found

    @cached_property
    def _assignment(self) -> Assignment:
        return Assignment.of(self.at_hand, self.store.catalogue.ids if self.store else None)

    @cached_property
    def is_large(self) -> bool:
        """Whether it is worth splitting, and has episodes to split by."""
        log = self.at_hand
        if self.store is not None or len(log) <= SAMPLED_PARTS * log.part_rows:
            return self.store is not None
        useful = int(np.count_nonzero(np.bincount(log.episode, log.known)))
        return useful >= MANY_EPISODES and self._assignment.splits_by_episode(log)

    def sample(self) -> Log:
        """All of a small log, and some whole episodes of a large one."""
        return self.sample_part.log

    @cached_property
    def sample_part(self) -> Part:
        log = self.at_hand
        if not self.is_large:
            return Part.whole(log)
        episodes = self._catalogue.sample(log.part_rows)
        part = Part(log, episodes, self.store.numbers(log)) if self.store else self._loader(episodes)()
        return part._replace(log=replace(part.log, part_rows=len(part.log)))

    def map(
        self, task: Callable[[Part], Answer], options: Options | None = None, doing: str = ""
    ) -> Iterator[Answer]:
        """`task` on each part, in order. It may be sent to a worker, so it must not hold the log."""
        if not self.is_large:
            yield task(self.sample_part)
            return
        options, loaders = (
            options or Options(),
            list(map(self._loader, self._catalogue.parts(self.at_hand.part_rows))),
        )
        for done, answer in enumerate(run_all(partial(_visit, task), loaders, options.scheduler), 1):
            if done * 4 // len(loaders) > (done - 1) * 4 // len(loaders):
                options.say(f"{doing}: {done:,} of {len(loaders):,} parts")
            yield answer

    def episodes(self, numbers: np.ndarray) -> "Dataset":
        """These alone, in order."""
        log = self.at_hand
        if self.store is None:
            return Dataset(log.take(np.flatnonzero(np.isin(log.episode, numbers)), whole_frames=True))
        return self.store.dataset(numbers).noting(self.notes)

    def first_steps(self) -> "Dataset":
        """The starting rows alone, as one-shot decisions."""
        log = self.at_hand
        if self.store is None:
            return Dataset(replace(log.take(np.flatnonzero(log.start)), sequential=False))
        return self.store.dataset(first_steps=True).noting(self.notes)

    def noting(self, notes: tuple[str, ...]) -> Self:
        return replace(self, at_hand=replace(self.at_hand, notes=notes))

    def everywhere(self, name: str) -> np.ndarray:
        """Every value that a column takes."""
        return self.at_hand.columns[name] if self.store is None else self.store.distinct(name)

    @cached_property
    def _catalogue(self) -> Catalogue:
        return self.store.catalogue if self.store else Catalogue.of(self.at_hand)

    def _loader(self, episodes: np.ndarray) -> Callable[[], Part]:
        if self.store is not None:
            return self.store.loader(episodes)
        return _Slice(self.at_hand, self._catalogue.select(episodes), episodes)


def _visit(task: Callable[[Part], Answer], load: Callable[[], Part]) -> Answer:
    return task(load())


@dataclass(frozen=True, eq=False)
class _Slice:
    """Some episodes of a log in memory. They are cut out when they are needed, or sent."""

    log: Log
    catalogue: Catalogue
    episodes: np.ndarray

    def __call__(self) -> Part:
        rows = runs(self.catalogue.place, self.catalogue.rows)[0]
        part = replace(self.log.take(rows, whole_frames=True), weight=self.log.weight[rows])
        return Part(part, self.episodes, renumber(self.log.unit[rows])[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return partial, (Part, *self())
