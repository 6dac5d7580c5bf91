"""Narrow features, which gradient steps are slow to find, placed by matching pursuit (Mallat and Zhang 1993).

A bump is max(0, 1 − Σⱼ |xⱼ − cⱼ|/wⱼ) over some of the inputs: two layers of ReLUs. Putting few of them, each
at its own place and scale, is how a sparse network adapts to uneven smoothness (Suzuki 2019).
"""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from knockon.nets import mlp
from knockon.nets.mlp import Params

SCALES = 0.5 ** np.arange(8)
"""The widths that are screened, in spreads of an input."""
FEWEST_ROWS = 8
"""A bump on fewer rows might be their noise."""
MOST_PAIRED = 8


class Bump(NamedTuple):
    centre: np.ndarray
    slope: np.ndarray
    """1/w, and 0 for an input that it ignores."""

    def __call__(self, columns: np.ndarray) -> np.ndarray:
        """From inputs × rows."""
        used = self.slope > 0
        return np.maximum(1 - self.slope[used] @ np.abs(columns[used] - self.centre[used, None]), 0)

    @property
    def weights(self) -> int:
        return 6 * int(np.count_nonzero(self.slope)) + 2

    def gain(self, columns: np.ndarray, residual: np.ndarray) -> float:
        """The fall in squared error that it brings."""
        height = self(columns)
        return (
            float((height @ residual) ** 2 / (height @ height)) if (height > 0).sum() >= FEWEST_ROWS else 0.0
        )

    def changes(self, stride: float) -> Iterator[Self]:
        for one, slope in zip(np.eye(len(self.slope)), self.slope, strict=True):
            for sign in (1, -1) if slope else ():
                yield self._replace(centre=self.centre + sign * stride / 2 / slope * one)
                yield self._replace(slope=self.slope * 2 ** (sign * stride * one))
            if not slope or np.count_nonzero(self.slope) > 1:
                yield self._replace(slope=np.where(one, 0 if slope else 1, self.slope))


def pursue(
    inputs: np.ndarray, target: np.ndarray, smooth: np.ndarray, weights: int
) -> list[tuple[Bump, float]]:
    """Bumps and their heights, for what the `smooth` columns leave of the target, within so many `weights`.

    Each must pay for its parameters by Schwarz's (1978) criterion.
    """
    columns, found = np.ascontiguousarray(inputs.T, np.float64), list[Bump]()
    basis = np.linalg.qr(smooth.astype(np.float64))[0]
    residual = target = target - basis @ (target @ basis)
    shapes, heights = np.zeros((len(target), 0)), np.zeros(0)
    grids = list(_grids(columns))
    while grids:
        bump = _refined(
            max((_best_cell(columns, residual, *grid) for grid in grids), key=lambda each: each[0])[1],
            columns,
            residual,
        )
        weights -= bump.weights
        price = (1 + 2 * np.count_nonzero(bump.slope)) * np.log(len(target)) * residual.var()
        if weights < 0 or bump.gain(columns, residual) <= price:
            break
        found.append(bump)
        shapes = np.column_stack([shapes, (shape := bump(columns)) - basis @ (shape @ basis)])
        heights = np.linalg.lstsq(shapes.T @ shapes, target @ shapes, rcond=1e-8)[0]
        residual = target - shapes @ heights
    return list(zip(found, heights.tolist(), strict=True))


def _grids(columns: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Each row's cell, the cells' sizes, and the slopes of a bump that fills one: for single inputs, pairs
    and triples, at each scale."""
    inputs = range(len(columns))
    for size in (1, 2, 3) if len(columns) <= MOST_PAIRED else (1,):
        for some in map(list, combinations(inputs, size)):
            for scale in SCALES:
                corner = np.floor(columns[some] / scale).astype(np.int64)
                cell = np.unique(2 ** (20 * np.arange(size)) @ corner, return_inverse=True)[1].astype(
                    np.int32
                )
                if (counts := np.bincount(cell)).max() < FEWEST_ROWS:
                    break
                yield cell, counts, np.isin(inputs, some) / scale


def _best_cell(
    columns: np.ndarray, residual: np.ndarray, cell: np.ndarray, counts: np.ndarray, slope: np.ndarray
) -> tuple[float, Bump]:
    gains = np.bincount(cell, residual) ** 2 / counts * (counts >= FEWEST_ROWS)
    return gains.max(), Bump(columns[:, cell == gains.argmax()].mean(axis=1), slope)


def _refined(bump: Bump, columns: np.ndarray, residual: np.ndarray) -> Bump:
    """By compass search (Hooke and Jeeves 1961)."""
    gain = bump.gain(columns, residual)
    for stride in (1, 0.3, 0.1):
        for _ in range(8):
            pull = (bump(columns) * residual) ** 2  # an input that is taken up starts where the bump gains
            bump = bump._replace(
                centre=np.where(bump.slope > 0, bump.centre, columns @ pull / (pull.sum() or 1))
            )
            most, best = max(
                ((each.gain(columns, residual), each) for each in bump.changes(stride)),
                key=lambda each: each[0],
            )
            if most <= gain:
                break
            gain, bump = most, best
    return bump


def as_network(bumps: list[tuple[Bump, float]], depth: int, bound: float) -> Params:
    """Their sum, with no weight above `bound`. A bump too steep for it is made as high as it can be."""
    first, biases, second, tops, heights = [], [], [], [], []
    for bump, height in bumps:
        used = np.flatnonzero(bump.slope)
        gain = min(bound, 1e3) / np.maximum(np.abs(bump.centre[used]), 1)
        top = min(bound, 1.0, *(bound * gain / bump.slope[used]))
        first.append(np.kron(np.eye(len(bump.slope))[:, used] * gain, [1, -1]))
        biases.append(np.kron(-gain * bump.centre[used], [1, -1]))
        second.append(np.repeat(-top * bump.slope[used] / gain, 2)[:, None])
        tops.append(top)
        heights.append(height / top / min(bound, 1.0) ** (depth - 2))
    layers = [(np.hstack(first), np.concatenate(biases)), (linalg.block_diag(*second), np.array(tops))]
    layers += [(np.eye(len(tops)) * min(bound, 1.0), np.zeros(len(tops)))] * (depth - 2)
    params = {"out.weight": np.array(heights)[:, None], "out.bias": np.zeros(1)}
    for level, (weight, bias) in enumerate(layers):
        params |= {f"psi{level}.weight": weight, f"psi{level}.bias": bias}
    return {name: values.clip(-bound, bound).astype(np.float32) for name, values in params.items()}


def side_by_side(one: Params, other: Params) -> Params:
    """One network that gives the sum of two. Only the `other` may have a linear path or a last bias."""
    joined = {
        "out.weight": np.vstack([one["out.weight"], other["out.weight"]]),
        "out.bias": other["out.bias"],
    }
    for level in range(mlp.depth(one)):
        weights, biases = (
            [each[f"psi{level}.{part}"] for each in (one, other)] for part in ("weight", "bias")
        )
        joined[f"psi{level}.weight"] = linalg.block_diag(*weights) if level else np.hstack(weights)
        joined[f"psi{level}.bias"] = np.concatenate(biases)
    return joined
