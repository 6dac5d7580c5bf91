"""Local projections: residuals regressed on windows of earlier actions, a unit's own and its neighbours'.

With z the action less its chance, a residual's mean under a policy is Σₖ δₖ·E[z at lag k] (Jordà 2005;
Farias, Li, Peng and Zheng 2022). That needs no Markov state, so it checks a model that assumes one.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import linalg, optimize

from knockon.inference.reach import Reach, average_over_reach

LONGEST = 1024
GROUPS = 48
FIT_ERROR = 0.01
"""About what a network leaves of a target with no noise, relative to the target's spread."""
WIDEST = 4
"""The most columns of the encoded action that are followed."""


def window_edges(first: int, last: int) -> np.ndarray:
    """Two windows for each doubling of the lag. They hold the lags from `first` to `last`."""
    last = min(last, LONGEST)
    edges = first - 1 + np.unique(np.round(2 ** (np.arange(22) / 2)).astype(int))
    return np.append(edges[edges <= last], last + 1) if first <= last else np.array([first])


def window_means(values: np.ndarray, order: np.ndarray, age: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Rows × (columns × windows). `order` lists each series' rows in turn, and `age` counts each one's
    earlier rows.

    What came before a series began counts as 0.
    """
    sums = np.vstack([0 * values[:1], values[order].cumsum(axis=0, dtype=np.float64)])
    means = np.empty((len(values), values.shape[1], len(edges) - 1), np.float32)
    for window, (near, far) in enumerate(pairwise(edges)):
        first, last = (np.arange(len(order)) - np.minimum(lag - 1, age[order]) for lag in (far, near))
        means[order, :, window] = (sums[last] - sums[first]) / (far - near)
    return means.reshape(len(values), -1)


def memories(
    residuals: np.ndarray, weight: np.ndarray, order: np.ndarray, age: np.ndarray, edges: np.ndarray
) -> list[np.ndarray]:
    """`Sums.memory`, for each column."""
    present, found = window_means((weight > 0)[:, None] * 1.0, order, age, edges), []
    for residual in (residuals - np.average(residuals, axis=0, weights=weight + 1e-300)).T * (weight > 0):
        past = window_means(residual[:, None], order, age, edges)
        found.append(np.array([(weight * residual) @ past, (weight * residual**2) @ present]))
    return found


class Sums(NamedTuple):
    """For each group of blocks, over the rows of one regression: some controls, the windows and the
    residual."""

    grams: np.ndarray
    rows: int
    memory: Any = 0.0
    """For each window: the residual times its own mean there, and the same for a residual that never
    changed."""

    @classmethod
    def of(
        cls, columns: np.ndarray, residuals: np.ndarray, weight: np.ndarray, block: np.ndarray
    ) -> list[Self]:
        """One for each column of the `residuals`."""
        both, group, width = np.hstack([columns, residuals]), block % GROUPS, columns.shape[1]
        grams = np.array(
            [(both[at].T * weight[at]) @ both[at] for at in (group == each for each in range(GROUPS))]
        )
        kept = (np.r_[:width, target] for target in range(width, both.shape[1]))
        return [cls(grams[:, at[:, None], at], int(np.count_nonzero(weight))) for at in kept]

    def plus(self, other: Self) -> Self:
        return type(self)(
            self.grams + np.roll(other.grams, self.rows, axis=0),
            self.rows + other.rows,
            self.memory + other.memory,
        )


@dataclass(frozen=True, eq=False)
class CarryOver:
    whitening: np.ndarray
    """Makes the columns orthonormal, each in turn: the controls, and then the windows."""
    slopes: np.ndarray
    reaches: list[Reach]
    """For each column of the action: a unit's own, then its neighbours', then theirs."""
    left: float
    """The root mean square of what the columns leave, over the root of the rows' weight."""
    by_group: np.ndarray
    """What each group of blocks adds to the slopes."""

    @classmethod
    def fit(cls, sums: Sums, edges: np.ndarray, families: int, width: int = 1, far: bool = False) -> Self:
        """The first control is the constant. The first `width` families are a unit's own.

        If the last are those of `far` units, they can matter only as far as the neighbours' do.
        """
        grams, count = sums.grams[sums.grams[:, 0, 0] > 0], len(edges) - 1
        gram, controls = grams.sum(axis=0), grams.shape[1] - 1 - families * count
        # A thousandth of a row's worth keeps apart windows that the design made equal.
        factor = linalg.cholesky(gram[:-1, :-1] + np.diag(1e-3 + 1e-6 * np.diag(gram)[:-1]), lower=True)
        inverse = linalg.lapack.dtrtri(factor, lower=True)[0]
        fitted = inverse @ gram[:-1, -1]
        left = np.append(-fitted @ inverse, 1)
        whitening, slopes = inverse[controls:], fitted[controls:]
        # The larger of the plain variance, and the clustered one with the spread of Student's t.
        plain = left @ gram @ left / max(sums.rows - len(fitted), 1)
        by_group = (grams @ left)[:, :-1] @ whitening.T
        lasting = np.maximum((by_group[1:] * by_group[:-1]).sum(axis=0), 0)  # Newey and West's, at one lag
        clustered = ((by_group**2).sum(axis=0) + lasting) * len(grams) / max(len(grams) - 3, 1)
        variance = np.maximum(clustered, max(plain, 1e-12 * gram[-1, -1], 1e-30))
        noise = (
            by_group.T @ by_group * len(grams) / (len(grams) + 2 * count)
        )  # few groups show few correlations
        np.fill_diagonal(noise, variance)
        parts = [slice(first, first + count) for first in range(0, len(slopes), count or 1)]
        own, hidden = factor[controls:, controls:], _hidden(sums.memory + np.zeros((2, count)))
        reaches: list[Reach] = []
        for index, at in enumerate(parts):
            passed_on = far and index >= families - width and edges[0] == 1
            possible = max(each.chances.sum() for each in reaches[width:]) if passed_on else 1.0
            reaches.append(
                average_over_reach(slopes[at], noise[at, at], own[at, at], edges, hidden, possible)
            )
        return cls(
            inverse,
            fitted,
            reaches,
            float(np.sqrt(max(left @ gram @ left, 0)) / (gram[0, 0] or 1)),
            (grams @ left)[:, :-1] @ inverse.T,
        )

    @property
    def coefficients(self) -> np.ndarray:
        """The residual's posterior mean, as a function of the columns."""
        return self._shrinkage @ self.slopes @ self.whitening

    def is_felt(self, scale: float) -> bool:
        """Where there is next to no noise, the fit's own small errors pass for carry-over.

        So the windows' part and the residual that is left must not both be small beside the target's `scale`.
        """
        explained = np.linalg.norm((self._shrinkage @ self.slopes)[self._controls :])
        return bool(explained * self.left > (FIT_ERROR * scale) ** 2)

    @property
    def chance(self) -> float:
        """That earlier actions matter."""
        return max((float(reach.chances.sum()) for reach in self.reaches), default=0.0)

    @property
    def hidden(self) -> float:
        """The share of the residual that a hidden state makes."""
        return max((reach.hidden for reach in self.reaches), default=0.0)

    @property
    def slowest(self) -> float:
        """The chance that they matter as far back as the log can show."""
        return max((float(reach.chances[-1]) for reach in self.reaches), default=0.0)

    def weights(self, gap: np.ndarray) -> np.ndarray:
        """Slopes on the columns, of the weights whose sum with the residuals is `coefficients`·`gap`."""
        return self.whitening @ gap @ self._shrinkage @ self.whitening

    def through_windows(self, gap: np.ndarray) -> tuple[float, np.ndarray]:
        """What the windows add to that sum beyond the controls, and each group's part in its sampling
        error."""
        windows = slice(self._controls, None)
        weights = (self.whitening @ gap @ self._shrinkage)[windows]
        return float(weights @ self.slopes[windows]), self.by_group[:, windows] @ weights

    def doubt(self, gap: np.ndarray) -> np.ndarray:
        roots = linalg.block_diag(np.zeros((0, 0)), *(reach.doubt for reach in self.reaches))
        return self.whitening[self._controls :] @ gap @ roots

    @property
    def _controls(self) -> int:
        return len(self.slopes) - sum(len(reach.chances) for reach in self.reaches)

    @cached_property
    def _shrinkage(self) -> np.ndarray:
        """The controls are not shrunk: their slopes and the windows' are right only together."""
        return linalg.block_diag(np.eye(self._controls), *(reach.shrinkage for reach in self.reaches))


def _hidden(memory: np.ndarray) -> np.ndarray:
    """How far the autocorrelation falls on the way to each window.

    What is left at the last may be a trait, or a state that is too slow for the log to see it fade. A
    covariate that holds the last outcome hides the first lag's, so the fall is fitted by isotonic regression.
    """
    if not memory.size:
        return np.zeros(0)
    pairs = memory[1] + 1e-300
    correlation = optimize.isotonic_regression(memory[0] / pairs, weights=pairs, increasing=False).x.clip(
        0, 0.99
    )
    return -np.diff(np.append(correlation[:-1], 0), prepend=correlation[0])
