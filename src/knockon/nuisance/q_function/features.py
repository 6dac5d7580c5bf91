"""The columns in which a policy's Q and its visitation weights are both linear."""

from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from knockon.estimators.one_shot.ratios import WAVES
from knockon.nuisance.basis import Basis
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.design.batches import Batch
from knockon.nuisance.networks import Networks
from knockon.nuisance.outcome import SAMPLE
from knockon.nuisance.q_function.network import fit_q
from knockon.nuisance.q_function.process import Process, progress

LEARNED = 0.1
"""The scale of the network's columns. The fixed basis extrapolates better, so it is shrunk less."""
MOST_CELLS = 300
ROWS_PER_CELL = 5
MOST_MARKED_STEPS = 100


class Columns(Protocol):
    @property
    def marks(self) -> int:
        """How many of the last columns are indicators, which need no shrinking."""

    def __call__(self, fold: int, batch: Batch, actions: np.ndarray) -> np.ndarray:
        """Rows × columns, the constant first, from the encoded actions of the piece's nodes."""


@dataclass(frozen=True, eq=False)
class QFeatures:
    """A fixed basis and the Q network's last layer; for a small table of states, a mark for each cell.

    Even and odd folds each have columns of their own, from a network fitted on the others. Features that
    have seen a row's noise would bias the value by about its standard error.
    """

    design: Design
    smooth: tuple[Basis, Networks] | None
    """None where the cells say everything."""
    state: np.ndarray
    cells: int
    step: np.ndarray
    steps: int
    """How many steps have a mark of their own."""
    crossed: int
    """How many columns have a slope of their own at each of those steps."""

    @classmethod
    def fit(
        cls,
        design: Design,
        process: Process,
        drawn: list[np.ndarray],
        dated: bool,
        rng: np.random.Generator,
    ) -> Self:
        """`dated` says that the policy depends on the step."""
        rows, state = len(design.order), _distinct(process.states)
        cells = (int(state.max()) + 1) * (design.actions.shape[1] + 1)
        tabular = design.discrete and not design.neighbours.kinds and not design.units
        if not tabular or cells > min(MOST_CELLS, rows / ROWS_PER_CELL):
            cells = 0
        steps = (process.steps or 0) * process.timed
        if steps or dated:
            elapsed = progress(process.step, steps or int(process.step.max()) + 1)
            design = replace(design, features=np.hstack([design.features, elapsed]))
        smooth = None
        if not cells or steps or dated:
            smooth = basis_for(design, process), fit_q(design, process, drawn, rng)
        steps *= steps <= MOST_MARKED_STEPS
        crossed = min(MOST_CELLS, rows // (2 * ROWS_PER_CELL)) // steps if dated and steps else 0
        return cls(design, smooth, state, cells, process.step, steps, crossed)

    @property
    def marks(self) -> int:
        return self.cells + self.steps

    def __call__(self, fold: int, batch: Batch, actions: np.ndarray) -> np.ndarray:
        rows, own = batch.rows, actions[: len(batch.rows)]
        cell = self.state[rows] * (own.shape[1] + 1) + own @ np.arange(1, own.shape[1] + 1)
        cells, steps = cell[:, None] == np.arange(self.cells), self.step[rows, None] == np.arange(self.steps)
        smooth = self._smooth(fold % 2, batch, actions)
        telling = (cells if self.cells else smooth[:, 1:])[:, None, : self.crossed]
        crossed = (steps[:, :, None] * telling).reshape(len(rows), -1)
        return np.hstack([smooth, crossed, cells, steps], dtype=np.float64)

    def _smooth(self, half: int, batch: Batch, actions: np.ndarray) -> np.ndarray:
        if self.smooth is None:
            return np.ones((len(batch.rows), 1))
        (basis, networks), features = self.smooth, self.design.features[batch.nodes]
        layer = networks.last_layer(half, batch, features, actions)
        learned = np.zeros((len(layer), 2, 1 + layer.shape[1]), np.float32)
        learned[:, half, 0], learned[:, half, 1:] = 1, LEARNED * layer
        return basis.expand(batch, features, actions, learned.reshape(len(layer), -1))


def basis_for(design: Design, process: Process) -> Basis:
    rows = design.order[:: -(-len(design.order) // SAMPLE)]
    sampled = (design.features, design.actions, process.reward[:, None], design.size)
    features, actions, reward, size = (values[rows] for values in sampled)
    return Basis.fit(features, actions, reward, size, design.discrete, design.deep)


@dataclass(frozen=True, eq=False)
class KernelFeatures:
    """Random features of a Gaussian kernel on what the Q network reads: the test functions of an RKHS."""

    features: QFeatures
    frequency: np.ndarray
    phase: np.ndarray
    marks: int = 0

    @classmethod
    def fit(cls, features: QFeatures, batch: Batch, rng: np.random.Generator) -> Self:
        spread = _embed(features, batch, features.design.actions[batch.nodes]).std(axis=0)
        scale = np.where(spread > 1e-6, spread, 1) * np.sqrt(len(spread)) / 2
        return cls(
            features, rng.normal(size=(len(scale), WAVES)) / scale[:, None], rng.uniform(0, 2 * np.pi, WAVES)
        )

    def __call__(self, fold: int, batch: Batch, actions: np.ndarray) -> np.ndarray:
        angles = (_embed(self.features, batch, actions) @ self.frequency + self.phase).astype(np.float32)
        return np.hstack([np.ones((len(angles), 1)), np.cos(angles)])


def _embed(features: QFeatures, batch: Batch, actions: np.ndarray) -> np.ndarray:
    states = features.design.features[batch.nodes]
    if features.smooth is None:
        return np.hstack([states, actions])
    return features.smooth[1].embed(0, batch, states, actions)


def _distinct(states: np.ndarray) -> np.ndarray:
    """Numbers the distinct rows, or gives up once there are too many for a table."""
    code = np.zeros(len(states), int)
    for column in states.T:
        values, rank = np.unique(column, return_inverse=True)
        code = np.unique(code * len(values) + rank, return_inverse=True)[1]
        if code.max() > MOST_CELLS:
            break
    return code
