"""One policy's value from the table of counts, which is efficient where states recur (Yin and Wang 2020).

A row's influence is its cell's visits over its cell's rows, times its temporal-difference residual.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import NamedTuple

import numpy as np

from knockon.data.horizon import LONGEST
from knockon.estimators.by_unit import UnitMeans, UnitSums
from knockon.estimators.findings import Finding
from knockon.estimators.fitted_q.markov import forgets, pull_of_the_past
from knockon.estimators.fitted_q.past import Past
from knockon.estimators.fitted_q.question import Question
from knockon.estimators.fitted_q.returns import Returns
from knockon.estimators.fitted_q.scores import QFinding, evened, judge_unlogged
from knockon.estimators.fitted_q.step_effects import ByStep, StepEffects
from knockon.inference.influence import Influence, Source
from knockon.inference.overlap import NEARER, Support, Verdict, worst
from knockon.nuisance.design.sections import Section, Sections, merged
from knockon.nuisance.q_function.chain import Chain, Choice
from knockon.nuisance.q_function.features import MOST_MARKED_STEPS
from knockon.nuisance.q_function.process import Process
from knockon.nuisance.q_function.table import Table
from knockon.policies import Decision
from knockon.policies.probing import reads_the_step, stride_of

ENDLESS = Verdict(
    "diverged", "Under this policy some episodes never end. Give a discount, or a number of steps."
)


class _ByRow(NamedTuple):
    at_start: np.ndarray
    influence: np.ndarray
    weight: np.ndarray
    parts: np.ndarray
    """The two parts of the residual, as at the first step."""
    value: np.ndarray


class _Tallies(NamedTuple):
    influence: np.ndarray
    weight: np.ndarray
    squares: float
    earns: np.ndarray


def chain_of(table: Table, question: Question, sample: Section, decision: Decision | None) -> Chain | None:
    """None if the policy reads more than the state, the logged label and the step of a short horizon."""
    setting, labels, policy = question.framing.setting, np.arange(table.labels), question.policy
    if policy is None or decision is None:
        return Chain(table, setting, [Choice.of(table, 1.0 * (table.label[:, None] == labels))])

    def chances(decision: Decision, rows: int) -> np.ndarray:
        return np.column_stack([decision.chance_of(np.full(rows, label)) for label in labels])

    log, process, examples = sample.log, question.framing.of(sample)[0], [table.examples]
    if reads_the_step(policy, log, decision):
        time, stride, rows = log.roles.time or "", stride_of(log), table.examples
        if stride is None or not setting.steps or setting.steps > MOST_MARKED_STEPS:
            return None
        first = np.full(len(rows), log.columns[time][0])
        examples = [
            replace(rows, columns={**rows.columns, time: first + step * stride}, step=rows.frame * 0 + step)
            for step in range(setting.steps)
        ]
    found = np.array([chances(policy.decide(each), len(each)) for each in examples])
    cell, step = table.place(log, process)[1], log.step * (len(found) > 1)
    seen = (cell >= 0) & (step < len(found))
    if not np.allclose(found[step[seen], cell[seen]], chances(decision, len(log))[seen]):
        return None
    return Chain(table, setting, [Choice.of(table, each) for each in found])


@dataclass(frozen=True, eq=False)
class TableInquiry:
    sections: Sections
    question: Question
    chain: Chain

    def answer(self) -> QFinding:
        sections, chain, setting = self.sections, self.chain, self.chain.setting
        if setting.horizon.until_end and not chain.visits.cells.sum() < LONGEST:
            return QFinding(Finding(None, ENDLESS))
        found, by_unit = [], UnitMeans(sections.data.unit_ids)
        visit = partial(_visit, self.question, chain, self._step_effects)
        for sums, *others in sections.map(visit, "Reading the table"):
            by_unit.add(sums)
            found.append(others)
        by_section, pasts, returns = zip(*found, strict=True)
        tallies = merged(by_section)
        support = Support(tallies.weight / tallies.weight.sum(), tallies.squares / tallies.weight.sum() ** 2)
        shift = self._step_effects.correction if self._step_effects else 0.0
        influence, verdict = self._thin(
            Influence(float(chain.table.start @ chain.values[0]) + shift, tallies.influence)
        )
        past = reduce(Past.plus, pasts) if self.question.innovations else None
        if self.question.policy is None:
            influence, verdict = merged(returns).anchored(influence), Verdict()
        else:
            verdict = worst(
                verdict, support.judge(tallies.earns / tallies.earns.sum(), sections.dependence, exact=True)
            )
            if past and self.question.innovations:
                influence += past.correction(self.question.innovations, setting, influence)
        influence = influence * (setting.scale * setting.per_sum) + float(setting.in_units(0))
        rewards = chain.rewards_by_step(len(setting.step_weights))
        return QFinding(
            Finding(influence, verdict),
            evened(rewards, setting, influence.value),
            by_unit.shifted(setting.scale * setting.per_sum, float(setting.in_units(shift)))
            if sections.sample.log.roles.unit
            else None,
            support.effective_blocks(sections.dependence),
            dict.fromkeys(("direct", "is", "dr"), float(influence.value)),
            self._forgets(),
            past=past,
        )

    @cached_property
    def _step_effects(self) -> StepEffects | None:
        if not self.chain.setting.timed:
            return None
        sums = self.sections.map(partial(_by_step, self.question, self.chain.table), "Comparing the steps")
        return StepEffects.fit(reduce(ByStep.plus, sums), self.chain)

    def _thin(self, influence: Influence) -> tuple[Influence, Verdict]:
        """What no residual shows: the noise of cells with one row or none, and the error of unlogged ones.

        The log's own choice stands in for an unlogged label. If labels differ by less than the noise of one
        row, that is as good as a cell that was seen once. Otherwise it is bounded by the range of Q.
        """
        chain, table, visits = self.chain, self.chain.table, self.chain.visits
        if not np.ptp(chain.setting.bounds):  # every step earns the same
            return influence, Verdict()
        q, noise = chain.q(chain.values[1]), table.noise(chain.setting.discount * chain.values[1])
        spread = visits.cells * np.sqrt(noise / table.rows)
        influence = influence.with_error(
            Source(f"single rows of {len(q)} cells"), spread * (table.rows == 1) * ~table.lent
        )
        influence = influence.with_error(
            Source("lent cells"), spread @ table.lent
        )  # a search chose the lucky ones
        rivals = np.bincount(table.state)[table.state] > 1
        apart = ((q - (table.behaviour @ q)[table.state]) ** 2 - noise / table.rows)[rivals]
        unlogged = Source(f"unlogged {id(self.question.policy)}")
        if not rivals.any() or apart.mean() >= noise:
            bound = min(visits.unlogged, 1 / chain.setting.per_sum) * np.ptp(q) / 2
            return influence.with_error(unlogged, bound), judge_unlogged(
                visits.unlogged * chain.setting.per_sum
            )
        share = visits.unlogged / visits.cells.sum()
        reason = f"At {share:.0%} of its steps, the policy takes an action never logged there. {NEARER}"
        verdict = Verdict("unsupported" if share > 0.2 else "weak", reason) if share > 0.08 else Verdict()
        return influence.with_error(unlogged, visits.unlogged * np.sqrt(max(apart.mean(), 0))), verdict

    def _forgets(self) -> bool:
        sample = self.sections.sample
        process = self.question.framing.of(sample)[0]
        found, share = _by_row(self.chain, self._step_effects, sample, process), process.start.sum()
        pull = pull_of_the_past(
            sample.log, process, found.weight, found.parts.sum(axis=1), 1 + self.question.framing.history
        )
        return forgets(pull / share, found.influence / share, self.sections.sample_dependence.block)


def _by_step(question: Question, table: Table, section: Section) -> ByStep:
    return ByStep.of(table, section.log, question.framing.of(section)[0])


def _by_row(chain: Chain, steps: StepEffects | None, section: Section, process: Process) -> _ByRow:
    table, visits, values = chain.table, chain.visits, chain.values
    state, cell = table.place(section.log, process)
    following, goes_on, known = state[process.successor], process.successor >= 0, cell >= 0
    earns, moves = process.earns * known / table.sums[1, cell], process.moves * known / table.sums[4, cell]
    effect, balance = steps.on_rows(process, cell) if steps else (0, 0)
    weight = earns * visits.cells[cell] + balance
    unexpected = (process.reward - table.reward[cell] - effect) * (earns > 0)
    moved = visits.moves[cell, following] * goes_on - visits.expected[cell]
    # A residual is smaller than its noise, by the share that its cell's mean took.
    influence = (weight * unexpected + moves * moved) * np.sqrt(1 + 1 / np.maximum(table.rows[cell] - 1, 1))
    acted = np.append(np.bincount(table.state, table.sums[1]), 1)[state]
    influence += process.earns * known / acted * visits.reactions[cell]
    influence += process.start * (values[0, state] - table.start @ values[0])
    onward = (
        process.discount * (values[1, following] * goes_on - (table.onward @ values[1])[cell]) * (moves > 0)
    )
    own = np.minimum(process.step, len(values) - 1) * (process.steps is not None)
    return _ByRow(
        process.start * values[0, state],
        influence,
        weight,
        np.column_stack([unexpected, onward]),
        values[own, state],
    )


def _visit(
    question: Question, chain: Chain, steps: StepEffects | None, section: Section
) -> tuple[UnitSums, _Tallies, Past | None, Returns | None]:
    process = question.framing.of(section)[0]
    found, tally, innovations = _by_row(chain, steps, section, process), section.tally, question.innovations
    later = found.value[process.successor] * (process.successor >= 0)
    return (
        UnitSums.of(section.part, found.at_start, process.start),
        _Tallies(
            tally(found.influence), tally(found.weight), found.weight @ found.weight, tally(process.earns)
        ),
        Past.of(innovations, section, process, found.parts, found.weight) if innovations else None,
        None if question.policy else Returns.of(section, process, found.value, later),
    )
