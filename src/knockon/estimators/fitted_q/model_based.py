"""Policies played in a learned simulator, where that is surer than their Q.

With little noise, Q is as intricate as the paths are long, while one step is smooth. A value's error has
three parts: which starts were logged; the models' own, from half-sampling; and what they all get wrong
alike, which shows when they play the logging policy and miss its returns.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from knockon.estimators.by_unit import UnitMeans, UnitSums
from knockon.estimators.findings import Finding, Findings, never_logged
from knockon.estimators.fitted_q.estimator import FittedQEstimator
from knockon.estimators.fitted_q.returns import along_the_log
from knockon.estimators.fitted_q.scores import QFinding, evened
from knockon.estimators.fitted_q.tabular import ENDLESS
from knockon.inference.influence import Influence, Source
from knockon.inference.overlap import Verdict, judge_actions, judge_states, worst
from knockon.inference.variance import variance_of
from knockon.nuisance.q_function.table import keys_of, states_recur
from knockon.nuisance.simulator.moves import Moves
from knockon.nuisance.simulator.simulator import PAIRS, Episodes, Simulator
from knockon.options import Options
from knockon.policies import Policy
from knockon.policies.probing import looks_across_rows
from knockon.results.estimates import LOGGED

QUIET = 0.15
"""With less noise than this, the state is all that matters and the simulator needs no Q beside it."""
DECIDED = 0.05
STEPS_PER_ROW = 8
PLAYED_STEPS = (100_000, 600_000)
"""For each policy."""
RANKING_STEPS = 25_000
MOST_UNTESTED = 0.75
UNTESTED = Verdict(
    "weak",
    "Most of the value lies past the logged steps, where nothing tests the model. Log longer episodes.",
)
PROBED = 500
MODELS = Source("simulators", PAIRS)


@dataclass(frozen=True, eq=False)
class ModelBasedEstimator:
    fitted_q: FittedQEstimator
    simulator: Simulator
    ranking: bool = False
    """Whether policies are only to be ranked, which needs few paths and no backtest."""

    @classmethod
    def beside(cls, fitted_q: FittedQEstimator) -> Self | None:
        """For lone agents, whose covariates are taken to be their state."""
        sections, setting = fitted_q.sections, fitted_q.framing.setting
        sample, log = sections.sample, sections.sample.log
        alone = log.frame[-1] + 1 == len(log) and not (sample.design.units or log.neighbours.kinds)
        if not alone or setting.horizon.average or setting.clock or setting.partly_scored:
            return None
        process = fitted_q.framing.of(sample)[0]
        if fitted_q.framing.history or (log.space.discrete and states_recur(keys_of(log, process))):
            return None
        moves = Moves.of(log, process)
        simulator = moves and Simulator.fit(moves, sections.sample_dependence.block, sections.options)
        return cls(fitted_q, simulator) if isinstance(simulator, Simulator) else None

    @property
    def quiet(self) -> bool:
        return max(self.simulator.noise) < QUIET

    @property
    def rules_out_carry_over(self) -> bool:
        """Earlier actions cannot move a reward that the state and the action decide."""
        return self.quiet or self.simulator.noise[0] < DECIDED

    def score(self, policies: Mapping[str, Policy], options: Options) -> Findings:
        answers = {}
        for name, policy in {**policies, LOGGED: None}.items():
            playable = policy is None or self.can_play(policy)
            if self.quiet and playable:
                options.say(f"Playing {name} in a learned model")
                answers[name] = self.answer(policy) if policy else self._logged
                continue
            answers[name] = self.fitted_q.answer(name, policy, options)
            if policy and playable and answers[name].failed:
                played = self.answer(policy)._replace(
                    note=f"Q is too intricate for {name}, so a model played it."
                )
                answers[name] = played if played.finding.verdict.status in ("ok", "weak") else answers[name]
        found = self.fitted_q.findings(answers, options)
        return replace(found, method="model") if self.quiet else found

    def can_play(self, policy: Policy) -> bool:
        moves = self.simulator.moves
        some = moves.log.rows.take(np.arange(0, len(moves.log), len(moves.log) // PROBED + 1))
        return all(map(moves.follows, policy.reads)) and not looks_across_rows(policy, some)

    def answer(self, policy: Policy) -> QFinding:
        simulator, (rows, pair, weight) = self.simulator, self._starts
        played = simulator.play(policy, rows, 0 * rows, pair)
        if played.unseen is not None:
            return QFinding(never_logged(played.unseen))
        if played.endless:
            return QFinding(Finding(None, ENDLESS))
        verdict = worst(
            judge_actions(simulator.rate(played.visited, played.actions), None),
            judge_states(simulator.strangeness(played.visited)),
        )
        value = self._mean(played, rows, pair, weight)
        value = value.with_error(Source(f"simulated {id(policy)}"), self._bias)
        return self._finding(value, verdict, played.by_step, rows, weight, played.returns.mean(axis=1))

    @cached_property
    def _starts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        start = self.simulator.moves.process.start
        return self._paths(start / start.sum())

    def _paths(self, weight: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Rows to play from, each with its pair of models and its share of the `weight`."""
        simulator, rows = self.simulator, np.flatnonzero(weight)
        steps = RANKING_STEPS if self.ranking else np.clip(STEPS_PER_ROW * len(weight), *PLAYED_STEPS)
        count = max(int(steps / 2 / simulator.length), 8 * PAIRS)
        rows = simulator.options.rng("paths").permutation(rows)[:count]
        rows = np.repeat(rows, round(count / len(rows)))
        return rows, np.arange(len(rows)) % PAIRS, weight[rows] * weight.sum() / weight[rows].sum()

    def _mean(self, played: Episodes, rows: np.ndarray, pair: np.ndarray, weight: np.ndarray) -> Influence:
        returns, apart = played.returns.mean(axis=1), np.diff(played.returns)[:, 0] / 2
        value = float(weight @ returns)
        by_row = np.bincount(rows, weight * (returns - value), len(self.simulator.moves.log))
        return self._influence(value, by_row).with_error(
            MODELS, np.bincount(pair, weight * apart) * PAIRS**0.5
        )

    def _influence(self, value: float, by_row: np.ndarray) -> Influence:
        """A large log is played from its sample's starts, which are not among its cells."""
        sections = self.fitted_q.sections
        if not sections.data.is_large:
            return Influence(value, by_row)
        by_block = np.bincount(sections.sample_dependence.block, by_row)
        return Influence(value, np.zeros(len(sections.dependence.block)), {Source("starts"): by_block})

    @cached_property
    def _returns(self) -> tuple[Influence, np.ndarray, np.ndarray, float]:
        """The log's own, played on past each cut-off; by start; by step; and the share that was played."""
        simulator, process = self.simulator, self.simulator.moves.process
        known = np.where(process.earns > 0, process.reward, simulator.expected_rewards)
        earned, by_step, last, step = along_the_log(process, known)
        models, start = np.zeros(PAIRS), process.start / process.start.sum()
        left = start * (last >= 0) * process.discount**step
        if left.any():
            cut = np.flatnonzero(left)
            begun, pair, weight = self._paths(left)
            played = simulator.play(None, last[begun], step[begun], pair)
            returns, times = played.returns.mean(axis=1), np.bincount(begun, minlength=len(left))[cut]
            rest = np.bincount(begun, returns, len(left))[cut] / np.maximum(times, 1)
            earned[cut] += process.discount ** step[cut] * np.where(
                times, rest, weight @ returns / weight.sum()
            )
            models = np.bincount(pair, weight * np.diff(played.returns)[:, 0] / 2, PAIRS) * PAIRS**0.5
        value = float(start @ earned)
        found = self._influence(value, start * (earned - value)).with_error(MODELS, models)
        ahead = np.append(0, np.cumsum(process.discount ** np.arange(process.steps or 0)))
        return (
            found,
            earned,
            by_step,
            float(left @ ahead[-1 - step] / ahead[-1] if process.steps else left.sum()),
        )

    @cached_property
    def _backtest(self) -> tuple[Episodes, Influence]:
        rows, pair, weight = self._starts
        played = self.simulator.play(None, rows, 0 * rows, pair)
        return played, self._mean(played, rows, pair, weight) - self._returns[0]

    @cached_property
    def _bias(self) -> float:
        """Its root mean square, given the backtest's gap and that gap's noise, under a flat prior.

        Only the logged share of the value is tested, and the rest is taken to be as far off.
        """
        if self.ranking:
            return 0.0
        gap, untested = self._backtest[1], min(self._returns[3], MOST_UNTESTED)
        noise = variance_of(gap, self.fitted_q.sections.dependence)
        return float(np.sqrt(gap.value**2 + (noise.variance if noise else 0)) / (1 - untested))

    @cached_property
    def _logged(self) -> QFinding:
        (value, earned, by_step, share), start = self._returns, self.simulator.moves.process.start
        if share and not self.ranking:
            value = value.with_error(Source("simulated rest"), share * self._bias)
            by_step = self._backtest[0].by_step
        rows = np.flatnonzero(start)
        return self._finding(value, Verdict(), by_step, rows, start[rows], earned[rows])

    def _finding(
        self,
        value: Influence,
        verdict: Verdict,
        by_step: np.ndarray,
        rows: np.ndarray,
        weight: np.ndarray,
        returns: np.ndarray,
    ) -> QFinding:
        setting, sections = self.fitted_q.framing.setting, self.fitted_q.sections
        verdict = worst(verdict, UNTESTED) if self._returns[3] > MOST_UNTESTED else verdict
        value = value * setting.scale + float(setting.in_units(0))
        by_unit, log = UnitMeans(sections.data.unit_ids), sections.sample.log
        sums = (np.bincount(rows, each, len(log)) for each in (weight * setting.in_units(returns), weight))
        by_unit.add(UnitSums.of(sections.sample.part, *sums))
        shown = len(setting.step_weights)
        rewards = np.pad(by_step, (0, shown), mode="edge" if setting.steps is None else "constant")[:shown]
        return QFinding(
            Finding(value, verdict),
            evened(rewards, setting, value.value),
            by_unit if log.roles.unit else None,
        )
