"""States that go their own way, as the weather does.

A state that actions do move, such as drivers, can be a sign of a hidden cause of one that they do not, such
as demand. The fitted dynamics take that sign for an effect, and a rollout compounds it. So a number in which
the logged actions leave no trace keeps its logged path, but for the little that they may still have done.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from knockon.data.encoder import Scaled
from knockon.data.log import Log
from knockon.inference.dependence import Dependence
from knockon.inference.folds import FOLDS
from knockon.inference.tests import score_test
from knockon.nuisance.basis import Role
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.design.batches import Batch
from knockon.nuisance.design.sections import Section, merged
from knockon.nuisance.dynamics.states import Quantity, State
from knockon.nuisance.fixed_effects import FixedEffects
from knockon.nuisance.outcome import FITS, OutcomeFit, OutcomeModel
from knockon.nuisance.partial import partial_out
from knockon.options import Options

STEPS_AHEAD = 3
CHANCE = 0.01
"""A state is taken to be moved by actions where the p-value of the test is below this."""
CLAIMS = 6
"""How many states' fitted responses to the actions are tried as causes, beside a state's own."""
SLOWEST = 0.98
TESTED_ROWS = 500_000


@dataclass(frozen=True, eq=False)
class Exogenous:
    """The change in one state, as far as a policy can alter it: linear in the actions and in the state."""

    name: str
    output: int
    feature: int
    fading: float
    causes: np.ndarray
    """The regression's columns that hold the plain effects of actions."""
    slopes: np.ndarray
    """Fits × causes. The fits differ by all of their noise, about a shrunk mean."""

    def predict(self, fit: int, features: np.ndarray, columns: np.ndarray) -> np.ndarray:
        return columns[:, self.causes] @ self.slopes[fit] - self.fading * features[:, self.feature]


def find_exogenous(
    fit: OutcomeFit, states: list[State], behaviour: Behaviour, options: Options
) -> tuple[Exogenous, ...]:
    """Tests, on rows from every part, whether the actions predict each number. The slopes use every row."""
    sections, log = fit.sections, fit.sections.sample.log
    outputs = 1 + np.cumsum([0, *(state.width for state in states)])
    numbers = {
        state.name: int(at) for state, at in zip(states, outputs, strict=False) if isinstance(state, Quantity)
    }
    features = [log.encoder.slices[name].start for name in numbers]
    steps = min(STEPS_AHEAD, (log.step.max() + 1) // 2)  # short episodes are not looked far into
    tracer = _Tracer(fit.regression, fit.roles, behaviour, features, steps, options.portable())
    if not numbers:
        return ()
    surveyed = list(
        sections.map(partial(tracer.survey, TESTED_ROWS / sections.census.rows), "Tracing the actions")
    )
    if not (some := [traces for traces, _ in surveyed if traces is not None]):
        return ()
    traces, sums, exogenous = merged(some), np.sum([sums for _, sums in surveyed], axis=0), []
    dependence = (
        Dependence("episodes", traces.episode)
        if sections.data.is_large
        else replace(sections.dependence, ordered=False)
    )
    unmoved = [
        (index, name)
        for index, (name, output) in enumerate(numbers.items())
        if traces.show_nothing(index, output, dependence)
    ]
    for index, name in unmoved:
        spread, feature = cast(Scaled, log.encoder.parts[name]).scale, features[index]
        slopes = _slopes(sums[:, :, : len(tracer.plain)], sums[:, :, len(tracer.plain) + index])
        exogenous.append(
            Exogenous(
                name, numbers[name], feature, spread * _fading(log, feature), tracer.plain, spread * slopes
            )
        )
    return tuple(exogenous)


class _Traces(NamedTuple):
    """What the covariates leave unexplained of some columns, each of which had a variance near 1."""

    futures: np.ndarray
    """Rows × numbers × steps ahead."""
    actions: np.ndarray
    claims: np.ndarray
    """What the fit says that the logged actions did to each state, beside redrawn ones."""
    weight: np.ndarray
    episode: np.ndarray
    spent: np.ndarray
    """The share of each row's freedom that the covariates took."""

    def show_nothing(self, number: int, output: int, dependence: Dependence) -> bool:
        """The claims put to the test any effect that the fit has found, however it averages out."""
        tried = np.hstack([self.claims[:, [output - 1]], self.actions, self.claims[:, :CLAIMS]])
        spent = float(self.spent.mean())
        found = spent < 0.5 and score_test(self.futures[:, number], tried, self.weight, dependence, spent)
        return bool(found and found.p_value > CHANCE)


@dataclass(frozen=True, eq=False)
class _Tracer:
    regression: OutcomeModel
    roles: np.ndarray
    behaviour: Behaviour
    features: list[int]
    steps: int
    options: Options

    @property
    def plain(self) -> np.ndarray:
        return np.flatnonzero(self.roles == Role.MAIN)[1:]

    def survey(self, share: float, section: Section) -> tuple[_Traces | None, np.ndarray]:
        """A `share` of a part's traces; and the normal equations, folds × actions × (actions, numbers)."""
        sums = np.zeros((FOLDS, len(self.plain), len(self.plain) + len(self.features)))
        if (found := self._traces(section)) is None:
            return None, sums
        traces, scale = found
        actions, fold = traces.actions * scale, section.design.fold
        both = np.hstack([actions, traces.futures[:, :, 0]])
        sums += [(actions.T * traces.weight * (fold == each)) @ both for each in range(FOLDS)]
        kept = self.options.rng("traces" + section.name).random(len(fold)) < (share if section.name else 1)
        return _Traces(*(field[kept] for field in traces)), sums

    def _traces(self, section: Section) -> tuple[_Traces, np.ndarray] | None:
        """With the scale that the regression gives the actions."""
        log, ahead = section.log, _rows_ahead(section.log, self.steps)
        weight = section.design.weight * (ahead[:, -1] >= 0)
        if not weight.any():
            return None
        causes, usual = self._causes(section)
        scale, count = causes[weight > 0].std(axis=0) + 1e-6, len(self.plain)
        futures = log.features[:, self.features][ahead].transpose(0, 2, 1)
        values = np.hstack([causes / scale, futures.reshape(len(log), -1)], dtype=np.float64)
        left, used = partial_out(
            partial(self._covariates, section), usual, values, FixedEffects([], weight), section.design
        )
        actions, claims, later = np.split(left, [count, len(scale)], axis=1)
        spent, episode = (
            np.full(len(log), used / np.count_nonzero(weight)),
            section.part.episodes[log.episode],
        )
        return _Traces(later.reshape(futures.shape), actions, claims, weight, episode, spent), scale[:count]

    def _covariates(self, section: Section) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Piece by piece: the constant, and the columns of the basis that no action changes."""
        design, wanted = (
            section.design,
            np.union1d([0], np.flatnonzero(np.isin(self.roles, np.array([Role.COVARIATE, Role.CONFOUNDER])))),
        )
        for _, batch in design.batches:
            shown = design.features[batch.nodes], design.actions[batch.nodes], np.empty((len(batch.rows), 0))
            yield batch.rows, self.regression.basis.expand(batch, *shown).T[wanted].T

    def _causes(self, section: Section) -> tuple[np.ndarray, np.ndarray]:
        """The plain effects of actions, then the claims; and, as controls, the states under a redraw."""
        design, regression, rng = section.design, self.regression, self.options.rng("drift" + section.name)
        usually = self.behaviour.decide(design.features)
        redrawn = [section.log.space.encode(usually.draw(rng)) for _ in range(2)]
        usual = np.zeros((len(design.unit), len(regression.scale) - 1))
        causes = np.zeros((len(design.unit), len(self.plain) + usual.shape[1]))

        def fill(fold: int, batch: Batch) -> None:
            features = design.features[batch.nodes]
            columns = regression.columns(fold, batch, features, design.actions[batch.nodes])
            other, control = (
                regression.predict(fold, batch, features, each[batch.nodes]) for each in redrawn
            )
            claims = (regression.read(fold, batch, columns) - other) / regression.scale
            usual[batch.rows] = ((control - regression.centre) / regression.scale)[:, 1:]
            causes[batch.rows] = np.hstack([columns[:, self.plain], claims[:, 1:]])

        list(design.each_batch(fill))
        return causes, usual


def _rows_ahead(log: Log, steps: int) -> np.ndarray:
    """Rows × steps: the unit's next rows, or -1."""
    ahead = [log.successor]
    while len(ahead) < steps:
        ahead.append(np.where(ahead[-1] >= 0, log.successor[ahead[-1]], -1))
    return np.column_stack(ahead)


def _slopes(grams: np.ndarray, sums: np.ndarray) -> np.ndarray:
    """For each of `FITS`, from each fold's normal equations."""
    others = zip(grams.sum(axis=0) - grams, sums.sum(axis=0) - sums, strict=True)
    slopes = np.array([np.linalg.lstsq(gram, right, rcond=1e-6)[0] for gram, right in others])
    mean, noise = slopes.mean(axis=0), (FOLDS - 1) * slopes.var(axis=0)
    shrunk = slopes - mean * noise / (mean**2 + noise + 1e-300)
    return shrunk[[left_out for _, left_out in FITS]]


def _fading(log: Log, feature: int) -> float:
    """The share of a departure from the unit's usual level that is gone a step later."""
    values, rows = log.features[:, feature], np.flatnonzero(log.successor >= 0)
    values = values - (np.bincount(log.unit, values) / np.maximum(np.bincount(log.unit), 1))[log.unit]
    now, then = values[rows], values[log.successor[rows]]
    return float(1 - np.clip(now @ then / (now @ now + 1e-300), 0, SLOWEST))
