"""Evaluation from a launch: each affected row's gap from its imputed outcome, carried over to a policy's
rows.

A policy's gain over no treatment is Σ g·gap, with weights g under which the affected rows have the same own
and neighbours' actions, and covariates, as the policy would give all rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from knockon.data.assignment.launch import NEVER, Launch, first_period
from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.data.log import Log
from knockon.data.neighbours import Neighbours
from knockon.estimators.findings import Finding, Findings, never_logged
from knockon.estimators.launch.imputation import Imputation, Projection
from knockon.estimators.plain import Regressors, between_arms, change_between, plain_regression
from knockon.inference.dependence import Dependence
from knockon.inference.influence import Influence, Source
from knockon.inference.overlap import NEARER, Verdict, worst
from knockon.inference.variance import variance_of
from knockon.nuisance.fixed_effects import FixedEffects
from knockon.nuisance.prediction import draws
from knockon.options import Options
from knockon.policies import Decision, Policy
from knockon.results.estimates import LOGGED

BLOCKS_PER_COVARIATE = 10
CHECKED_AT = 0.99
"""The level of the checks for a trend before launch, and for an effect that has not settled."""
UNSEEN = Verdict(
    "unsupported", f"The launch shows no rows like many of those that the policy makes. {NEARER}"
)
DRIFTING = Verdict(
    "weak",
    "Launched units were already drifting from the others. The interval allows for that going on; "
    "compare with units that are more alike.",
)
GROWING = Verdict(
    "weak", "The effect was still changing when the log ended. Give a number of steps as the `horizon`."
)
LINGERING = Verdict(
    "weak",
    "The effect changes with the time since launch. Read the effect on the treated, or name the period as "
    "`time` and give a horizon.",
)
SWITCHING = Verdict(
    "weak", "The policy stops treating some units, which the launch never did. Test withdrawal too."
)


@dataclass(frozen=True, eq=False)
class LaunchEstimator:
    log: Log
    launch: Launch
    dependence: Dependence
    horizon: Horizon
    neighbours: Neighbours
    imputation: Imputation
    traits: np.ndarray
    """The covariates by which effects may differ."""

    @classmethod
    def fit(cls, data: Dataset, horizon: Horizon, options: Options) -> Self:
        log, launch, dependence = data.at_hand, data.assignment.launch, data.assignment.dependence
        assert launch is not None
        options.say(f"Imputing the untreated outcomes of {len(log):,} rows")
        neighbours = Neighbours.none(len(log)) if options.neighbours == "none" else log.neighbours
        launch = replace(launch, exposed=launch.exposed & bool(neighbours.kinds))
        lasting = (
            np.abs(FixedEffects([launch.series], np.ones(len(log))).within(log.features)).max(axis=0) < 1e-5
        )
        # Over time the launch may move a covariate, so only those that never change are used.
        traits = log.features[:, lasting] if log.sequential else log.features
        trends = log.features[:, lasting][:, : dependence.count // BLOCKS_PER_COVARIATE] * _trend(launch)
        clean = log.weight * np.isfinite(log.outcome) * ~launch.affected
        outcome = np.nan_to_num(log.outcome - log.outcome_scale[0])
        imputation = Imputation(launch, outcome, np.hstack([traits, trends]), clean, dependence.block)
        launched = len(np.unique(dependence.block[launch.treated]))
        return cls(
            log,
            launch,
            dependence,
            horizon,
            neighbours,
            imputation,
            traits[:, : launched // BLOCKS_PER_COVARIATE],
        )

    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        log, decisions = self.log, {name: policy.decide(self.log.rows) for name, policy in policies.items()}
        logged = Finding(self._logged)
        found = {
            name: never_logged(decision.unseen)
            if decision.unseen
            else self._value(policies[name], decision, options)
            for name, decision in decisions.items()
        }
        binary = np.isin(log.outcome[log.known], (0, 1)).all()
        return Findings(
            "imputation",
            self.dependence,
            found | {LOGGED: logged},
            limits=(0, self._span) if binary else (-np.inf, np.inf),
            notes=self.notes,
            plain=between_arms(decisions, self.plain),
            rests_on=self._rests_on,
        )

    def plain(self, first: np.ndarray, second: np.ndarray) -> Influence | None:
        """The regression with two-way fixed effects."""
        log, encoded = self.log, self.log.space.encode(np.array([first, second]))
        effects = FixedEffects(
            [self.launch.series, self.launch.period], log.weight * np.isfinite(log.outcome)
        )
        covariates = log.features[:, : 0 if log.sequential else None]
        regressors = Regressors(
            log.outcome, log.space.encode(log.actions), covariates, self.neighbours, effects
        )
        found = plain_regression(
            lambda task: [task(regressors)], change_between(encoded[0], encoded[1], self.neighbours)
        )
        return found and found * self._span

    def exposures(self, own: np.ndarray, heard: np.ndarray) -> np.ndarray:
        """The columns that describe an effect, from the actions that rows take and those that they hear."""
        own, heard = (
            self.log.space.encode(each) - self.log.space.encode(self.launch.baseline[None])
            for each in (own, heard)
        )
        return self.columns(own, self.neighbours.mean(heard))

    def columns(self, own: np.ndarray, near: np.ndarray) -> np.ndarray:
        """`near` is rows × kinds × encoded actions, less the baseline's."""
        share, first = near.reshape(len(own), -1), own[:, :1]
        reached = np.abs(near).sum(axis=2) > 1e-6
        return np.hstack(
            [own, share, reached, np.abs(own).sum(axis=1, keepdims=True) * share, first * self.traits],
            dtype=np.float64,
        )

    def gain(self, wanted: np.ndarray, guess: np.ndarray | float = 0.0, timed: bool = True) -> Finding:
        """The effect on a row whose `exposures` are `wanted`. If `timed`, it is summed over the horizon."""
        if not wanted.any():
            return Finding(Influence(0.0, np.zeros(len(self.log))))
        weights, beyond = self._matched(wanted, self._timing if timed else 1.0, guess)
        if beyond > max(weights @ weights / 2, np.abs(wanted).max() ** 2 / 30):
            return Finding(self.checked(weights, self._gap_residual).influence, UNSEEN)
        found = self.checked(weights * (self._span if timed else 1), self._gap_residual)
        if timed and self._unsettled is not None and found.influence:
            growth = self._unsettled * self._span * np.abs(wanted).max()
            return Finding(
                found.influence.with_error(Source("growth"), growth),
                worst(found.verdict, GROWING if self.log.sequential else LINGERING),
            )
        return found

    def checked(self, weights: np.ndarray, gap_residual: np.ndarray) -> Finding:
        """The mean gap under these weights. Where units drifted apart before launch, it allows for that."""
        found = self.imputation.mean_gap(weights, gap_residual)
        if self._drifting is None:
            return Finding(found)
        return Finding(
            found.with_error(Source("drift"), weights @ (self._drifting.gaps - self.imputation.gaps)),
            DRIFTING,
        )

    @cached_property
    def counted(self) -> np.ndarray:
        return self.log.weight * self.log.scored

    @cached_property
    def usable(self) -> np.ndarray:
        """The weight of each affected row whose gap is known."""
        return self.counted * np.isfinite(self.log.outcome) * self.launch.affected * self.imputation.imputable

    @cached_property
    def as_logged(self) -> np.ndarray:
        return self.exposures(self.log.actions, self.log.actions)

    @cached_property
    def age(self) -> np.ndarray:
        """Periods since a row was first treated or, if it is not, since it was first exposed."""
        launch = self.launch
        reached = launch.period - first_period(launch.exposed, launch.series, launch.period)
        return np.maximum(np.where(launch.treated, launch.since, reached), 0)

    @property
    def notes(self) -> tuple[str, ...]:
        treated = self.launch.treated & self.log.known
        lost = int((treated & ~self.imputation.imputable).sum())
        note = (
            f"{lost:,} of the {treated.sum():,} treated rows have no untreated row before or beside them, "
            "so they say nothing of the effect."
        )
        return (note,) * bool(lost)

    @cached_property
    def untreated(self) -> Finding:
        """The value of treating no one: the log's, less its gaps and, where those are unknown, the like of
        them."""
        weights, known = self._row_weights, self.usable > 0
        rest = self._matched((weights * ~known) @ self.as_logged, 1.0, 0.0)[0]
        gaps = self.checked(weights * known + rest, self._gap_residual)
        return Finding(self._logged) - gaps

    def _value(self, policy: Policy, decision: Decision, options: Options) -> Finding:
        log, share = self.log, self.counted / self.counted.sum()
        if decision.actions is not None and np.array_equal(decision.actions, log.actions):
            return Finding(self._logged)
        drawn = list(draws(decision, len(log), bool(self.neighbours.kinds), options.rng("draws")))
        wanted = np.sum(
            [(share * chance) @ self.exposures(actions, actions) for actions, chance in drawn], axis=0
        )
        guess = self.launch.treated * decision.chance_of(log.actions) if log.space.discrete else 0.0
        gain, actions = self.gain(wanted, guess), drawn[0][0]
        verdict = worst(gain.verdict, self.untreated.verdict)
        if (
            not log.space.discrete
            and ((actions < log.actions.min(axis=0)) | (actions > log.actions.max(axis=0))).mean() > 0.2
        ):
            verdict = UNSEEN
        on = (actions != self.launch.baseline).reshape(len(log), -1).any(axis=1)
        withdrawn = (self.launch.period > first_period(on, self.launch.series, self.launch.period)) & ~on
        if log.sequential and (withdrawn.any() or (decision.actions is None and wanted.any())):
            verdict = worst(verdict, SWITCHING)
        assert gain.influence and self.untreated.influence
        return Finding(self.untreated.influence + gain.influence, verdict)

    def _matched(
        self, wanted: np.ndarray, timing: np.ndarray | float, guess: np.ndarray | float
    ) -> tuple[np.ndarray, float]:
        """Weights on the affected rows whose exposures sum to `wanted`; and the squared weight with no row to
        fall on."""
        weight, columns = self.usable * timing, self.as_logged
        start = weight * guess
        width = self.log.space.width
        start *= np.abs(wanted[:width]).sum() / (np.abs(start @ columns[:, :width]).sum() or np.inf)
        gram, gap = (columns.T * weight) @ columns, wanted - start @ columns
        row = np.maximum((columns**2).max(axis=0), 1) * weight[weight > 0].mean()
        slopes, shrunk = (np.linalg.solve(gram + np.diag(row * each), gap) for each in (1e-6, 1))
        return start + weight * (columns @ slopes), float(row @ shrunk**2 * weight[weight > 0].mean())

    @cached_property
    def _gap_residual(self) -> np.ndarray:
        """Differences between cohorts count as noise here, since the effect is carried to other units."""
        treated, age = self.launch.treated[:, None], self.age[:, None] / (self.age.max() + 1)
        columns = np.hstack([self.as_logged, treated * age, treated * np.sqrt(age)])
        return Projection([], columns, self.usable).adjusted(self.imputation.gaps, self.dependence.block)

    @cached_property
    def _late(self) -> int:
        """The age from which the later half of the treated rows stand for the long run."""
        return int(np.median(self.age[(self.usable > 0) & self.launch.treated])) * self.log.sequential

    @cached_property
    def _steps(self) -> np.ndarray:
        return np.ones(1) if self.horizon.average or not self.log.sequential else self.horizon.step_weights()

    @property
    def _span(self) -> float:
        return float(self._steps.sum())

    @cached_property
    def _timing(self) -> np.ndarray | float:
        """What each row counts for. A step of the horizon has the weight that the horizon gives it.

        Where age is taken not to matter, a row counts by the share of its period that is untreated, since its
        gap is that much better known (overlap weights; Li, Morgan and Zaslavsky 2018).
        """
        period, late = self.launch.period, self.age >= self._late
        if self.horizon.average or not self.log.sequential:
            return (
                late
                * (np.bincount(period, self.imputation.clean > 0) / np.maximum(np.bincount(period), 1))[
                    period
                ]
            )
        rows = np.bincount(self.age, self.usable * self.launch.treated)
        shown = np.pad(self._steps, (0, len(rows)))[: len(rows)] * (rows > 0)
        rest = (self._span - shown.sum()) / (self.usable @ (late & self.launch.treated))
        timing = (shown / np.maximum(rows, 1e-300))[self.age] + rest * late
        return timing / timing.max()

    @cached_property
    def _unsettled(self) -> float | None:
        """How much the effect still changes among the late rows, if the horizon needs them and that is
        clear."""
        past = (
            self.horizon.average
            or not self.log.sequential
            or len(self._steps) > self.age[self.usable > 0].max() + 1
        )
        late = self.usable * self.launch.treated * (self.age >= self._late)
        slope = late * Projection([self.launch.series], self.as_logged, late).left(self.age * 1.0)
        if not (past and slope @ self.age > 1e-9):
            return None
        growth = self.imputation.mean_gap(slope / (slope @ self.age), self._gap_residual)
        return growth.value * float(self.age[late > 0].max()) / 2 if self._clear(growth) else None

    @cached_property
    def _drifting(self) -> Imputation | None:
        """The imputation in which launched units have a trend of their own, if that clearly changes the
        answer."""
        launch, usual = self.launch, self.imputation
        other = replace(
            usual, covariates=np.hstack([usual.covariates, (launch.start < NEVER)[:, None] * _trend(launch)])
        )
        if (launch.start < NEVER).all() or other.projection.basis.shape == usual.projection.basis.shape:
            return None
        weights = self.usable * launch.treated / (self.usable @ launch.treated)
        change = other.mean_gap(weights, self._gap_residual) - usual.mean_gap(weights, self._gap_residual)
        return other if self._clear(change) else None

    def _clear(self, estimate: Influence) -> bool:
        error = variance_of(estimate, self.dependence)
        return error is not None and abs(estimate.value) > max(
            error.half_width(CHECKED_AT), 1e-9 * self.log.outcome_scale[1]
        )

    @cached_property
    def _row_weights(self) -> np.ndarray:
        """Each known outcome's part in the logged value. Steps past the log's end are like the rest."""
        weight, period = self.counted * np.isfinite(self.log.outcome), self.launch.period
        if self.horizon.average or not self.log.sequential:
            return weight / weight.sum()
        rows = np.bincount(period, weight)
        shown = np.pad(self._steps, (0, len(rows)))[: len(rows)] * (rows > 0)
        return weight * (
            (shown / np.maximum(rows, 1e-300))[period] + (self._span - shown.sum()) / weight.sum()
        )

    @cached_property
    def _logged(self) -> Influence:
        weights, outcome = self._row_weights, np.nan_to_num(self.log.outcome)
        return Influence(
            float(weights @ outcome), weights * FixedEffects([self.launch.period], weights).within(outcome)
        )

    @property
    def _rests_on(self) -> str:
        late = f" The long run is read from {self._late} steps after launch and later." * self.horizon.average
        return (
            "It assumes that launched units would have moved as the others did. Carried over to other "
            f"units, it assumes that they would respond alike.{late}"
        )


def _trend(launch: Launch) -> np.ndarray:
    return (launch.period / launch.period.max() - 0.5)[:, None]
