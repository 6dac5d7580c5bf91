"""The doubly robust correction of a rollout: each equation's residuals, weighted to where the policy goes.

θ = rollout + Σⱼ Σᵢ αⱼ(Zᵢ)·eⱼᵢ, over the outcome and each state j. The weights αⱼ balance Σₜ λⱼ(t)·(the
policy's columns at step t, less the log's), where the costate λⱼ(t) is what a unit more of target j at that
step would add to the value. This is the efficient score of Kallus and Uehara (2020), with the value function
made linear. Earlier actions are among the columns, so the correction holds where the state is not Markov too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, NamedTuple, Self

import numpy as np

from knockon.estimators.rollout.linear import Linear
from knockon.estimators.rollout.model import Model
from knockon.estimators.rollout.residuals import Equations, Weights
from knockon.inference.folds import FOLDS
from knockon.inference.influence import BIAS, Influence, Source
from knockon.inference.reach import PLAIN, chance_of_an_effect
from knockon.inference.variance import variance_of
from knockon.nuisance.carry_over import CarryOver, Sums
from knockon.nuisance.design.sections import merged
from knockon.nuisance.dynamics.innovations import Innovations
from knockon.nuisance.outcome import OutcomeFit
from knockon.nuisance.riesz import Representer, Riesz

FIT_ERROR = 0.01
"""About what a network leaves of a target with no noise, relative to the target's spread."""


class Aim(NamedTuple):
    """What one policy's weights must match."""

    linear: Linear
    gaps: np.ndarray
    """Steps × (the regression's columns, the windows)."""
    costates: np.ndarray
    moved: np.ndarray
    """Steps × states: how far they are from their logged values."""
    drift: np.ndarray
    """For each target: what the rollouts' residuals added to the value, beyond the logged ones."""


class Correction(NamedTuple):
    influence: Influence
    by_step: np.ndarray
    """The part of it that carry-over makes, at each step."""


@dataclass(frozen=True, eq=False)
class Corrector:
    equations: Equations
    riesz: list[Riesz]
    carry_over: list[CarryOver]
    like_outcome: np.ndarray
    """The squared correlation of a residual with the outcome's. These three have an entry for each target."""

    @classmethod
    def fit(cls, fit: OutcomeFit, innovations: Innovations, residuals: np.ndarray) -> Self:
        """The `residuals` are those of a sample."""
        equations = Equations(fit.regression, fit.exact, innovations)
        by_section = fit.sections.map(equations.sums, "Tracing earlier actions")
        sums = reduce(lambda some, others: list(map(Sums.plus, some, others)), by_section)
        return cls(
            equations,
            [Riesz(replace(fit, output=output, discord=0.0)) for output in range(len(fit.priors))],
            list(map(innovations.project, sums)),
            _like_the_first(residuals),
        )

    @property
    def plain_lags(self) -> int:
        """The likeliest time scale of the carry-over that is beyond doubt, in steps."""
        edges, found = (
            self.equations.innovations.edges,
            (each for target in self.felt for each in target.reaches),
        )
        return max(
            (int(edges[each.chances.argmax()]) for each in found if each.chances.sum() > PLAIN), default=0
        )

    @property
    def felt(self) -> list[CarryOver]:
        """Where there is next to no noise, the fit's own small errors pass for carry-over."""
        pairs = zip(self.carry_over, self.equations.regression.scale, strict=True)
        return [each for each, scale in pairs if each.size > FIT_ERROR * scale]

    def aim(self, linear: Linear, gaps: Mapping[int, Any], model: Model) -> Aim:
        """`gaps` are those of `Returns`."""
        weights = model.step_weights
        innovations, width = self.equations.innovations, len(self.equations.exact)
        widths = [width, innovations.families, len(linear.earns), len(linear.earns)]
        means, steps = np.zeros((len(weights), sum(widths))), np.arange(len(weights))
        for time, each in gaps.items():
            means[time] = each[:-1] / (each[-1] or 1)
        columns, actions, moved, drifts = np.split(means, np.cumsum(widths[:-1]), axis=1)
        windows, costates = innovations.in_windows(actions, steps, steps), linear.costates(weights)
        if model.horizon.average:  # the policy has been followed for ever, however short the run-up
            windows[:] = np.repeat(weights @ actions, len(innovations.edges) - 1)
        return Aim(
            linear,
            np.hstack([columns, windows]),
            costates,
            moved,
            np.append(0, (costates[:, 1:] * drifts).sum(axis=0)),
        )

    def linear_part(self, aim: Aim) -> np.ndarray:
        """For each fit: how far its slopes move the value, to first order."""
        regression = self.equations.regression
        wanted = aim.gaps[:, : regression.width].T @ aim.costates * regression.scale
        return np.tensordot(regression.slopes, wanted, 2)

    def balance(self, target: int, gap: np.ndarray) -> Representer:
        """`gap` is the sum that the weights must give each of the regression's columns."""
        riesz = self.riesz[target]
        return riesz.solve(np.tile(gap / FOLDS, (FOLDS, 1)), np.zeros(riesz.fit.design.units))

    def correct(self, aims: Mapping[str, Aim], rare_size: float) -> dict[str, Correction]:
        rows = self.riesz[0].fit.sections.census.observed
        exact, weights, errors = self.equations.exact, {}, {}
        projected = np.append(exact, np.ones(next(iter(aims.values())).gaps.shape[1] - len(exact), bool))
        for name, aim in aims.items():
            wanted = aim.costates.T @ aim.gaps
            solved = [self.balance(target, gap[: len(exact)]) for target, gap in enumerate(wanted)]
            pairs = list(zip(self.carry_over, wanted[:, projected], strict=True))
            weights[name] = Weights(
                np.array([each.slopes for each in solved]),
                np.array([each.refit[0] for each in solved]),
                np.array([each.refit[1] for each in solved]),
                np.array([carry_over.weights(gap) for carry_over, gap in pairs]),
                aim.costates[:, 0].sum() / rows,
            )
            errors[name] = [
                np.append(riesz.bias(each), carry_over.doubt(gap))
                for riesz, each, (carry_over, gap) in zip(self.riesz, solved, pairs, strict=True)
            ]
        coefficients = np.array([each.coefficients for each in self.carry_over])
        found = self.riesz[0].fit.sections.map(
            partial(self.equations.weigh, weights, coefficients), "Correcting the rollouts"
        )
        corrections = {}
        for (name, aim), sums in zip(aims.items(), map(merged, zip(*found, strict=True)), strict=True):
            by_target = [
                Influence(value, by_cell, {Source(f"bias {target}"): bias})
                for target, (value, by_cell, bias) in enumerate(
                    zip(sums.values.sum(axis=0) - aim.drift, sums.by_cell.T, errors[name], strict=True)
                )
            ]
            shrunk, chances = self._shrinking(aim, by_target)
            whole = Influence(
                sums.values.sum() - aim.drift.sum(),
                sums.by_cell.sum(axis=1),
                {BIAS: np.concatenate(list(map(np.multiply, errors[name], np.sqrt(chances))))},
                sums.shown * rare_size,
            )
            corrections[name] = Correction(
                whole + shrunk, aim.linear.outcomes(aim.gaps[:, projected] @ coefficients.T)
            )
        return corrections

    def _shrinking(self, aim: Aim, by_target: list[Influence]) -> tuple[Influence, np.ndarray]:
        """Takes off the share 1 − p of what reaches the value through each state, with p the chance that it
        is moved; and gives p for each target.

        All of its noise stays in the interval, and so does the spread p·(1 − p) between the two answers. Its
        squared bias counts with the chance p. The effect on the outcome is never shrunk, so neither is that
        on a state as far as it is the outcome under another name.
        """
        linear, dependence, weights = aim.linear, self.riesz[0].fit.sections.dependence, aim.costates[:, 0]
        pushes, found = linear.pushes(aim.moved), Influence(0.0, 0 * by_target[0].by_cell)
        through = np.bincount(linear.state, (aim.costates[:, 1:] * pushes).sum(axis=0))
        chances, corrected = np.ones((2, len(through)))
        for state in range(len(through) if aim.moved.any() else 0):
            targets = 1 + np.flatnonzero(linear.state == state)
            own = sum((by_target[at] for at in targets), found)
            corrected[state], error = own.value, variance_of(own, dependence)
            if error and error.variance:
                whole = (through[state] + own.value) / np.sqrt(error.variance)
                chance = chance_of_an_effect(
                    np.hstack([whole, *(self.riesz[at].plain_effects for at in targets)])
                )
                chances[state] = chance + (1 - chance) * self.like_outcome[targets].max()
        damped = linear.damped(chances).costates(weights)[:, 1:]
        parts = np.bincount(linear.state, (damped * pushes).sum(axis=0)) + corrected
        shrunk = found - float((1 - chances) @ parts)
        spread = np.sqrt(chances * (1 - chances)) * parts
        return shrunk.with_error(Source("unmoved"), spread), np.append(1, chances[linear.state])


def _like_the_first(residuals: np.ndarray) -> np.ndarray:
    complete = residuals[np.isfinite(residuals).all(axis=1)]
    squares = (complete**2).sum(axis=0)
    return (complete[:, 0] @ complete) ** 2 / (squares[0] * squares + 1e-300)
