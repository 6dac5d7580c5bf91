"""One policy's value: Q at the starting states, corrected by weighted temporal-difference residuals.

θ = E V(S₀) + Σᵢ w(Zᵢ)·(Rᵢ + γ V(S′ᵢ) − Q(Zᵢ)), with w the ratio of the policy's discounted visits to the
log's (Kallus and Uehara 2022, "Efficiently breaking the curse of horizon").
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from knockon.estimators.by_unit import UnitMeans, UnitSums
from knockon.estimators.findings import Finding, never_logged
from knockon.estimators.fitted_q.markov import forgets, pull_of_the_past
from knockon.estimators.fitted_q.past import Past
from knockon.estimators.fitted_q.precision import noise_slopes, predicts_worse
from knockon.estimators.fitted_q.question import Question
from knockon.estimators.fitted_q.returns import Returns
from knockon.estimators.fitted_q.walk import Corrections, QFit, Walk, per_decision
from knockon.inference.influence import Influence
from knockon.inference.overlap import Support, Verdict, worst
from knockon.inference.variance import variance_of
from knockon.nuisance.behaviour import overlap
from knockon.nuisance.behaviour.linear import SAMPLE
from knockon.nuisance.design.sections import Section, Sections, merged
from knockon.nuisance.q_function.features import KernelBasis, QBasis
from knockon.nuisance.q_function.lstd import Sums
from knockon.nuisance.q_function.process import Setting
from knockon.policies import Decision

Answer = TypeVar("Answer")

ROUNDING = 1e-6
"""The relative error of the arithmetic, which is all the error there is on a table with no noise."""
DIVERGED = Verdict(
    "diverged",
    "Fitted Q grows past what the rewards allow. Try a shorter horizon, or a log nearer the policy.",
)
UNTIMED = Verdict("weak", "The policy depends on the time, and the horizon runs past most logged episodes.")
MODELLED = Verdict(
    "weak", "The rule reads the logged action, which a rough model supplies after each cut-off."
)
ROUGH = Verdict(
    "weak",
    "Q is too intricate for the fit, so the interval is all that rewards allow. Try a shorter horizon.",
)


class QFinding(NamedTuple):
    finding: Finding
    by_step: list[float] | None = None
    by_unit: Mapping[str, float] | None = None
    effective_blocks: float | None = None
    by_method: dict[str, float] | None = None
    """The three estimators' values under the default weights, which one fit gives."""
    forgets: bool = False
    """Whether steps that the fit does not remember would change the answer."""
    rough: bool = False
    """Whether the error is that of the columns, of which the residuals say nothing."""
    past: Past | None = None
    note: str = ""

    @property
    def failed(self) -> bool:
        """Whether the columns are to blame, and not the log."""
        return self.finding.verdict == DIVERGED or (self.rough and not self.forgets)


class _Tallies(NamedTuple):
    """Of one section's rows, in discounted sums of standard rewards."""

    start: np.ndarray
    at_start: np.ndarray
    correction: np.ndarray
    earns: np.ndarray
    unshrunk: np.ndarray
    unshrunk_squares: float
    weighted_rewards: float
    per_decision: float


@dataclass(frozen=True, eq=False)
class Inquiry:
    """A question put to every section. The sample's walk is kept, since the checks use it too."""

    sections: Sections
    question: Question
    decision: Decision | None
    """On the sample."""

    def answer(self) -> QFinding:
        fit = self.solve()
        if isinstance(fit, str):
            return QFinding(never_logged(fit))
        if fit is None:
            return QFinding(Finding(None, DIVERGED))
        sharper = self._sharper(fit)
        plain = self._judged(replace(fit, rough=sharper is True))
        return plain if isinstance(sharper, bool) else self._better(plain, sharper[0]._judged(sharper[1]))

    @cached_property
    def walk(self) -> Walk:
        return self.question.walk(self.sections.sample, self.decision)

    def solve(self) -> QFit | str | None:
        """One fit to the sums of all the sections. None if it explodes; or a label that was never logged."""
        sums: dict[int, Sums] = {}
        starts = []
        for found in self._each(_sums, "Fitting Q"):
            if isinstance(found, str):
                return found
            sums |= {fold: sums[fold].plus(each) if fold in sums else each for fold, each in found[0].items()}
            starts.append(found[1])
        return QFit.of(sums, reduce(np.add, starts), self.walk.columns.marks, self.question.framing.setting)

    def _each(self, task: Callable[[Section, Decision | None, Walk], Answer], doing: str) -> Iterator[Answer]:
        if not self.sections.data.is_large:
            return iter([task(self.sections.sample, self.decision, self.walk)])
        return self.sections.map(partial(_on_part, self.question, task), doing)

    def _asking(self, **changes: object) -> "Inquiry":
        return replace(self, question=replace(self.question, **changes))  # type: ignore[arg-type]

    def _sharper(self, fit: QFit) -> "tuple[Inquiry, QFit] | bool":
        """Weighted least squares, with weights that read only the state and action; or else whether it
        failed.

        If it predicts worse, the residuals were no noise but the columns' own errors. In a table, a cell's
        rows are all alike, so no weighting could change the fit. On a graph the residuals are mostly those of
        far units.
        """
        basis = self.question.basis
        if not (isinstance(basis, QBasis) and basis.smooth) or self.sections.sample.log.neighbours.kinds:
            return False
        if (noise := noise_slopes(self.walk, fit)) is None:
            return False
        weighted = self._asking(noise=noise)
        if not isinstance(again := weighted.solve(), QFit) or predicts_worse(self.walk, again, fit):
            return True
        return bool(again.whole.penalty[0] > fit.whole.penalty[0]) or (weighted, again)

    def _better(self, plain: QFinding, weighted: QFinding) -> QFinding:
        """The one with the lower mean squared error. Weighting turns the fit away from noisy states, so what
        the two differ by beyond their noise is its bias (Hausman 1978)."""
        first, second = plain.finding.influence, weighted.finding.influence
        assert first and second
        errors = [variance_of(each, self.sections.dependence) for each in (first, second, first - second)]
        wide, narrow, noise = (each.variance if each else np.inf for each in errors)
        bias = max((first.value - second.value) ** 2 - noise, 0)
        return weighted if narrow + bias < wide else plain

    def _judged(self, fit: QFit) -> QFinding:
        sections, setting, log = self.sections, self.question.framing.setting, self.sections.sample.log
        found = fit.correct(self.walk)
        tallies, by_unit, past = self._tallied(fit, found)
        value = float(tallies.at_start.sum() + tallies.correction.sum())
        even = tallies.earns / tallies.earns.sum()
        by_cell = (
            tallies.at_start
            - tallies.start * tallies.at_start.sum()
            + tallies.correction
            - tallies.correction.sum() * even
        )
        influence, verdict, rough = Influence(value, by_cell), Verdict(), False
        support = Support(tallies.unshrunk, tallies.unshrunk_squares, found.beyond)
        by_method = {"direct": fit.direct, "is": tallies.weighted_rewards, "dr": value}
        if self.decision is not None:
            influence = influence.moved_to(self._by_method(fit, tallies))
            if past and (innovations := self.question.innovations):
                influence += past.correction(innovations, setting, influence)
            verdict = worst(
                self._overlap(self.decision, found),
                support.judge(even, sections.dependence),
                judge_unlogged(fit.unlogged_visits),
            )
            rough = fit.rough
            verdict = worst(ROUGH, verdict) if rough else verdict
            verdict = worst(verdict, UNTIMED) if self.walk.columns.dated and not setting.timed else verdict
            verdict = (
                worst(verdict, MODELLED)
                if self.question.reacts(log) and log.closing.mean() > 0.1
                else verdict
            )
        else:
            influence = merged(list(self._each(partial(_returns, fit), "Adding up the returns"))).anchored(
                influence
            )
        least, most = setting.limits
        margin = (most - least) / 4 + ROUNDING * setting.span
        if verdict.status != "unsupported" and not least - margin <= influence.value <= most + margin:
            verdict = DIVERGED
        influence = influence * (setting.scale * setting.per_sum) + float(setting.in_units(0))
        return QFinding(
            Finding(influence, verdict),
            evened(
                fit.whole.rewards_by_step(fit.start, len(setting.step_weights) + 1)[:-1],
                setting,
                influence.value,
            ),
            by_unit.shifted(
                setting.scale * setting.per_sum, float(setting.in_units(tallies.correction.sum()))
            )
            if log.roles.unit
            else None,
            support.effective_blocks(sections.dependence),
            {
                method: float(setting.in_units(each))
                for method, each in by_method.items()
                if np.isfinite(each)
            },
            self._forgets(fit, found),
            bool(rough),
            past,
        )

    def _tallied(
        self, fit: QFit, found: Corrections, weigher: tuple[Question, QFit] | None = None
    ) -> tuple[_Tallies, UnitMeans, Past | None]:
        known = None if self.sections.data.is_large else found
        tallies, by_unit, pasts = [], UnitMeans(self.sections.data.unit_ids), []
        for each, sums, past in self._each(
            partial(_tallies, self.question, fit, weigher, known), "Correcting Q"
        ):
            tallies.append(each)
            by_unit.add(sums)
            pasts += [past] if past else []
        return merged(tallies), by_unit, reduce(Past.plus, pasts) if pasts else None

    def _by_method(self, fit: QFit, tallies: _Tallies) -> float:
        options = self.question.options
        if options.method == "direct":
            return fit.direct
        if options.weighting == "exact":
            return tallies.per_decision
        if options.weighting == "rkhs":
            kernel = self._asking(
                basis=KernelBasis.fit(
                    self.walk.columns, self.walk.route.transitions[0][1], options.rng("ratio")
                )
            )
            if not isinstance(weights := kernel.solve(), QFit):
                return np.nan
            tallies = self._tallied(
                fit, fit.correct(self.walk, kernel.walk, weights), (kernel.question, weights)
            )[0]
        return (
            tallies.weighted_rewards
            if options.method == "is"
            else float(tallies.at_start.sum() + tallies.correction.sum())
        )

    def _overlap(self, decision: Decision, found: Corrections) -> Verdict:
        """The policy's actions are judged where it goes: at the starts, and after weighty rows."""
        log, process, rng = self.sections.sample.log, self.walk.process, self.question.options.rng("support")
        reached, moved = process.start.copy(), process.successor >= 0
        reached[process.successor[moved]] += np.maximum(found.weight[moved], 0)
        rows = rng.choice(len(log), SAMPLE // 4, p=reached / reached.sum())
        actions, behaviour = decision.draw(rng)[rows], self.question.behaviour
        assert behaviour is not None
        return overlap.judge(
            behaviour,
            process.states[rows],
            actions,
            overlap.same(actions, log.actions[rows]) & ~log.closing[rows],
        )

    def _forgets(self, fit: QFit, found: Corrections) -> bool:
        """With a graph no row's own past is enough, and `evaluate` checks a local Q in other ways."""
        log, process = self.sections.sample.log, self.walk.process
        if log.neighbours.kinds:
            return False
        at_start, share = fit.at_start(self.walk), process.start.sum()
        influence = process.start * (at_start - process.start @ at_start / share) + found.correction
        influence -= found.correction.sum() * process.earns / process.earns.sum()
        pull = pull_of_the_past(log, process, found.weight, found.residual, 1 + self.question.framing.history)
        return forgets(pull / share, influence / share, self.sections.sample_dependence.block)


def evened(rewards: np.ndarray, setting: Setting, value: float) -> list[float]:
    """Each step's outcome, from its standard reward. What corrections added to the value is spread evenly."""
    weights, outcomes = setting.step_weights, rewards * setting.scale + setting.centre
    return (outcomes + (value - outcomes @ weights) / (weights.sum() or 1)).tolist()


def _on_part(
    question: Question, task: Callable[[Section, Decision | None, Walk], Answer], section: Section
) -> Answer:
    decision = question.decide(section)
    return task(section, decision, question.walk(section, decision))


def _returns(fit: QFit, section: Section, _: Decision | None, walk: Walk) -> Returns:
    return Returns.of(section, walk.process, *fit.along_the_log(walk))


def _sums(_: Section, decision: Decision | None, walk: Walk) -> tuple[dict[int, Sums], np.ndarray] | str:
    return decision.unseen if decision and decision.unseen is not None else (walk.sums(), walk.start())


def _tallies(
    question: Question,
    fit: QFit,
    weigher: tuple[Question, QFit] | None,
    found: Corrections | None,
    section: Section,
    decision: Decision | None,
    walk: Walk,
) -> tuple[_Tallies, UnitSums, Past | None]:
    process, log, options, stepwise = walk.process, section.log, question.options, 0.0
    found = found or fit.correct(walk, *((weigher[0].walk(section, decision), weigher[1]) if weigher else ()))
    at_start = process.start * fit.at_start(walk)
    if decision and question.behaviour and options.weighting == "exact":
        chance = (
            question.behaviour.decide(process.states).chance_of(log.actions)
            if log.propensity is None
            else log.propensity
        )
        stepwise = per_decision(
            fit, walk, decision.chance_of(log.actions) / chance, robust=options.method != "is"
        )
    by_row = process.start, at_start, found.correction, process.earns, found.unshrunk
    sums = found.unshrunk @ found.unshrunk, found.weight @ process.reward, stepwise
    past = None
    if question.innovations:
        past = Past.of(
            question.innovations,
            section,
            process,
            found.parts,
            found.weight,
        )
    by_unit = UnitSums.of(section.part, at_start, process.start)
    return _Tallies._make([*map(section.tally, by_row), *sums]), by_unit, past


def judge_unlogged(visits: float) -> Verdict:
    reason = f"{visits:.2g} times an episode, the policy takes an action never logged there."
    return Verdict("unsupported" if visits > 0.2 else "weak", reason) if visits > 0.02 else Verdict()
