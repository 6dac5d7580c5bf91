"""The correction of a fitted Q for earlier actions that the state does not show.

For any Q, the value's error is Σₜ γᵗ E^π δₜ, with δ the temporal-difference residual. Local projections of
δ on the actions less their chances give that mean with no model (Farias, Li, Peng and Zheng 2022). They hold
no state fixed, since where the policy takes the states is known only from the fit that is in doubt.
"""

from typing import NamedTuple, Self

import numpy as np

from knockon.data.history import predecessors, series
from knockon.inference.influence import BIAS, Influence, Source
from knockon.inference.reach import PLAIN
from knockon.nuisance.carry_over import LONGEST, Sums, window_edges, window_means
from knockon.nuisance.design.sections import Section
from knockon.nuisance.dynamics.innovations import Innovations
from knockon.nuisance.dynamics.panel import Panel
from knockon.nuisance.q_function.process import Process, Setting

RUN_IN = 2000
"""After so many steps every window is full."""


class Past(NamedTuple):
    """Sums that add across sections."""

    sums: list[Sums]
    """For δ's two parts, the reward's and the move's: the noise of one would hide the other."""
    weighted: np.ndarray
    """Under the policy's weights: of the innovations."""

    @classmethod
    def of(
        cls,
        innovations: Innovations,
        section: Section,
        process: Process,
        residuals: np.ndarray,
        weight: np.ndarray,
    ) -> Self:
        design, log = section.design, section.log
        own = innovations.own(design.features, design.actions)
        columns = np.hstack(
            [np.ones((len(own), 1)), _lags(innovations, own, *series(predecessors(log), log.unit))]
        )
        return cls(
            innovations.sums(section, columns, Panel.of(section, process.earns, residuals)), weight @ own
        )

    def plus(self, other: Self) -> Self:
        return type(self)(list(map(Sums.plus, self.sums, other.sums)), self.weighted + other.weighted)

    def is_plain(self, innovations: Innovations) -> bool:
        """Whether earlier actions move the reward, beyond doubt."""
        found = innovations.project(self.sums[0])
        return found.chance > PLAIN and found.is_felt(1)

    def correction(self, innovations: Innovations, setting: Setting, like: Influence) -> Influence:
        """In discounted sums of standard rewards, on the cells of `like`."""
        steps = np.arange(min(setting.steps or RUN_IN, RUN_IN))
        shares = setting.discount**steps / setting.span
        shares[-1] += 1 - shares.sum()
        if setting.horizon.average:
            shares = steps == steps[-1]
        wanted = shares @ _lags(innovations, np.tile(self.weighted, (len(steps), 1)), steps, steps)
        found = list(map(innovations.project, self.sums))
        gap = np.append(0, wanted)
        doubts = np.reshape([each.doubt(gap) for each in found], (len(found), innovations.families, -1))
        spare = len(window_edges(1, LONGEST)) - doubts.shape[-1]  # another policy may remember fewer steps
        values, noise = zip(*(each.through_windows(gap) for each in found), strict=True)
        errors = {
            Source("past"): np.sum(noise, axis=0),
            BIAS: np.pad(doubts, ((0, 0), (0, 0), (0, spare))).ravel(),
        }
        return Influence(float(np.dot(values, [each.is_felt(1) for each in found])), 0 * like.by_cell, errors)


def _lags(innovations: Innovations, values: np.ndarray, order: np.ndarray, age: np.ndarray) -> np.ndarray:
    """Each lag that Q sees, the present included, and then the windows."""
    seen = window_means(values, order, age, np.arange(1, innovations.edges[0] + 1))
    return np.hstack([values, seen, innovations.in_windows(values, order, age)])
