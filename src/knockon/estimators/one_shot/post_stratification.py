"""Weights that match how many of a row's neighbours a policy treats, whatever the outcome fit makes of it.

A search makes common what the log shows rarely, such as a cluster that is all treated. A fit sees too few
such rows to tell that it is wrong there, so they must carry the policy's weight, and the interval its noise.
"""

import numpy as np

from knockon.data.neighbours import Neighbours

TENTHS = np.linspace(0, 1, 11)


def post_stratify(
    ratio: np.ndarray,
    neighbours: Neighbours,
    logged: np.ndarray,
    wanted: np.ndarray,
    observed: np.ndarray,
    scored: np.ndarray,
) -> np.ndarray:
    """Mends `ratio` so that each pair of own label and count of treated neighbours has the policy's weight.

    `observed` weighs the rows under the `logged` labels, and `scored` under the `wanted` ones. A neighbour
    counts as treated unless it has the policy's commonest label.
    """
    _, first, times = np.unique(wanted, return_index=True, return_counts=True)
    usual = wanted[first[times == times.max()].min()]
    counts = neighbours.total(np.column_stack([logged != usual, wanted != usual]).astype(np.float32))
    ratio, heaviest = ratio.copy(), np.sqrt(np.count_nonzero(observed)) * scored.sum() / observed.sum()
    for label in np.intersect1d(logged[observed > 0], wanted[scored > 0]):
        seen, made = (logged == label) & (observed > 0), (wanted == label) & (scored > 0)
        for kind in range(neighbours.kinds):
            cell, due = _cells(
                counts[seen, kind, 0], observed[seen], counts[made, kind, 1], scored[made], heaviest
            )
            given = np.bincount(cell, ratio[seen] * observed[seen])
            ratio[seen] += ((due - given) / np.bincount(cell, observed[seen]))[cell]
    return ratio


def _cells(
    seen: np.ndarray, seen_weight: np.ndarray, made: np.ndarray, made_weight: np.ndarray, heaviest: float
) -> tuple[np.ndarray, np.ndarray]:
    """The cell of each count `seen`, and each cell's weight among the counts `made`.

    Where the rows of a tail would need a ratio above `heaviest`, the excess passes to the cells further in.
    """
    edges = np.unique([np.quantile(counts, TENTHS, method="nearest") for counts in (seen, made)])
    edges = np.union1d(edges, np.nextafter(edges, -np.inf))  # a count that is an edge gets a cell to itself
    filled, cell = np.unique(np.searchsorted(edges, seen), return_inverse=True)
    due = np.bincount(np.searchsorted(edges, made), made_weight, len(edges)).cumsum()
    room = np.bincount(cell, seen_weight).cumsum() * max(heaviest, due[-1] / seen_weight.sum())
    return cell, np.diff(np.clip(due[filled], due[-1] - (room[-1] - room), room), prepend=0)
