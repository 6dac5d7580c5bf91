"""Splitting a log, block by block, into a part to learn from and a part to judge the policy on."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from knockon.data.dataset import episodes_of
from knockon.data.log import FEWEST_OUTCOMES, MANY_EPISODES, Log
from knockon.errors import InputError
from knockon.inference.dependence import Dependence

_NOUNS = {"episodes": "episodes", "stretches": "stretches of time", "units": "blocks of units"}


@dataclass(frozen=True, eq=False)
class Holdout:
    original: Log
    seen: Log
    unseen: Log
    whole: Log
    """The rows of `seen` with the log's own scoring, and no outcomes beyond those of `seen`."""
    summary: str

    @classmethod
    def of(
        cls, log: Log, dependence: Dependence, share: float, keep_frames: bool, rng: np.random.Generator
    ) -> Self:
        """With `keep_frames`, the other part's units stay, unscored, as neighbours and rivals."""
        if not (isinstance(share, Real) and 0 < share < 1):
            raise InputError(f"holdout is {share!r}. Give a share between 0 and 1, such as 0.3.")
        known = log.known
        useful = np.arange(log.extent[2]) if log.store else np.unique(dependence.block[known])
        count = max(round(share * len(useful)), min(MANY_EPISODES, len(useful) // 2))
        order = useful[::-1] if dependence.kind == "stretches" else rng.permutation(useful)
        summary = f"{count:,} of the log's {len(useful):,} {_NOUNS[dependence.kind]}"
        if log.store is not None:
            unseen, seen = (episodes_of(log, np.sort(episodes)) for episodes in np.split(order, [count]))
            return cls(log, seen, unseen, seen, summary)
        held = np.isin(dependence.block, order[:count])
        if min((known & held).sum(), (known & ~held).sum()) < FEWEST_OUTCOMES:
            raise InputError(
                f"The log has {known.sum():,} outcomes in {len(useful):,} independent blocks: too few "
                f"to learn on some and judge on others, with {FEWEST_OUTCOMES} in each part. "
                "Log more episodes or groups, or set `holdout` nearer to a half."
            )
        if dependence.kind == "units" and keep_frames:
            seen = _scoring(log, ~held)
            return cls(log, seen, _scoring(log, held), replace(seen, scored=log.scored), summary)
        given = log.start & log.closing  # starting states with no outcome, which both parts need
        seen, unseen = log.take(np.flatnonzero(~held)), log.take(np.flatnonzero(held | given))
        return cls(log, seen, _restarted(unseen) if dependence.kind == "stretches" else unseen, seen, summary)

    def scored_blocks(self, dependence: Dependence) -> Dependence:
        """The blocks of `unseen`, less those that only stand by: they must not count as evidence."""
        if dependence.kind != "units" or len(dependence.block) != len(self.unseen):
            return dependence
        counts = np.bincount(dependence.block, self.unseen.scored) > 0
        return replace(dependence, block=np.where(counts, counts.cumsum() - 1, 0)[dependence.block])


def _scoring(log: Log, rows: np.ndarray) -> Log:
    return replace(log, scored=log.scored & rows, outcome=np.where(rows, log.outcome, np.nan), withheld=~rows)


def _restarted(log: Log) -> Log:
    """An episode that was cut in two starts again at the cut."""
    step = log.step - log.step[np.searchsorted(log.episode, log.episode)]
    return replace(log, step=step, start=log.start | (step == 0))
