"""The correction of a fitted Q for earlier actions that the state does not show.

For any Q, the value's error is Σₜ γᵗ E^π δₜ, with δ the temporal-difference residual. The weights match the
policy's states, but leave each row its logged past. Local projections of δ on earlier actions give the rest
(Farias, Li, Peng and Zheng 2022).
"""

from typing import NamedTuple, Self

import numpy as np

from knockon.inference.influence import BIAS, Influence, Source
from knockon.nuisance.carry_over import LONGEST, Sums, window_edges
from knockon.nuisance.design.sections import Section
from knockon.nuisance.dynamics.innovations import Innovations
from knockon.nuisance.dynamics.panel import Panel
from knockon.nuisance.q_function.process import Process, Setting

WIDEST = 32
"""The most features that serve as controls."""
RUN_IN = 2000
"""After so many steps every window is full."""


class Past(NamedTuple):
    """Sums that add across sections."""

    sums: list[Sums]
    """For δ's two parts, the reward's and the move's: the noise of one would hide the other."""
    weighted: np.ndarray
    """Under the policy's weights: of the innovations, and their windows."""

    @classmethod
    def of(
        cls,
        innovations: Innovations,
        section: Section,
        process: Process,
        residuals: np.ndarray,
        weight: np.ndarray,
    ) -> Self:
        design, ones = section.design, np.ones((len(weight), 1))
        windows = innovations.windows(section.log, design)
        columns = np.hstack([ones, design.actions, design.features[:, :WIDEST], windows])
        sums = innovations.sums(section, columns, Panel.of(section, process.earns, residuals))
        return cls(sums, weight @ np.hstack([innovations.own(design.features, design.actions), windows]))

    def plus(self, other: Self) -> Self:
        return type(self)(list(map(Sums.plus, self.sums, other.sums)), self.weighted + other.weighted)

    def correction(self, innovations: Innovations, setting: Setting, like: Influence) -> Influence:
        """In discounted sums of standard rewards, on the cells of `like`."""
        actions, logged = np.split(self.weighted, [innovations.families])
        steps = np.arange(min(setting.steps or RUN_IN, RUN_IN))
        shares = setting.discount**steps / setting.span
        shares[-1] += 1 - shares.sum()
        if setting.horizon.average:
            shares = steps == steps[-1]
        wanted = shares @ innovations.in_windows(np.tile(actions, (len(steps), 1)), steps, steps)
        found = list(map(innovations.project, self.sums))
        gap = np.pad(wanted - logged, (found[0].whitening.shape[1] - len(logged), 0))
        doubts = np.reshape([each.doubt(gap) for each in found], (len(found), innovations.families, -1))
        spare = len(window_edges(1, LONGEST)) - doubts.shape[-1]  # another policy may remember fewer steps
        errors = {
            Source("past"): np.sum([each.noise(gap) for each in found], axis=0),
            BIAS: np.pad(doubts, ((0, 0), (0, 0), (0, spare))).ravel(),
        }
        return Influence(sum(each.coefficients @ gap for each in found), 0 * like.by_cell, errors)
