"""A log as transitions: what each row earned, where it led, and where episodes begin."""

from dataclasses import dataclass, fields

import numpy as np

from knockon.data.codes import combine
from knockon.data.horizon import LONGEST, Horizon
from knockon.data.log import Log

PATIENT = 0.9999
"""The discount that stands for a long-run average."""
UNDISCOUNTED = 1 - 1e-8
"""It keeps the value of an episode that never ends finite, so that this can be seen."""
FEWEST_EPISODES = 5


@dataclass(frozen=True, eq=False)
class Setting:
    """What all the parts of a log share, taken from its sample."""

    horizon: Horizon
    discount: float
    steps: int | None
    deadline: int | None
    """The step at which time, and not their state, ends the episodes."""
    timed: bool
    """Whether enough episodes last the horizon for each step to have effects of its own."""
    extremes: np.ndarray
    """The least and the greatest outcome of a step that ends nothing, counting the nothing after an end."""
    at_end: np.ndarray
    """How far the outcome of a last step may go beyond those."""
    longest: int
    """The steps of the longest episode."""
    centre: float
    scale: float
    per_sum: float
    """What turns a discounted sum into the value: 1, except for a long-run average."""
    clock: bool
    partly_scored: bool
    mean_weight: float
    starts: float | None = None
    """The weight of the whole log's starting states, where it is in parts."""

    @staticmethod
    def of(log: Log, horizon: Horizon) -> "Setting":
        followed, deadline = _followed(log), _deadline(log)
        steps = horizon.steps if deadline is None else min(horizon.steps or deadline + 1, deadline + 1)
        outcome = np.where(log.scored, log.outcome, 0)[followed]
        last, ends = (
            (log.terminal & (log.step != deadline))[followed][np.isfinite(outcome)],
            bool((log.terminal & (log.step != deadline)).any()),
        )
        outcome = outcome[np.isfinite(outcome)]
        extremes, overall = (
            np.percentile(np.append(each, [0.0] * ends), [0, 100]) for each in (outcome[~last], outcome)
        )
        centre = 0.0 if ends else float(outcome.mean())  # a shift would change what ending is worth
        lasting = 0 if steps is None else len(np.unique(log.episode[followed & (log.step == steps - 1)]))
        return Setting(
            horizon,
            horizon.discount
            if steps or horizon.discount < 1
            else PATIENT
            if horizon.average
            else UNDISCOUNTED,
            steps,
            deadline,
            lasting >= max(FEWEST_EPISODES, len(log.episode_ids) / 4),
            extremes,
            overall - extremes,
            int(log.step.max()) + 1,
            centre,
            float(np.sqrt(np.mean((outcome - centre) ** 2))) or 1.0,
            (1 - PATIENT) / np.average(log.scored, weights=followed * log.weight) if horizon.average else 1.0,
            log.clock is not None and bool(np.ptp(log.clock)),
            not log.scored[followed].all(),
            float(log.weight[followed].mean()),
        )

    def on(self, log: Log) -> "Process":
        followed, outcome = _followed(log), np.where(log.scored, log.outcome, 0)
        weight, known, start = (
            followed * log.weight / self.mean_weight,
            followed & np.isfinite(outcome),
            self.start_weights(log),
        )
        states = [log.features]
        if self.clock:
            angle = (
                2
                * np.pi
                * (np.zeros(len(log)) if log.clock is None else log.clock)[:, None]
                * np.array([1, 2])
            )
            states += [np.sin(angle), np.cos(angle)]
        return Process(
            **{field.name: getattr(self, field.name) for field in fields(Setting)},
            step=log.step,
            states=np.hstack([*states, *[log.scored[:, None]] * self.partly_scored], dtype=np.float32),
            reward=np.where(known, (outcome - self.centre) / self.scale, 0),
            successor=log.successor,
            followed=followed,
            earns=weight * known,
            moves=weight * _evidence_of_moving(log, log.terminal & (log.step != self.deadline)),
            start=start / (self.starts or start.sum() or 1),
        )

    def start_weights(self, log: Log) -> np.ndarray:
        """A starting state may be given alone, on a closing row."""
        weight = _followed(log) * log.weight / self.mean_weight
        return weight if self.horizon.average else np.where(log.closing, log.weight, weight) * log.start

    @property
    def span(self) -> float:
        """The discounted number of steps."""
        if self.steps is None and self.horizon.until_end:
            return self.longest
        if self.steps is None:
            return 1 / (1 - self.discount)
        return float((self.discount ** np.arange(self.steps)).sum())

    @property
    def limits(self) -> np.ndarray:
        """The least and the greatest discounted sum of standard rewards."""
        return ((self.extremes - self.centre) * self.span + self.at_end) / self.scale

    @property
    def bounds(self) -> tuple[float, float]:
        """The same for the value. Until the end, a policy's episodes may outlast the log's."""
        span = LONGEST if self.steps is None and self.horizon.until_end else self.span
        low, high = (self.extremes * span + self.at_end) * self.per_sum
        return float(low), float(high)

    @property
    def step_weights(self) -> np.ndarray:
        """Of the steps that a result shows."""
        if self.horizon.average:
            return np.zeros(0)
        return self.horizon.step_weights()[: self.steps or (self.longest if self.horizon.until_end else None)]

    def in_units(self, total: float | np.ndarray) -> np.ndarray:
        """The value, from a discounted sum of standard rewards."""
        return (np.asarray(total) * self.scale + self.centre * self.span) * self.per_sum


@dataclass(frozen=True, eq=False, kw_only=True)
class Process(Setting):
    """With some rows."""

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


def progress(step: np.ndarray, steps: int) -> np.ndarray:
    """The step as a feature, with a spread of about 1."""
    return (3 * np.minimum(step, steps) / steps - 1.5).astype(np.float32)[:, None]


def _followed(log: Log) -> np.ndarray:
    track = combine(log.episode, log.unit)
    return (np.bincount(track, log.scored & ~log.closing) > 0)[track] & ~log.closing & (log.weight > 0)


def _deadline(log: Log) -> int | None:
    """If many episodes reach one last step and all end there, time ended them and not their state."""
    last = int(log.step[~log.closing].max())
    final = (log.step == last) & ~log.closing
    many = len(np.unique(log.episode[final])) >= max(FEWEST_EPISODES, len(log.episode_ids) / 4)
    return last if many and log.terminal[final].all() else None


def _evidence_of_moving(log: Log, terminal: np.ndarray) -> np.ndarray:
    """A cut-off hides moves but not terminals, so terminals count only as often as moves there show."""
    seen, open_ended = log.successor >= 0, ~log.terminal & ~log.closing
    shown, wanted = np.bincount(log.step, seen), np.bincount(log.step, open_ended)
    share = np.where(wanted > 0, shown / np.maximum(wanted, 1), 1)
    return np.where(terminal, share[log.step], seen)
