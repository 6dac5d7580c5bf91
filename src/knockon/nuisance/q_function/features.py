"""The columns in which a policy's Q and its visitation weights are both linear."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from knockon.data.codes import hashed
from knockon.nuisance.basis import Basis
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.design.batches import Batch
from knockon.nuisance.kernel import RandomFeatures
from knockon.nuisance.networks import Networks
from knockon.nuisance.outcome import SAMPLE
from knockon.nuisance.q_function.network import fit_q
from knockon.nuisance.q_function.process import Process, progress

LEARNED = 0.1
"""The scale of the network's columns. The fixed basis extrapolates better, so it is shrunk less."""
MOST_CELLS = 300
ROWS_PER_CELL = 5
MOST_MARKED_STEPS = 100
WAVES = 256


class Acting(NamedTuple):
    """One way for all rows to act."""

    actions: np.ndarray
    """Encoded."""
    ahead: np.ndarray
    """On a graph, the rewards that `Lookahead` foresees after them."""


@dataclass(frozen=True, eq=False)
class QBasis:
    """A fixed basis and the Q network's last layer; for a small table of states, a mark for each cell.

    Even and odd folds each have columns of their own, from a network fitted on the others. Features that
    have seen a row's noise would bias the value by about its standard error.
    """

    smooth: tuple[Basis, Networks] | None
    """None where the cells say everything."""
    table: np.ndarray
    """The hashes of the states that have cells, in order."""
    span: int
    """Where the step is a feature: the steps over which it runs."""
    steps: int
    """How many steps have a mark of their own."""
    crossed: int
    """How many columns have a slope of their own at each of those steps."""
    dated: bool
    """Whether the policy depends on the step."""

    @classmethod
    def fit(
        cls,
        design: Design,
        process: Process,
        drawn: list[np.ndarray],
        dated: bool,
        multiple: float,
        rng: np.random.Generator,
    ) -> Self:
        """From the sample of a log that is a `multiple` of it."""
        rows, table = (
            int(len(design.order) * multiple),
            np.unique(hashed(process.states.T, len(process.step))),
        )
        tabular = design.discrete and not design.neighbours.kinds and not design.units
        if not tabular or not can_mark(len(table), design, rows):
            table = table[:0]
        steps = (process.steps or 0) * process.timed
        span, smooth = steps or (int(process.step.max()) + 1) * dated, None
        if span or not len(table):
            design = _with_step(design, process, span)
            smooth = basis_for(design, process), fit_q(design, process, drawn, rng)
        steps *= steps <= MOST_MARKED_STEPS
        crossed = min(MOST_CELLS, rows // (2 * ROWS_PER_CELL)) // steps if dated and steps else 0
        return cls(smooth, table, span, steps, crossed, dated)

    def on(self, design: Design, process: Process) -> "Columns":
        keys = hashed(process.states.T if len(self.table) else [], len(process.step))
        state = np.where(np.isin(keys, self.table), np.searchsorted(self.table, keys), -1)
        return Columns(self, _with_step(design, process, self.span), state, process.step)


@dataclass(frozen=True, eq=False)
class Columns:
    """A basis on some rows."""

    basis: QBasis
    design: Design
    state: np.ndarray
    step: np.ndarray
    kernel: RandomFeatures | None = None

    @property
    def dated(self) -> bool:
        return self.basis.dated

    @property
    def marks(self) -> int:
        """How many of the last columns are indicators, which need no shrinking."""
        return 0 if self.kernel else self._cells + self.basis.steps

    @property
    def _cells(self) -> int:
        return len(self.basis.table) * (self.design.actions.shape[1] + 1)

    def __call__(self, fold: int, batch: Batch, acting: Acting) -> np.ndarray:
        """Rows × columns, the constant first."""
        actions = acting.actions[batch.nodes]
        if self.kernel:
            return self.kernel.with_constant(self.embed(batch, actions))
        rows, own = batch.rows, actions[: len(batch.rows)]
        cell = self.state[rows] * (own.shape[1] + 1) + own @ np.arange(1, own.shape[1] + 1)
        cells, steps = (
            cell[:, None] == np.arange(self._cells),
            self.step[rows, None] == np.arange(self.basis.steps),
        )
        smooth = self._smooth(fold % 2, batch, actions)
        telling = (cells if self._cells else smooth[:, 1:])[:, None, : self.basis.crossed]
        crossed = (steps[:, :, None] * telling).reshape(len(rows), -1)
        return np.hstack([smooth, acting.ahead[rows], crossed, cells, steps], dtype=np.float64)

    def embed(self, batch: Batch, actions: np.ndarray) -> np.ndarray:
        states, smooth = self.design.features[batch.nodes], self.basis.smooth
        return smooth[1].embed(0, batch, states, actions) if smooth else np.hstack([states, actions])

    def _smooth(self, half: int, batch: Batch, actions: np.ndarray) -> np.ndarray:
        if self.basis.smooth is None:
            return np.ones((len(batch.rows), 1))
        (basis, networks), features = self.basis.smooth, self.design.features[batch.nodes]
        layer = networks.last_layer(half, batch, features, actions)
        learned = np.zeros((len(layer), 2, 1 + layer.shape[1]), np.float32)
        learned[:, half, 0], learned[:, half, 1:] = 1, LEARNED * layer
        return basis.expand(batch, features, actions, learned.reshape(len(layer), -1))


class KernelBasis(NamedTuple):
    """Random features of what the Q network reads: the test functions of an RKHS (Uehara, Huang and Jiang
    2020)."""

    basis: QBasis
    kernel: RandomFeatures

    @classmethod
    def fit(cls, columns: Columns, batch: Batch, rng: np.random.Generator) -> Self:
        spread = columns.embed(batch, columns.design.actions[batch.nodes]).std(axis=0)
        return cls(
            columns.basis,
            RandomFeatures.draw(np.where(spread > 1e-6, spread, 1) * np.sqrt(len(spread)) / 2, WAVES, rng),
        )

    def on(self, design: Design, process: Process) -> Columns:
        return replace(self.basis.on(design, process), kernel=self.kernel)


def can_mark(states: int, design: Design, rows: int) -> bool:
    """Whether each pair of state and label can have a column."""
    return states * (design.actions.shape[1] + 1) <= min(MOST_CELLS, rows / ROWS_PER_CELL)


def _with_step(design: Design, process: Process, span: int) -> Design:
    return (
        replace(design, features=np.hstack([design.features, progress(process.step, span)]))
        if span
        else design
    )


def basis_for(design: Design, process: Process) -> Basis:
    rows = design.order[:: -(-len(design.order) // SAMPLE)]
    sampled = (design.features, design.actions, process.reward[:, None], design.size)
    features, actions, reward, size = (values[rows] for values in sampled)
    return Basis.fit(features, actions, reward, size, design.discrete, design.deep)
