"""A large log as parts of whole episodes, which can be read one at a time and by anyone."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from knockon.data.codes import combine, renumber
from knockon.data.log import MANY_EPISODES, Log

SAMPLED_EPISODES, SAMPLED_PARTS = 5, 2
"""A sample has at least this many episodes with outcomes, and this many parts' worth of rows."""


class Cells(NamedTuple):
    """The episode and, if there are any, the cluster of some groups of rows, as the whole log names them."""

    episode: np.ndarray
    cluster: np.ndarray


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

    def cells(self) -> Cells:
        log, cell = self.log, self.cell()
        row = np.empty(cell.max() + 1, int)
        row[cell] = np.arange(len(cell))
        if log.cluster is None or log.cluster_ids is None:
            return Cells(self.episodes[log.episode[row]], np.empty(0, object))
        return Cells(self.episodes[log.episode[row]], log.cluster_ids[log.cluster[row]])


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

    def select(self, episodes: np.ndarray) -> Self:
        return type(self)(*(values[episodes] for values in vars(self).values()))

    def parts(self, part_rows: int) -> list[np.ndarray]:
        order = np.argsort(self.place, kind="stable")
        part = (self.rows[order].cumsum() - self.rows[order]) // part_rows
        return [np.sort(episodes) for episodes in np.split(order, np.flatnonzero(np.diff(part)) + 1)]

    def groups(self, part_rows: int, count: int) -> list[np.ndarray]:
        """At most `count` sets of parts, dealt so that each spans the range of treatment."""
        parts = sorted(self.parts(part_rows), key=lambda episodes: self.treatment[episodes].mean())
        return [np.sort(np.concatenate(parts[first::count])) for first in range(min(count, len(parts)))]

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


class Episodes(Protocol):
    """Where a large log's episodes lie: in memory, or on disk."""

    @property
    def catalogue(self) -> Catalogue: ...

    @property
    def unit_ids(self) -> np.ndarray:
        """Empty where there are too many to list."""

    def loader(self, episodes: np.ndarray) -> Callable[[], Part]:
        """What reads these episodes. It holds nothing of the others, so it can be sent to a worker."""


@dataclass(frozen=True, eq=False)
class InMemory:
    log: Log

    @cached_property
    def catalogue(self) -> Catalogue:
        log = self.log
        first = np.searchsorted(log.episode, np.arange(len(log.episode_ids)))
        rows = np.diff(first, append=len(log))
        treatment = np.add.reduceat(log.space.encode(log.actions)[:, 0], first, dtype=np.float64) / rows
        useful = np.logical_or.reduceat(log.known, first)
        return Catalogue(log.episode_ids, rows, log.step[first + rows - 1] + 1, treatment, useful, first)

    @property
    def unit_ids(self) -> np.ndarray:
        return self.log.unit_ids

    def loader(self, episodes: np.ndarray) -> Callable[[], Part]:
        return _Slice(self.log, self.catalogue.select(episodes), episodes)


@dataclass(frozen=True, eq=False)
class _Slice:
    log: Log
    catalogue: Catalogue
    episodes: np.ndarray

    def __call__(self) -> Part:
        first, sizes = self.catalogue.place, self.catalogue.rows
        rows = np.arange(sizes.sum()) + np.repeat(first - sizes.cumsum() + sizes, sizes)
        part = replace(self.log.take(rows, whole_frames=True), weight=self.log.weight[rows])
        return Part(part, self.episodes, renumber(self.log.unit[rows])[1])

    def __reduce__(self) -> tuple[Any, ...]:
        return _Sent, (self(),)


class _Sent(NamedTuple):
    part: Part

    def __call__(self) -> Part:
        return self.part


@dataclass(frozen=True, eq=False)
class Split:
    """A sample that is at hand, and a loader for each part. A small log is its own sample, with no parts."""

    sample: Part
    loaders: list[Callable[[], Part]]
    unit_ids: np.ndarray
    episodes: int
    multiple: float
    """How many times the rows of the sample the log has."""

    @classmethod
    def whole(cls, log: Log) -> Self:
        return cls(Part.whole(log), [], log.unit_ids, len(log.episode_ids), 1.0)

    @classmethod
    def of(cls, log: Log) -> Self:
        if not is_large(log):
            return cls.whole(log)
        source = episodes_in(log)
        catalogue, sampled = source.catalogue, source.catalogue.sample(log.part_rows)
        sample = Part(log, sampled, log.store.numbers(log)) if log.store else source.loader(sampled)()
        return cls(
            sample._replace(log=replace(sample.log, store=None, part_rows=len(sample.log))),
            list(map(source.loader, catalogue.parts(log.part_rows))),
            source.unit_ids,
            len(catalogue.ids),
            catalogue.rows.sum() / catalogue.rows[sampled].sum(),
        )


def episodes_in(log: Log) -> Episodes:
    return log.store or InMemory(log)


def is_large(log: Log) -> bool:
    """Whether the log is worth splitting, and has episodes to split by."""
    if log.store is not None or len(log) <= SAMPLED_PARTS * log.part_rows:
        return log.store is not None
    useful = int(np.count_nonzero(np.bincount(log.episode, log.known)))
    return useful >= MANY_EPISODES and not log.assigned_by_unit


def sample_of(log: Log) -> Log:
    """All of a small log, and some whole episodes of a large one."""
    return Split.of(log).sample.log


def episodes_of(log: Log, episodes: np.ndarray) -> Log:
    """These episodes alone (sorted numbers), whether the log is in memory or on disk."""
    if log.store is not None:
        return replace(log.store.select(episodes).log(), notes=log.notes)
    return log.take(np.flatnonzero(np.isin(log.episode, episodes)), whole_frames=True)
