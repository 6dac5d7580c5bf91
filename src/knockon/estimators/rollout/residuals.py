"""Passes over the held-out residuals of every equation: the outcome's, and each state's."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from knockon.nuisance.carry_over import Sums
from knockon.nuisance.design.batches import Batch
from knockon.nuisance.design.sections import Section
from knockon.nuisance.dynamics.innovations import Innovations
from knockon.nuisance.dynamics.panel import Panel
from knockon.nuisance.outcome import OutcomeModel


class Weights(NamedTuple):
    """For one policy. Each array has a row for each target."""

    slopes: np.ndarray
    """Of the Riesz weights, on the regression's columns, beyond what balances the exact ones."""
    refit: np.ndarray
    """With `effects`: the weights that the regression itself gives, for what those leave."""
    effects: np.ndarray
    carried: np.ndarray
    """On the exact columns and the windows."""
    even: float
    """What the rollouts count each logged outcome for."""


class Weighed(NamedTuple):
    values: np.ndarray
    """Sections × targets."""
    by_cell: np.ndarray
    """Cells × targets."""
    shown: np.ndarray
    """The whole weight on some rows' outcomes."""


@dataclass(frozen=True, eq=False)
class Equations:
    regression: OutcomeModel
    exact: np.ndarray
    innovations: Innovations

    def sums(self, section: Section) -> list[Sums]:
        """For each target's local projection."""
        alike, columns, _ = self._sweep(section, np.zeros((0, self.regression.width)))
        found: dict[int, Sums] = {}
        for targets, panel in alike:
            found |= dict(zip(targets, self.innovations.sums(section, columns, panel), strict=True))
        return [found[target] for target in range(len(found))]

    def weigh(
        self, weights: Mapping[str, Weights], projections: np.ndarray, section: Section
    ) -> list[Weighed]:
        """`projections` give what earlier actions explain of each residual, which is then no noise."""
        matrix = np.array([(each.slopes, each.refit) for each in weights.values()])
        alike, columns, fitted = self._sweep(section, matrix.reshape(-1, self.regression.width))
        found, explained = [], columns @ projections.T
        for each, (riesz, refit) in zip(
            weights.values(), fitted.reshape(*matrix.shape[:-1], -1), strict=True
        ):
            values, by_row, on_outcomes = (
                np.zeros(len(riesz)),
                np.zeros(explained.shape),
                each.even * section.observed,
            )
            lasting = each.effects[:, section.design.unit] if each.effects.size else 0
            for targets, group in alike:
                fixed, residuals = group.fixed, group.residuals
                projecting = group.demeaned(group.demeaned(columns @ each.carried[targets].T))
                correcting, carried = (
                    fixed.within(riesz[targets].T) + projecting,
                    fixed.within(explained[:, targets]),
                )
                values[targets] = fixed.weight @ (correcting * residuals)
                whole = (correcting + fixed.within((refit + lasting)[targets].T)) * fixed.weight[:, None]
                by_row[:, targets] = whole * (residuals - carried)
                if targets[0] == 0:
                    by_row[:, 0] -= on_outcomes * carried[:, 0] * each.carried.any()
                    on_outcomes = on_outcomes + whole[:, 0]
            found.append(
                Weighed(
                    values[None],
                    np.column_stack(list(map(section.tally, by_row.T))),
                    on_outcomes[section.shown],
                )
            )
        return found

    def _sweep(
        self, section: Section, matrix: np.ndarray
    ) -> tuple[list[tuple[list[int], Panel]], np.ndarray, np.ndarray]:
        """The residuals, of the targets that are known on the same rows; the exact columns and the windows;
        and `matrix` times the regression's columns."""
        design, regression, targets = section.design, self.regression, section.targets
        residuals, exact = np.zeros(targets.shape), np.zeros((len(targets), self.exact.sum()), np.float32)
        fitted = np.zeros((len(matrix), len(targets)), np.float32)

        def visit(fold: int, batch: Batch) -> None:
            columns = regression.columns(
                fold, batch, design.features[batch.nodes], design.actions[batch.nodes]
            )
            residuals[batch.rows] = np.nan_to_num(targets[batch.rows] - regression.read(fold, batch, columns))
            exact[batch.rows], fitted[:, batch.rows] = columns[:, self.exact], matrix @ columns.T

        list(design.each_batch(visit))
        known, alike = np.isfinite(targets), dict[bytes, list[int]]()
        for target, rows in enumerate(known.T):
            alike.setdefault(rows.tobytes(), []).append(target)
        groups = [
            (some, Panel.of(section, design.weight * known[:, some[0]], residuals[:, some]))
            for some in alike.values()
        ]
        return groups, np.hstack([exact, self.innovations.windows(section.log, design)]), fitted
