"""A Parquet log that stays on disk, and is read a few episodes at a time."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np

from knockon.data import limits
from knockon.data.assignment.found import Assignment
from knockon.data.codes import examples
from knockon.data.dataset import Catalogue, Dataset, Part
from knockon.data.log import MANY_EPISODES, Log
from knockon.data.matching import match_ids
from knockon.errors import InputError
from knockon.io.logs.assemble import as_conditions_see, assemble
from knockon.io.logs.screening import review
from knockon.io.logs.vocabulary import Reading, Vocabulary
from knockon.io.parquet_dataset.survey import Scratch, Survey, distinct, keep_episodes, survey
from knockon.io.tables.parquet import Parquet
from knockon.io.tables.parts import list_parts
from knockon.io.tables.table import Table
from knockon.policies.expression import Expression

PARTS_IN_MEMORY = 16
"""A log of no more than this many parts' worth of rows is read whole."""


def stored_log(path: Path, reading: Reading) -> Log | Dataset | None:
    """A sample of the episodes, tied to the rest. None if the log is small, or cannot be split by episode."""
    if not (reading.roles.episode or reading.roles.episode_length):
        return None
    parquet = Parquet.of(path)
    limits.require(rows := parquet.rows, limits.STORED_ROWS, f"rows in {path}", "Use fewer episodes.")
    if rows <= PARTS_IN_MEMORY * reading.part_rows:
        return None
    with parquet.connected() as db:
        found = survey(db, parquet, reading, rows)
    if found is None or len(found.catalogue.ids) < MANY_EPISODES:
        return None
    store = ParquetStore.of(parquet, found)
    if condition := reading.roles.score_where:
        test = Expression(condition, [*parquet.fields, *parquet.partitions], roles=found.reading.roles)
        test.require_known({}, store.distinct)
    data = store.dataset()
    log = data.at_hand
    useful = np.bincount(log.episode, log.known) > 0
    enough = useful.sum() > 2 and useful.mean() * found.catalogue.useful.sum() >= MANY_EPISODES
    if not enough or _assigned_by_unit(data) or not _splits(log):
        return None
    return Dataset(review(log, sampled=True), store) if data.store else review(log)


def _splits(sample: Log) -> bool:
    """A launch, clusters that were assigned once, and strata of whole episodes all reach across the parts."""
    found = Assignment.of(sample)
    return found.level not in ("launch", "cluster") and not (found.level == "episode" and sample.roles.strata)


def _assigned_by_unit(data: Dataset) -> bool:
    """Units that seldom return look new in a sample, so only those that it shows again are asked."""
    (rows, units, _), sample = data.extent, data.at_hand
    again = np.flatnonzero(np.bincount(sample.unit)[sample.unit] > 1)
    return 2 * units <= rows and len(again) > 0 and sample.take(again).assigned_by_unit


@dataclass(frozen=True, eq=False)
class _PartReader:
    parquet: Parquet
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
            raise InputError(
                f"{self.parquet.path} has changed since it was opened. Run again once it is complete."
            )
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
        parquet, roles = self.parquet, self.reading.roles
        if self.sorted_copy and self.sorted_copy.exists():
            parquet = replace(parquet, parts=list_parts(self.sorted_copy))
        parquet = parquet.among(roles.episode or roles.time or "", set(keys.tolist()))
        with parquet.connected() as db:
            keep_episodes(db, parquet, roles, keys)
            yield parquet.table(db, "kept", f"episodes {examples(ids, 3)} of {parquet.path}")


@dataclass(frozen=True, eq=False)
class ParquetStore:
    catalogue: Catalogue
    keys: np.ndarray
    """As text, the values of the column that tells episodes apart, in order of episode."""
    key_bounds: np.ndarray
    """Episodes × 2: where each one's keys start and stop."""
    units: int
    reader: _PartReader
    scratch: Scratch | None
    """Holds the sorted copy for as long as the log is in use."""

    @classmethod
    def of(cls, parquet: Parquet, found: Survey) -> Self:
        order = np.argsort(found.key_episode, kind="stable")
        bounds = np.searchsorted(
            found.key_episode[order], np.arange(len(found.catalogue.ids))[:, None] + [0, 1]
        )
        copy = found.scratch.file if found.scratch else None
        reader = _PartReader(parquet, copy, found.reading, found.vocabulary, found.unit_ids)
        return cls(found.catalogue, found.keys[order], bounds, found.units, reader, found.scratch)

    @property
    def unit_ids(self) -> np.ndarray:
        return self.reader.unit_ids

    def numbers(self, log: Log) -> np.ndarray:
        """Those that a part's units have in the whole log."""
        return self.reader.numbers(log)

    def distinct(self, name: str) -> np.ndarray:
        parquet, roles = self.reader.parquet, self.reader.reading.roles
        with parquet.connected() as db:
            column = distinct(db, parquet, name)
        return (
            column.text()
            if name in self.reader.vocabulary.encoder.texts
            else as_conditions_see({name: column}, roles, name)
        )

    def loader(self, episodes: np.ndarray) -> Callable[[], Part]:
        keys = np.concatenate([self.keys[first:last] for first, last in self.key_bounds[episodes]])
        return partial(
            self.reader.read,
            episodes,
            self.catalogue.ids[episodes],
            keys,
            self.catalogue.rows[episodes].sum(),
        )

    def dataset(self, episodes: np.ndarray | None = None, first_steps: bool = False) -> Dataset:
        """With a sample of the episodes at hand. If that comes to all of them, nothing is left on disk."""
        store = replace(self, reader=replace(self.reader, first_steps=True)) if first_steps else self
        if episodes is not None:
            store = replace(
                store, catalogue=self.catalogue.select(episodes), key_bounds=self.key_bounds[episodes]
            )
        sample = store.catalogue.sample(self.reader.reading.part_rows)
        log = replace(
            store.loader(sample)().log, source=f"{self.reader.parquet.path} (Parquet, read by episode)"
        )
        return Dataset(log, store if len(sample) < len(store.catalogue.ids) else None)
