"""A log laid out for the estimators part by part, so that no step needs all of it in memory.

Each step maps over the sections and adds up what they return. A small log is one section.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from knockon.data.assignment.calendar import Calendar
from knockon.data.assignment.groupings import Groupings
from knockon.data.codes import factorise
from knockon.data.dataset import Dataset, Part
from knockon.data.log import Log
from knockon.inference.dependence import Dependence
from knockon.inference.folds import FOLDS
from knockon.nuisance.design.arrays import Design, units_with_effects
from knockon.nuisance.design.training_set import TrainingSet
from knockon.nuisance.fixed_effects import ALL, FixedEffects, Rows
from knockon.options import Options

Answer = TypeVar("Answer")
Record = TypeVar("Record", bound=tuple)
LINEAR = 16
SHOWN_ROWS = 200_000
TRAINING_ROWS, TRAINING_EDGES = 1_000_000, 8_000_000


class Task(NamedTuple):
    """What is to be predicted from what."""

    features: np.ndarray
    targets: np.ndarray
    """Rows × outputs, the outcome first, with NaN for gaps."""
    counted: np.ndarray
    carried: int = 0
    groupings: tuple[np.ndarray, ...] = ()
    """Those that get fixed effects."""


def outcomes(groupings: Groupings, calendar: Calendar | None, strata: list[str], log: Log) -> Task:
    """The named `strata` get a mark each, so that the action's effect may differ between them."""
    further = [calendar.features(log)] if calendar else []
    if strata and log.strata_ids is not None:
        further += [(log.strata_ids[:, None] == np.array(strata, object))[log.strata]]
    features = np.hstack([log.features, *further]) if further else log.features
    return Task(features, log.outcome[:, None], log.scored, groupings=groupings.codes(log))


@dataclass(frozen=True, eq=False)
class Section:
    part: Part
    design: Design
    targets: np.ndarray
    groupings: tuple[np.ndarray, ...]
    block: np.ndarray
    whole_rows: int
    """How many rows the whole log has."""
    name: str = ""
    """Empty for a whole log. It gives each part random streams of its own."""
    _kept: dict[Any, Any] = field(default_factory=dict)

    @property
    def log(self) -> Log:
        return self.part.log

    @cached_property
    def observed(self) -> np.ndarray:
        """The weight of each row whose outcome counts and is known."""
        return self.design.weight * np.isfinite(self.targets[:, 0])

    @cached_property
    def effects(self) -> FixedEffects:
        return FixedEffects(self.groupings, self.observed)

    def lasting_effects(self, residual: np.ndarray) -> np.ndarray:
        """Each row's fixed effects."""
        return residual - self.effects.within(residual)

    @cached_property
    def _cell(self) -> np.ndarray:
        return self.part.cell()

    @cached_property
    def sampled(self) -> np.ndarray:
        """The section's share of a sample of the whole log's rows, in the order of their cells."""
        draws = np.random.default_rng(list(self.name.encode())).random(len(self.targets))
        rows = np.flatnonzero(draws < SHOWN_ROWS / self.whole_rows)
        return rows[np.argsort(self._cell[rows], kind="stable")]

    @property
    def shown(self) -> Rows:
        """The rows whose weights are kept: all of a whole log, and the sample of a part."""
        return self.sampled if self.name else ALL

    def tally(self, values: np.ndarray) -> np.ndarray:
        """What is kept of a number for each row: all of them for a whole log, else their sums by cell."""
        return np.bincount(self._cell, values) if self.name else values

    def as_training_set(self) -> TrainingSet:
        """Networks know no fixed effects, so those of a linear fit are taken out of their targets.

        Not over time: there a period's mean is mostly that of the states, which a linear fit would misjudge.
        """
        design, targets = self.design, self.targets
        if self.groupings and self.observed.any() and not self.log.sequential:
            own = np.hstack([design.actions, design.features[:, :LINEAR]], dtype=np.float64)
            raw = np.hstack([own, design.neighbours.mean(own).reshape(len(own), -1)])
            x, known = (
                self.effects.within(raw),
                np.nan_to_num(targets - np.nanmean(targets[self.observed > 0], axis=0)),
            )
            slopes = np.linalg.solve(
                (x.T * self.observed) @ x + np.eye(x.shape[1]), (x.T * self.observed) @ known
            )
            targets = targets - self.lasting_effects(known - (raw - raw.mean(axis=0)) @ slopes)
        return TrainingSet(design, targets, self.log.actions, self.part.episodes[self.log.episode])

    def knows(self, key: Any) -> bool:
        return key in self._kept

    def once(self, key: Any, make: Callable[[], Answer]) -> Answer:
        """A whole log is visited by several steps, which need not repeat this."""
        if key not in self._kept:
            self._kept[key] = make()
        return self._kept[key]


class Census(NamedTuple):
    rows: int
    weight: float
    observed: float
    not_binary: int
    """How many known outcomes are neither 0 nor 1."""

    @classmethod
    def of(cls, section: Section) -> Self:
        known = section.targets[section.observed > 0, 0]
        weights = float(section.design.weight.sum()), float(section.observed.sum())
        return cls(len(section.design.order), *weights, int(((known != 0) & (known != 1)).sum()))


@dataclass(frozen=True, eq=False)
class Sections:
    data: Dataset
    sample: Section
    sample_dependence: Dependence
    training_set: TrainingSet
    census: Census
    unit_weights: np.ndarray
    dependence: Dependence
    """Of what `Section.tally` returns, laid end to end."""
    options: Options
    lay_out: Callable[[Part], Section] | None = None

    @classmethod
    def of(
        cls,
        data: Dataset,
        task: Callable[[Log], Task],
        options: Options,
        folds: int = FOLDS,
    ) -> Self:
        """A large log's blocks are its episodes."""
        dependence = data.assignment.dependence
        # A stream of their own gives a log the same folds, whether it is whole or in parts.
        log, (rows, _, episodes), rng = data.sample(), data.extent, options.rng("folds")
        if not data.is_large:
            section = Section(
                data.sample_part, *_design(log, dependence, task, options, rng, folds), dependence.block, rows
            )
            return cls.whole(data, section, dependence, options)
        quiet = options.portable() if log.neighbours.kinds else replace(options.portable(), neighbours="none")
        mean_weight = float(log.weight[log.known].mean()) if log.known.any() else 1.0
        lay_out = _LayOut(
            task,
            quiet,
            rows,
            units_with_effects(len(data.unit_ids), rows),
            mean_weight,
            np.zeros(episodes, np.int8),
        )
        sample = lay_out(data.sample_part)
        wanted = min(TRAINING_ROWS, TRAINING_EDGES * len(log) / max(sample.design.neighbours.members.nnz, 1))
        survey = partial(_survey, wanted * len(log) / max(len(sample.design.order) * rows, 1), quiet)
        some, counts, unit_weights, cells = zip(
            *data.map(partial(_visit, lay_out, survey), options, "Sampling neighbourhoods"), strict=True
        )
        training_set = TrainingSet.joined([each for each in some if each is not None], folds, rng)
        lay_out = replace(lay_out, fold=training_set.folds(episodes))
        sample = replace(
            sample, design=replace(sample.design, fold=lay_out.folds(data.sample_part)), name=" sample"
        )
        episode, cluster, shown = map(np.concatenate, zip(*cells, strict=True))
        by_cell = replace(
            dependence,
            block=episode,
            cluster=factorise(cluster)[0] if len(cluster) else None,
            weighed=np.repeat(np.arange(len(shown)), shown),
        )
        by_row = Dependence("episodes", log.episode, log.cluster)
        return cls(
            data,
            sample,
            by_row,
            training_set,
            merged(counts),
            reduce(np.add, unit_weights),
            by_cell,
            options,
            lay_out,
        )

    @classmethod
    def whole(cls, data: Dataset, section: Section, dependence: Dependence, options: Options) -> Self:
        return cls(
            data,
            section,
            dependence,
            section.as_training_set(),
            Census.of(section),
            section.design.unit_weights,
            dependence,
            options,
        )

    def map(self, task: Callable[[Section], Answer], doing: str) -> Iterator[Answer]:
        """`task` may be sent to a worker, so it must not hold the log."""
        if self.lay_out is None:
            return map(task, [self.sample])
        return self.data.map(partial(_visit, self.lay_out, task), self.options, doing)


def merged(records: Sequence[Record]) -> Record:
    """The sections' named tuples as one: arrays are laid end to end, and numbers are added."""
    if len(records) == 1:
        return records[0]
    fields: list[Any] = [
        np.concatenate(each) if np.ndim(each[0]) else sum(each) for each in zip(*records, strict=True)
    ]
    return type(records[0])(*fields)


def _design(
    log: Log,
    dependence: Dependence,
    task: Callable[[Log], Task],
    options: Options,
    rng: np.random.Generator,
    folds: int = FOLDS,
) -> tuple[Design, np.ndarray, tuple[np.ndarray, ...]]:
    features, targets, counted, carried, groupings = task(log)
    design = Design.of(log, dependence, options.neighbours, options.hops, rng, counted, folds)
    recurring = any(each is log.unit for each in groupings)  # fixed effects leave random ones nothing
    design = (
        replace(design, units=0, repeats=design.units) if recurring else replace(design, repeats=design.units)
    )
    return replace(design, features=features, carried=carried), targets, groupings


@dataclass(frozen=True, eq=False)
class _LayOut:
    """Makes a part's section, with the whole log's numbering, weights and folds."""

    task: Callable[[Log], Task]
    options: Options
    rows: int
    units: int
    mean_weight: float
    fold: np.ndarray

    def __call__(self, part: Part) -> Section:
        log = part.log
        design, targets, groupings = _design(
            log, Dependence("episodes", log.episode), self.task, self.options, self.options.rng("fit")
        )
        weight = (design.weight > 0) * log.weight / self.mean_weight
        design = replace(
            design,
            unit=part.units[log.unit],
            units=self.units,
            repeats=self.units,
            weight=weight,
            fold=self.folds(part),
        )
        return Section(
            part, design, targets, groupings, log.episode, self.rows, f" from episode {part.episodes[0]}"
        )

    def folds(self, part: Part) -> np.ndarray:
        return self.fold[part.episodes][part.log.episode]


def _visit(lay_out: Callable[[Part], Section], task: Callable[[Section], Answer], part: Part) -> Answer:
    return task(lay_out(part))


def _survey(
    share: float, options: Options, section: Section
) -> tuple[TrainingSet | None, Census, np.ndarray, tuple[np.ndarray, ...]]:
    """This share of the section's rows, its totals, and its cells with how many shown rows each has."""
    training_set = section.as_training_set().thinned(share, options.rng("excerpt" + section.name))
    shown = section.tally(np.isin(np.arange(len(section.targets)), section.sampled)).astype(int)
    return training_set, Census.of(section), section.design.unit_weights, (*section.part.cells(), shown)
