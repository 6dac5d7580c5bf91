"""The doubly robust correction of a rollout: each equation's residuals, weighted to where the policy goes.

θ = rollout + Σⱼ Σᵢ αⱼ(Zᵢ)·eⱼᵢ, over the outcome and each state j. The weights αⱼ balance Σₜ λⱼ(t)·(the
policy's columns at step t, less the log's), where the costate λⱼ(t) is what a unit more of target j at that
step would add to the value. This is the efficient score of Kallus and Uehara (2020), with the value function
made linear. Earlier actions are among the columns, so the correction holds where the state is not Markov too.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from operator import add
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
from knockon.nuisance.dynamics.transition import Dynamics
from knockon.nuisance.outcome import OutcomeFit, OutcomeModel
from knockon.nuisance.riesz import Representer, Riesz


class Aim(NamedTuple):
    """What one policy's weights must match."""

    linear: Linear
    gaps: np.ndarray
    """Steps × (the regression's columns, the windows)."""
    costates: np.ndarray
    moved: np.ndarray
    """Steps × states: how far they are from their logged values."""
    drifts: np.ndarray
    """The same for what the rollouts' residuals added to them, beyond the logged ones."""


class Moves(NamedTuple):
    """For each state, under one policy."""

    chances: np.ndarray
    """That it is moved at all."""
    parts: np.ndarray
    """What then reaches the value through it."""

    def by_target(self, linear: Linear) -> np.ndarray:
        """The effect on the outcome is never shrunk."""
        return np.append(1, self.chances[linear.state])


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
    targets: list[np.ndarray]
    """Those of each state."""

    @classmethod
    def fit(cls, fit: OutcomeFit, innovations: Innovations, dynamics: Dynamics) -> Self:
        """The `dynamics` are on a sample."""
        equations = Equations(fit.regression, fit.exact, innovations)
        by_section = fit.sections.map(equations.sums, "Tracing earlier actions")
        sums = reduce(lambda some, others: list(map(Sums.plus, some, others)), by_section)
        return cls(
            equations,
            [Riesz(replace(fit, output=output, discord=0.0)) for output in range(len(fit.priors))],
            list(map(innovations.project, sums)),
            _like_the_first(dynamics.targets - dynamics.expected),
            [np.r_[at] for _, at in dynamics.layout.outputs],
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
        pairs = zip(self.carry_over, self.equations.regression.scale, strict=True)
        return [each for each, scale in pairs if each.is_felt(scale)]

    @cached_property
    def regression(self) -> OutcomeModel:
        """With the slopes that it has once the windows are held fixed.

        A state stands in for earlier actions, and so seems to last longer than a push on it would.
        """
        regression, exact = self.equations.regression, np.flatnonzero(self.equations.exact)
        slopes = regression.slopes.copy()
        slopes[:, exact] += (
            np.array([each.coefficients[: len(exact)] for each in self.carry_over]).T / regression.scale
        )
        return replace(regression, slopes=slopes)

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
        return Aim(linear, np.hstack([columns, windows]), costates, moved, drifts)

    def linear_part(self, aim: Aim, moves: Moves) -> np.ndarray:
        """For each fit: how far its slopes move the value, to first order."""
        regression = self.equations.regression
        wanted = (
            aim.gaps[:, : regression.width].T @ aim.costates * regression.scale * moves.by_target(aim.linear)
        )
        return np.tensordot(regression.slopes, wanted, 2)

    def balance(self, target: int, gap: np.ndarray) -> Representer:
        """`gap` is the sum that the weights must give each of the regression's columns."""
        riesz = self.riesz[target]
        return riesz.solve(np.tile(gap / FOLDS, (FOLDS, 1)), np.zeros(riesz.fit.design.units))

    def moves(self, aims: Mapping[str, Aim]) -> dict[str, Moves]:
        """From rollouts in which every state was free. Those on borrowed residuals have no logged states to
        fall back on."""
        sure = Moves(np.ones(len(self.targets)), np.zeros(len(self.targets)))
        doubted = any(self._chance(state, []) < PLAIN for state in range(len(sure.chances)))
        some = {name: aim for name, aim in aims.items() if doubted and aim.moved.any()}
        weighed = self._weighed(some) if some else {}
        return {
            name: self._moves(aim, weighed[name][0]) if name in some else sure for name, aim in aims.items()
        }

    def correct(
        self, aims: Mapping[str, Aim], moves: Mapping[str, Moves], rare_size: float
    ) -> dict[str, Correction]:
        """A state's correction counts with the chance p that it is moved, and so does its squared bias.

        All of its noise stays in the interval, and so does the spread p·(1 − p) between the two answers.
        """
        corrections, coefficients = {}, np.array([each.coefficients for each in self.carry_over])
        for name, (by_target, shown) in self._weighed(aims).items():
            aim, (chances, parts) = aims[name], moves[name]
            shares = moves[name].by_target(aim.linear)
            errors = {
                BIAS: np.concatenate(
                    [each.errors[BIAS] * share**0.5 for each, share in zip(by_target, shares, strict=True)]
                ),
                Source("unmoved"): np.sqrt(chances * (1 - chances)) * parts,
            }
            value, by_cell = (
                shares @ [each.value for each in by_target],
                sum(each.by_cell for each in by_target),
            )
            corrections[name] = Correction(
                Influence(value, np.asarray(by_cell), errors, shown * rare_size),
                aim.linear.outcomes(self._projected(aim.gaps) @ coefficients.T * shares),
            )
        return corrections

    def _projected(self, gaps: np.ndarray) -> np.ndarray:
        """The exact columns and the windows."""
        exact = self.equations.exact
        return gaps[:, np.append(exact, np.ones(gaps.shape[1] - len(exact), bool))]

    def _weighed(self, aims: Mapping[str, Aim]) -> dict[str, tuple[list[Influence], np.ndarray]]:
        """Each target's correction, and the whole weight on some rows' outcomes."""
        rows = self.riesz[0].fit.sections.census.observed
        exact, weights, errors = self.equations.exact, {}, {}
        for name, aim in aims.items():
            wanted = aim.costates.T @ aim.gaps
            solved = [self.balance(target, gap[: len(exact)]) for target, gap in enumerate(wanted)]
            left_to_the_projection = list(map(Riesz.exact_part, self.riesz, wanted[:, : len(exact)]))
            pairs = list(zip(self.carry_over, self._projected(wanted), strict=True))
            weights[name] = Weights(
                np.array([each.slopes for each in solved]) - left_to_the_projection,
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
        weighed = {}
        for (name, aim), sums in zip(aims.items(), map(merged, zip(*found, strict=True)), strict=True):
            values = sums.values.sum(axis=0) - np.append(0, (aim.costates[:, 1:] * aim.drifts).sum(axis=0))
            by_target = zip(values, sums.by_cell.T, errors[name], strict=True)
            weighed[name] = (
                [Influence(value, by_cell, {BIAS: bias}) for value, by_cell, bias in by_target],
                sums.shown,
            )
        return weighed

    def _moves(self, aim: Aim, by_target: list[Influence]) -> Moves:
        linear, dependence = aim.linear, self.riesz[0].fit.sections.dependence
        pushes = linear.pushes(aim.moved)
        through = np.bincount(linear.state, (aim.costates[:, 1:] * pushes).sum(axis=0))
        chances, corrected = np.ones((2, len(through)))
        for state, targets in enumerate(self.targets):
            own = reduce(add, (by_target[at] for at in targets))
            corrected[state], error = own.value, variance_of(own, dependence)
            if error and error.variance:
                chances[state] = self._chance(state, [(through[state] + own.value) / np.sqrt(error.variance)])
        damped = linear.damped(chances).costates(aim.costates[:, 0])[:, 1:]
        return Moves(chances, np.bincount(linear.state, (damped * pushes).sum(axis=0)) + corrected)

    def _chance(self, state: int, further: list[float]) -> float:
        """That a state is moved, from the plain effects of actions on it and any `further` z-scores.

        As far as it is the outcome under another name, it is taken to be moved, as the outcome is.
        """
        targets = self.targets[state]
        chance = chance_of_an_effect(np.hstack([further, *(self.riesz[at].plain_effects for at in targets)]))
        return chance + (1 - chance) * self.like_outcome[targets].max()


def _like_the_first(residuals: np.ndarray) -> np.ndarray:
    complete = residuals[np.isfinite(residuals).all(axis=1)]
    squares = (complete**2).sum(axis=0)
    return (complete[:, 0] @ complete) ** 2 / (squares[0] * squares + 1e-300)
