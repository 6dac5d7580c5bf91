"""A log as transitions: what each row earned, where it led, and where episodes begin."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from knockon.data.horizon import Horizon
from knockon.data.log import Log

PATIENT = 0.9999
"""The discount that stands for a long-run average."""
FEWEST_EPISODES = 5


@dataclass(frozen=True, eq=False)
class Process:
    discount: float
    steps: int | None
    timed: bool
    """Whether enough episodes last the horizon for each step to have effects of its own."""
    step: np.ndarray
    states: np.ndarray
    """The log's features, the time of day and, if it changes over time, whether the row is scored."""
    reward: np.ndarray
    """In standard units, and 0 where it is unknown."""
    successor: np.ndarray
    followed: np.ndarray
    """The rows with an action, of units that are scored at some step."""
    earns: np.ndarray
    """Each row's weight as evidence of the reward."""
    moves: np.ndarray
    """Each row's weight as evidence of what comes next, which for a terminal is nothing."""
    start: np.ndarray
    """Each row's share of the starting states."""
    extremes: np.ndarray
    """The least and the greatest outcome of a step, counting the nothing after an end."""
    centre: float
    scale: float
    per_sum: float
    """What turns a discounted sum into the value: 1, except for a long-run average."""

    @classmethod
    def of(cls, log: Log, horizon: Horizon) -> Self:
        track = np.unique(log.episode.astype(np.int64) * len(log.unit_ids) + log.unit, return_inverse=True)[1]
        followed = (
            (np.bincount(track, log.scored & ~log.closing) > 0)[track] & ~log.closing & (log.weight > 0)
        )
        weight = followed * log.weight / log.weight[followed].mean()
        steps, terminal = _deadline(log, horizon.steps)
        outcome = np.where(log.scored, log.outcome, 0)
        known = followed & np.isfinite(outcome)
        ends = bool(terminal.any())
        centre = 0.0 if ends else float(outcome[known].mean())  # a shift would change what ending is worth
        scale = float(np.sqrt(np.mean((outcome[known] - centre) ** 2))) or 1.0
        # A starting state may be given alone, on a closing row.
        start = weight if horizon.average else np.where(log.closing, log.weight, weight) * log.start
        lasting = 0 if steps is None else len(np.unique(log.episode[followed & (log.step == steps - 1)]))
        return cls(
            PATIENT if steps is None and horizon.average else horizon.discount,
            steps,
            lasting >= max(FEWEST_EPISODES, len(log.episode_ids) / 4),
            log.step,
            _states(log, followed),
            np.where(known, (outcome - centre) / scale, 0),
            log.successor,
            followed,
            weight * known,
            weight * _evidence_of_moving(log, terminal),
            start / (start.sum() or 1),
            np.percentile(np.append(outcome[known], [0.0] * ends), [0, 100]),
            centre,
            scale,
            (1 - PATIENT) / np.average(log.scored, weights=weight) if horizon.average else 1.0,
        )

    @property
    def span(self) -> float:
        """The discounted number of steps."""
        if self.steps is None:
            return 1 / (1 - self.discount)
        return float((self.discount ** np.arange(self.steps)).sum())

    @property
    def limits(self) -> np.ndarray:
        """The least and the greatest discounted sum of standard rewards."""
        return (self.extremes - self.centre) / self.scale * self.span

    def in_units(self, total: float | np.ndarray) -> np.ndarray:
        """The value, from a discounted sum of standard rewards."""
        return (np.asarray(total) * self.scale + self.centre * self.span) * self.per_sum


def progress(step: np.ndarray, steps: int) -> np.ndarray:
    """The step as a feature, with a spread of about 1."""
    return (3 * np.minimum(step, steps) / steps - 1.5).astype(np.float32)[:, None]


def _deadline(log: Log, steps: int | None) -> tuple[int | None, np.ndarray]:
    """If many episodes reach one last step and all end there, time ended them and not their state."""
    last = int(log.step[~log.closing].max())
    final = (log.step == last) & ~log.closing
    reached = len(np.unique(log.episode[final]))
    if log.terminal[final].all() and reached >= max(FEWEST_EPISODES, len(log.episode_ids) / 4):
        return min(steps or last + 1, last + 1), log.terminal & ~final
    return steps, log.terminal


def _evidence_of_moving(log: Log, terminal: np.ndarray) -> np.ndarray:
    """A cut-off hides moves but not terminals, so terminals count only as often as moves there show."""
    seen, open_ended = log.successor >= 0, ~log.terminal & ~log.closing
    shown, wanted = np.bincount(log.step, seen), np.bincount(log.step, open_ended)
    share = np.where(wanted > 0, shown / np.maximum(wanted, 1), 1)
    return np.where(terminal, share[log.step], seen)


def _states(log: Log, followed: np.ndarray) -> np.ndarray:
    columns = [log.features]
    if log.clock is not None and np.ptp(log.clock):
        angle = 2 * np.pi * log.clock[:, None] * np.array([1, 2])
        columns += [np.sin(angle), np.cos(angle)]
    if not log.scored[followed].all():
        columns.append(log.scored[:, None])
    return np.hstack(columns, dtype=np.float32)
