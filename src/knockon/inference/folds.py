"""Folds for cross-fitting (Chernozhukov et al. 2018). A block is never split, unless there are too few."""

import numpy as np

FOLDS = 5


def deal(block: np.ndarray, useful: np.ndarray | slice, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. Every run of `count` blocks with `useful` rows gives one block to each fold, at
    random.

    So each fold spans the whole of a trend, and none lines up with a week or a pattern in the ids.
    """
    if np.count_nonzero(np.bincount(block[useful])) < count:
        block = np.arange(len(block))
    dealt, fold = np.flatnonzero(np.bincount(block[useful])), rng.integers(count, size=block.max() + 1)
    runs = rng.permuted(np.tile(np.arange(count), (len(dealt) // count + 1, 1)), axis=1)
    fold[dealt] = runs.ravel()[: len(dealt)]
    return fold[block].astype(np.int8)


def with_checks(
    block: np.ndarray, useful: np.ndarray | slice, count: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's fold, and the fold whose network may use the row to decide when to stop."""
    enough = np.count_nonzero(np.bincount(block[useful])) >= count * (count + 1)
    return deal(block, useful, count, rng), deal(
        block if enough else np.arange(len(block)), useful, count + 1, rng
    )
