"""States that go their own way, as the weather does.

A state that actions do move, such as drivers, can be a sign of a hidden cause of one that they do not, such
as demand. The fitted dynamics take that sign for an effect, and a rollout compounds it. So a number in which
the logged actions leave no trace keeps its logged path, but for the little that they may still have done.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from knockon.data.log import Log
from knockon.estimators.basis import Role
from knockon.estimators.partial import partial_out
from knockon.estimators.pieces import Piece
from knockon.estimators.propensity import Logging
from knockon.estimators.regression import FITS, Fit
from knockon.estimators.states import Quantity, State
from knockon.inference.blocks import FOLDS
from knockon.inference.trust import score_test

STEPS_AHEAD = 3
CHANCE = 0.01
"""A state is taken to be moved by actions where the p-value of the test is below this."""
CLAIMS = 6
"""How many states' fitted responses to the actions are tried as causes, beside a state's own."""
SLOWEST = 0.98


@dataclass(frozen=True, eq=False)
class Drift:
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


def find_drifts(
    fit: Fit, states: list[State], logging: Logging, rng: np.random.Generator
) -> tuple[Drift, ...]:
    """Tests whether what the covariates leave of the actions predicts each number over the next steps."""
    log, design, blocks = fit.sections.sample.log, fit.design, fit.sections.sample_blocks
    outputs = 1 + np.cumsum([0, *(state.width for state in states)])
    numbers = {
        state.name: int(at) for state, at in zip(states, outputs, strict=False) if isinstance(state, Quantity)
    }
    ahead = _rows_ahead(log)
    weight = design.weight * (ahead[:, -1] >= 0)
    if not (numbers and weight.any()):
        return ()

    features, plain = [log.encoder.slices[name].start for name in numbers], _plain_effects(fit)
    usually = logging.decide(design.features)
    causes, usual = _causes(fit, [log.space.encode(usually.draw(rng)) for _ in range(2)])
    scale = causes[weight > 0].std(axis=0) + 1e-6
    futures = log.features[:, features][ahead].transpose(0, 2, 1).reshape(len(log), -1)
    values = np.hstack([futures, causes / scale], dtype=np.float64)
    left, used = partial_out(partial(_covariates, fit), usual, values, weight, design)
    *by_state, actions, claims = np.split(
        left, np.cumsum([ahead.shape[1]] * len(numbers) + [len(plain)]), axis=1
    )
    spent, drifts = used / np.count_nonzero(weight), []
    for (name, output), feature, later in zip(numbers.items(), features, by_state, strict=True):
        tried = np.hstack([claims[:, [output - 1]], actions, claims[:, :CLAIMS]])
        evidence = score_test(later, tried, weight, blocks, spent) if spent < 0.5 else None
        if evidence is not None and evidence.p_value > CHANCE:
            spread = log.encoder.parts[name].scale  # type: ignore[union-attr]
            slopes = _slopes(actions, later[:, 0], weight, blocks.block % FOLDS) / scale[: len(plain)]
            drifts.append(
                Drift(name, output, feature, spread * _fading(log, feature), plain, spread * slopes)
            )
    return tuple(drifts)


def _plain_effects(fit: Fit) -> np.ndarray:
    return np.flatnonzero(fit.roles == Role.MAIN)[1:]


def _rows_ahead(log: Log) -> np.ndarray:
    """Rows × steps: the unit's next rows, or -1. Short episodes are not looked far into."""
    ahead = [log.successor]
    while len(ahead) < min(STEPS_AHEAD, log.step.max() / 2):
        ahead.append(np.where(ahead[-1] >= 0, log.successor[ahead[-1]], -1))
    return np.column_stack(ahead)


def _covariates(fit: Fit) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Piece by piece: the constant, and the columns of the basis that no action changes."""
    design, wanted = fit.design, np.union1d([0], np.flatnonzero(fit.roles == Role.CONFOUNDER))
    for _, piece in design.pieces:
        shown = design.features[piece.nodes], design.actions[piece.nodes], np.empty((len(piece.rows), 0))
        yield piece.rows, fit.regression.basis.expand(piece, *shown).T[wanted].T


def _causes(fit: Fit, redrawn: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The plain effects of actions; then what the logged actions did to each state, beside `redrawn` ones.

    The latter come from the fit that never saw the row, so any effect that it has found is put to the test,
    however it averages out. Its predictions under a second redrawing are returned too, as controls.
    """
    design, regression, plain = fit.design, fit.regression, _plain_effects(fit)
    usual = np.zeros((len(design.unit), len(regression.scale) - 1))
    causes = np.zeros((len(design.unit), len(plain) + usual.shape[1]))

    def fill(fold: int, piece: Piece) -> None:
        features = design.features[piece.nodes]
        columns = regression.columns(fold, piece, features, design.actions[piece.nodes])
        logged = regression.read(fold, piece, columns)
        other, control = (regression.predict(fold, piece, features, each[piece.nodes]) for each in redrawn)
        usual[piece.rows] = ((control - regression.centre) / regression.scale)[:, 1:]
        causes[piece.rows] = np.hstack([columns[:, plain], ((logged - other) / regression.scale)[:, 1:]])

    list(design.each_piece(fill))
    return causes, usual


def _slopes(causes: np.ndarray, later: np.ndarray, weight: np.ndarray, fold: np.ndarray) -> np.ndarray:
    roots = [np.sqrt(weight * (fold != left_out)) for left_out in range(FOLDS)]
    slopes = np.array(
        [np.linalg.lstsq(causes * root[:, None], later * root, rcond=1e-3)[0] for root in roots]
    )
    mean, noise = slopes.mean(axis=0), (FOLDS - 1) * slopes.var(axis=0)
    shrunk = slopes - mean * noise / (mean**2 + noise + 1e-300)
    return shrunk[[left_out for _, left_out in FITS]]


def _fading(log: Log, feature: int) -> float:
    """The share of a departure from the unit's usual level that is gone a step later."""
    values, rows = log.features[:, feature], np.flatnonzero(log.successor >= 0)
    values = values - (np.bincount(log.unit, values) / np.maximum(np.bincount(log.unit), 1))[log.unit]
    now, then = values[rows], values[log.successor[rows]]
    return float(1 - np.clip(now @ then / (now @ now + 1e-300), 0, SLOWEST))
