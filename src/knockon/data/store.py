"""A Parquet log that stays on disk, and is read a few episodes at a time."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from knockon.data import limits, parquet
from knockon.data.assemble import assemble
from knockon.data.codes import examples
from knockon.data.log import MANY_EPISODES, Log
from knockon.data.matching import match_ids
from knockon.data.parts import Catalogue, Part
from knockon.data.screening import review
from knockon.data.survey import Scratch, Survey, keep_episodes, survey
from knockon.data.table import Table
from knockon.data.vocabulary import Reading, Vocabulary
from knockon.errors import InputError

PARTS_IN_MEMORY = 16
"""A log of no more than this many parts' worth of rows is read whole."""


def stored_log(path: Path, reading: Reading) -> Log | None:
    """A sample of the episodes, tied to the rest. None if the log is small, or cannot be split by episode."""
    if not (reading.roles.episode or reading.roles.episode_length):
        return None
    with parquet.connected(path) as db:
        rows = parquet.count_rows(db)
        limits.require(rows, limits.STORED_ROWS, f"rows in {path}", "Use fewer episodes.")
        found = survey(db, path, reading, rows) if rows > PARTS_IN_MEMORY * reading.part_rows else None
    if found is None or len(found.catalogue.ids) < MANY_EPISODES:
        return None
    store = Store.of(path, found)
    log = store.log()
    useful = np.bincount(log.episode, log.known) > 0
    enough = useful.sum() > 2 and useful.mean() * found.catalogue.useful.sum() >= MANY_EPISODES
    return review(log) if enough and not _assigned_by_unit(log) else None


def _assigned_by_unit(sample: Log) -> bool:
    """Units that seldom return look new in a sample, so only those that it shows again are asked."""
    rows, units, _ = sample.extent
    again = np.flatnonzero(np.bincount(sample.unit)[sample.unit] > 1)
    return 2 * units <= rows and len(again) > 0 and sample.take(again).assigned_by_unit


@dataclass(frozen=True, eq=False)
class _Reader:
    path: Path
    absolute: Path
    sorted_copy: Path | None
    """On the machine that made it, this is read in place of a file whose episodes are scattered."""
    reading: Reading
    vocabulary: Vocabulary
    unit_ids: np.ndarray
    first_steps: bool = False

    def read(self, episodes: np.ndarray, ids: np.ndarray, keys: np.ndarray, rows: int) -> Part:
        roles = self.reading.roles
        log = assemble(self._opened(ids, keys), self.reading, self.vocabulary)
        if (len(log), len(log.episode_ids)) != (rows, len(ids)):
            raise InputError(f"{self.path} has changed since it was opened. Run again once it is complete.")
        named = {roles.episode: ids[log.episode]} if roles.episode else {}
        log = replace(log, episode_ids=ids, columns={**log.columns, **named})
        if self.first_steps:
            log = replace(log.take(np.flatnonzero(log.start)), weight=log.weight[log.start], sequential=False)
        return Part(log, episodes, self.numbers(log))

    def numbers(self, log: Log) -> np.ndarray:
        if not len(self.unit_ids):
            return np.zeros(len(log.unit_ids), np.int32)
        return match_ids(log.unit_ids, self.unit_ids)[0]

    @contextmanager
    def _opened(self, ids: np.ndarray, keys: np.ndarray) -> Iterator[Table]:
        copy = self.sorted_copy
        with parquet.connected(copy if copy and copy.exists() else self.absolute) as db:
            keep_episodes(db, self.reading.roles, keys)
            yield parquet.table_of(db, "kept", f"episodes {examples(ids, 3)} of {self.path}", "Parquet")


@dataclass(frozen=True, eq=False)
class Store:
    catalogue: Catalogue
    keys: np.ndarray
    """As text, the values of the column that tells episodes apart, in order of episode."""
    key_bounds: np.ndarray
    """Episodes × 2: where each one's keys start and stop."""
    units: int
    reader: _Reader
    scratch: Scratch | None
    """Holds the sorted copy for as long as the log is in use."""

    @classmethod
    def of(cls, path: Path, found: Survey) -> Self:
        order = np.argsort(found.key_episode, kind="stable")
        bounds = np.searchsorted(
            found.key_episode[order], np.arange(len(found.catalogue.ids))[:, None] + [0, 1]
        )
        copy = found.scratch.file if found.scratch else None
        reader = _Reader(
            path, Path(os.path.realpath(path)), copy, found.reading, found.vocabulary, found.unit_ids
        )
        return cls(found.catalogue, found.keys[order], bounds, found.units, reader, found.scratch)

    @property
    def unit_ids(self) -> np.ndarray:
        return self.reader.unit_ids

    def numbers(self, log: Log) -> np.ndarray:
        """Those that a part's units have in the whole log."""
        return self.reader.numbers(log)

    def loader(self, episodes: np.ndarray) -> Callable[[], Part]:
        keys = np.concatenate([self.keys[first:last] for first, last in self.key_bounds[episodes]])
        return partial(
            self.reader.read,
            episodes,
            self.catalogue.ids[episodes],
            keys,
            self.catalogue.rows[episodes].sum(),
        )

    def select(self, episodes: np.ndarray) -> Self:
        return replace(self, catalogue=self.catalogue.select(episodes), key_bounds=self.key_bounds[episodes])

    def of_first_steps(self) -> Self:
        return replace(self, reader=replace(self.reader, first_steps=True))

    def log(self) -> Log:
        """A sample of the episodes; all of them, and no store, if that is what the sample comes to."""
        sample = self.catalogue.sample(self.reader.reading.part_rows)
        log = self.loader(sample)().log
        store = self if len(sample) < len(self.catalogue.ids) else None
        return replace(log, store=store, source=f"{self.reader.path} (Parquet, read by episode)")
