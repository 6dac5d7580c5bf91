"""Residuals are smaller than the errors behind them. These two say by how much, and how large a rare one
is."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

TERMS = 10
"""Of the series for (1 − h)^−½. It is exact to 1% up to a leverage of 0.7, and stays finite at 1."""


def cr2(
    residual: np.ndarray,
    weight: np.ndarray,
    block: np.ndarray,
    columns: np.ndarray,
    groupings: Sequence[np.ndarray],
) -> np.ndarray:
    """(I − H_gg)^−½ r_g for each block g, so that the clustered variance is unbiased (Bell and McCaffrey
    2002).

    H is the hat matrix of the `groupings`' effects and of the `columns`, which are orthonormal under the
    weights, and orthogonal to those effects.
    """
    rows = np.arange(len(block))
    by_block = sparse.csr_array((weight, (block, rows)))
    cells = [np.unique(block * np.int64(each.max() + 1) + each, return_inverse=True)[1] for each in groupings]
    sizes = [np.maximum(np.bincount(each, weight), 1e-300)[each] for each in groupings]
    term, adjusted = residual, residual.copy()
    for power in range(1, TERMS):
        fitted = np.einsum("ij,ij->i", columns, (by_block @ (columns * term[:, None]))[block])
        fitted += sum(
            np.bincount(cell, weight * term)[cell] / size for cell, size in zip(cells, sizes, strict=True)
        )
        term = fitted * (weight > 0) * (2 * power - 1) / (2 * power)
        adjusted += term
        if term @ term < 1e-8 * (residual @ residual):
            break
    return adjusted


def rare_size(second: float, fourth: float) -> float:
    """√(E r⁴/E r² − 3 E r²): the size of rare events, and next to nothing for normal noise."""
    return float(np.sqrt(max(fourth / second - 3 * second, 1e-6 * second))) if second > 0 else 0.0
