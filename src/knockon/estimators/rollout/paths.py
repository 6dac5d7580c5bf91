"""Which logged frames each rollout passes through. They give it its units, its clock and its residuals."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from knockon.data.horizon import Horizon
from knockon.data.log import MANY_EPISODES, Log

SHORTEST_RUN_UP, LONGEST_RUN_UP = 32, 600


class Span(NamedTuple):
    """What paths need to know of the whole log."""

    episodes: int
    longest: int
    ends: bool
    settling: float
    """The run-up that a long-run average needs."""
    carry_over: int | None = None
    """If no effect outlasts so many steps, a run-up of that length is enough, and a longer one adds noise."""

    @classmethod
    def of(cls, sample: Log, episodes: int, settling: float) -> Self:
        return cls(episodes, int(_Episodes.of(sample).lengths.max()), bool(sample.terminal.any()), settling)


@dataclass(frozen=True, eq=False)
class Paths:
    frames: np.ndarray
    """Rollouts × steps: the frames that lend their units and their clock. The first lends its states too."""
    noise: np.ndarray
    """The frames that lend their residuals."""
    counts: np.ndarray
    """Whether each step's outcomes count."""
    weights: np.ndarray
    """What each step's mean outcome counts for."""

    @classmethod
    def of(cls, log: Log, horizon: Horizon, span: Span) -> Self:
        """`log` may be a part of the one that `span` describes."""
        if horizon.average and span.carry_over is not None:
            return cls.in_stretches(log, min(1 + span.carry_over // 4, span.longest), span.carry_over)
        if horizon.average:
            run_up = int(np.clip(span.settling, SHORTEST_RUN_UP, LONGEST_RUN_UP))
            return cls.in_stretches(log, min(run_up, span.longest), run_up)
        episodes = _Episodes.of(log)
        lengths, weights = episodes.lengths, horizon.step_weights()[: span.longest if span.ends else None]
        # A few long episodes are played from their starts many times, with the residuals of different
        # stretches.
        repeats = np.maximum(lengths // len(weights) * (span.episodes < MANY_EPISODES), 1)
        episode, offset = _stretches(repeats, len(weights))
        # A rollout that outlasts its episode goes on in a longer one, and one that outlasts all starts again.
        # Where the longer ones are in other parts, those speak for the later steps.
        times = np.arange(len(weights)) % span.longest
        longer = np.searchsorted(-np.sort(lengths)[::-1], -times)
        donor = np.argsort(-lengths, kind="stable")[episode[:, None] % np.maximum(longer, 1)]
        source = np.where(times < lengths[episode, None], episode[:, None], donor)
        frames, counts = episodes.at(source, times), np.tile(longer > 0, (len(episode), 1))
        return cls(frames, episodes.at(source, times + offset[:, None]), counts, weights)

    @classmethod
    def in_stretches(cls, log: Log, steps: int, run_up: int) -> Self:
        """Each stretch of the log is played once to be scored, after the steps before it."""
        episodes = _Episodes.of(log)
        episode, offset = _stretches(-(-episodes.lengths // steps), steps)
        times = offset[:, None] + np.arange(-run_up, steps)
        counts = (times >= offset[:, None]) & (times < episodes.lengths[episode, None])
        frames = episodes.at(episode[:, None], np.where(times < 0, times + run_up, times))
        return cls(frames, frames, counts, counts.sum(axis=0) / counts.sum())

    def __len__(self) -> int:
        return len(self.frames)

    def take(self, rollouts: np.ndarray | slice = slice(None), steps: slice = slice(None)) -> Self:
        frames, noise, counts = (part[rollouts][:, steps] for part in (self.frames, self.noise, self.counts))
        return type(self)(frames, noise, counts, self.weights[steps])

    def as_logged(self, log: Log) -> bool:
        """Whether every rollout is a stretch of the log just as it happened."""
        episode = log.episode[np.searchsorted(log.frame, self.frames[:, [0, -1]])]
        in_order = (np.diff(self.frames) == 1).all() and (episode[:, 0] == episode[:, 1]).all()
        return bool(in_order and (self.noise == self.frames).all())


class _Episodes(NamedTuple):
    frames: np.ndarray
    begins: np.ndarray
    lengths: np.ndarray

    @classmethod
    def of(cls, log: Log) -> Self:
        acted = np.flatnonzero(~log.closing)
        first = acted[np.diff(log.frame[acted], prepend=-1) > 0]
        return cls(
            log.frame[first], *np.unique(log.episode[first], return_index=True, return_counts=True)[1:]
        )

    def at(self, episode: np.ndarray, time: np.ndarray) -> np.ndarray:
        return self.frames[self.begins[episode] + time % self.lengths[episode]]


def _stretches(counts: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    episode = np.repeat(np.arange(len(counts)), counts)
    return episode, (np.arange(len(episode)) - (counts.cumsum() - counts)[episode]) * span
