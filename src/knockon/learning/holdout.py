"""Splitting a log, block by block, into a part to learn from and a part to judge the policy on."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from knockon.data.dataset import Dataset
from knockon.data.log import FEWEST_OUTCOMES, MANY_EPISODES, Log
from knockon.errors import InputError
from knockon.inference.dependence import Dependence

_NOUNS = {"episodes": "episodes", "stretches": "stretches of time", "units": "blocks of units"}


@dataclass(frozen=True, eq=False)
class Holdout:
    original: Dataset
    seen: Dataset
    unseen: Dataset
    whole: Log
    """The rows of `seen` with the log's own scoring, and no outcomes beyond those of `seen`."""
    summary: str

    @classmethod
    def of(
        cls, data: Dataset, dependence: Dependence, share: float, keep_frames: bool, rng: np.random.Generator
    ) -> Self:
        """With `keep_frames`, the other part's units stay, unscored, as neighbours and rivals."""
        if not (isinstance(share, Real) and 0 < share < 1):
            raise InputError(f"holdout is {share!r}. Give a share between 0 and 1, such as 0.3.")
        log = data.at_hand
        known = log.known
        useful = np.arange(data.extent[2]) if data.store else np.unique(dependence.block[known])
        count = max(round(share * len(useful)), min(MANY_EPISODES, len(useful) // 2))
        order = useful[::-1] if dependence.kind == "stretches" else rng.permutation(useful)
        summary = f"{count:,} of the log's {len(useful):,} {_NOUNS[dependence.kind]}"
        if data.store is not None:
            unseen, seen = (data.episodes(np.sort(episodes)) for episodes in np.split(order, [count]))
            return cls(data, seen, unseen, seen.at_hand, summary)
        held = np.isin(dependence.block, order[:count])
        if min((known & held).sum(), (known & ~held).sum()) < FEWEST_OUTCOMES:
            raise InputError(
                f"The log has {known.sum():,} outcomes in {len(useful):,} independent blocks: too few "
                f"to learn on some and judge on others, with {FEWEST_OUTCOMES} in each part. "
                "Log more episodes or groups, or set `holdout` nearer to a half."
            )
        if dependence.kind == "units" and keep_frames:
            early = _scoring(log, ~held)
            return cls(
                data, Dataset(early), Dataset(_scoring(log, held)), replace(early, scored=log.scored), summary
            )
        given = log.start & log.closing  # starting states with no outcome, which both parts need
        early, late = log.take(np.flatnonzero(~held)), log.take(np.flatnonzero(held | given))
        return cls(
            data,
            Dataset(early),
            Dataset(late.restarted() if dependence.kind == "stretches" else late),
            early,
            summary,
        )

    def scored_blocks(self, dependence: Dependence) -> Dependence:
        """The blocks of `unseen`, less those that only stand by: they must not count as evidence."""
        if dependence.kind != "units" or len(dependence.block) != len(self.unseen):
            return dependence
        counts = np.bincount(dependence.block, self.unseen.at_hand.scored) > 0
        return replace(dependence, block=np.where(counts, counts.cumsum() - 1, 0)[dependence.block])


def _scoring(log: Log, rows: np.ndarray) -> Log:
    return replace(log, scored=log.scored & rows, outcome=np.where(rows, log.outcome, np.nan), withheld=~rows)
