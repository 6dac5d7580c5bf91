"""Features of a neighbourhood that do not depend on any fit: what the weights balance and the ridge uses.

Arrays are rows × columns but stored column by column: there are many narrow ones, and NumPy is several times
faster along a long axis.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple, Self

import numpy as np

from knockon.nuisance.design.batches import Batch

WIDEST = 96
"""Columns in a family of products. The most telling covariates come first, and the rest are cut."""
CURVED = 8
"""Covariates that get hinges and products with each other."""
PEAKED = 3
QUANTILES = (0.12, 0.38, 0.62, 0.88)
SHARES = np.array([0.1, 0.3, 0.5, 0.7, 0.9], np.float32)
CELLS = np.arange(9, dtype=np.float32)
COUNTS = np.array([0.5, 1.5, 2.5], np.float32)


class Role(Enum):
    MAIN = "never shrunk: the intercept and the plain effects of actions"
    COVARIATE = (
        "the plain effects of what was fixed before any action: balanced exactly, unless they are many"
    )
    CONFOUNDER = "curves and products of those: balanced as far as they seem to have driven the actions"
    EXPOSURE = "curves and products of actions: balanced, and part of the check on support"
    MODIFIER = "further products of actions and covariates: balanced over time, where each moves the other"
    DETAIL = "left to the outcome model and the bias bound"


def unbalanced(roles: np.ndarray) -> np.ndarray:
    """The columns that one-shot weights leave to the outcome model."""
    return (roles == Role.DETAIL) | (roles == Role.MODIFIER)


class Family(NamedTuple):
    role: Role
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Basis:
    order: np.ndarray
    """The feature columns, most telling first."""
    curved: np.ndarray
    knots: np.ndarray
    action_mean: np.ndarray
    action_knots: np.ndarray
    """Empty for labels."""
    size_mean: np.ndarray
    deep: bool
    """False for the mean field, which sees neighbours only through the means of their raw inputs."""
    carried: int = 0
    """How many of the last features hold earlier actions."""
    weighted: bool = False
    """Whether edges have weights. They may not matter, so neighbours are then also heard without them."""

    @classmethod
    def fit(
        cls,
        features: np.ndarray,
        actions: np.ndarray,
        targets: np.ndarray,
        size: np.ndarray,
        discrete: bool,
        deep: bool,
    ) -> Self:
        """From a sample of rows: their features, encoded actions, targets without gaps, and log degrees."""
        related = _standardised(features).T @ _standardised(np.hstack([actions, targets])) / len(features)
        order = np.argsort(-np.abs(related).max(axis=1).round(4), kind="stable")
        curved = np.array([column for column in order if _spread_out(features[:, column])][:CURVED], int)
        action_mean = actions.mean(axis=0)
        action_knots = _knots(actions[:, :0] if discrete else actions - action_mean)
        return cls(
            order, curved, _knots(features[:, curved]), action_mean, action_knots, size.mean(axis=0), deep
        )

    def expand(
        self, batch: Batch, features: np.ndarray, actions: np.ndarray, learned: np.ndarray
    ) -> np.ndarray:
        """Rows × columns, from the nodes' features and encoded actions. `learned` comes last."""
        return _joined(*(family.values for family in self._families(batch, features, actions)), learned)

    def layout(
        self, batch: Batch, features: np.ndarray, actions: np.ndarray, learned: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The role and the family of each column that `expand` gives."""
        families = [(role, values.shape[1]) for role, values in self._families(batch, features, actions)]
        roles, widths = zip(*families, *[(Role.DETAIL, 1)] * learned, strict=True)
        return np.repeat(np.array(roles), widths), np.repeat(np.arange(len(widths)), widths)

    def covariates(self, features: np.ndarray) -> np.ndarray:
        """The columns that need neither actions nor neighbours."""
        x = features.T[self.order].T
        return _joined(np.ones((len(x), 1)), x, self._bends(features), _pairs(x))

    def _bends(self, features: np.ndarray) -> np.ndarray:
        return _hinges(features.T[self.curved].T, self.knots)

    def _peaks(self, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Sixteenth powers, so the root of their sum is near the most extreme neighbour with each action."""
        x = features.T[self.curved[:PEAKED]].T
        if len(self.action_knots):
            extremes = np.maximum(_joined(x, -x, actions, -actions), 0)
        else:
            labels = _joined(actions, 1 - actions.sum(axis=1, keepdims=True))
            extremes = _products(labels, np.maximum(_joined(1 + x, 1 - x), 0))
        return np.square(np.square(np.square(np.square(extremes / 2))))

    def _families(self, batch: Batch, features: np.ndarray, actions: np.ndarray) -> Iterator[Family]:
        rows = len(batch.rows)
        features, actions = np.asfortranarray(features), np.asfortranarray(actions)
        x, a, bends = features.T[self.order].T, actions - self.action_mean, self._bends(features)
        numbers = a[:, : len(self.action_knots)]
        doses = _joined(numbers**2, _hinges(numbers, self.action_knots))
        mixed = _products(a, x)
        own_x, own_a, own_bends, pairs = x[:rows], a[:rows], bends[:rows], _pairs(x[:rows])

        yield Family(Role.MAIN, np.ones((rows, 1), np.float32))
        yield Family(Role.MAIN, own_a)
        earlier = features[:, features.shape[1] - self.carried :]
        yield Family(Role.MAIN, earlier[:rows])
        yield Family(Role.COVARIATE, own_x)
        yield Family(Role.CONFOUNDER, own_bends)
        yield Family(Role.CONFOUNDER, pairs)
        yield Family(Role.EXPOSURE, mixed[:rows])
        yield Family(Role.EXPOSURE, doses[:rows])
        yield Family(Role.MODIFIER, _products(own_a, own_bends))
        yield Family(Role.MODIFIER, _products(own_a, pairs))
        yield Family(Role.EXPOSURE, _products(doses[:rows], own_x[:, :CURVED]))
        if not batch.neighbours.kinds:
            return

        richer = (
            [
                mixed,
                bends,
                doses,
                self._peaks(features, actions),
                _products(a, bends[:, : PEAKED * len(QUANTILES)]),
            ]
            if self.deep
            else []
        )
        sent = [x, a, actions, *richer]
        edges = np.cumsum([part.shape[1] for part in sent])[:-1]
        plain = batch.neighbours.unweighted
        for neighbours in [batch.neighbours, plain][: 1 + self.weighted]:
            heard = neighbours.mean(_joined(*sent))[:rows]
            sizes = batch.size if neighbours is batch.neighbours else np.log1p(plain.degree)
            for kind in range(neighbours.kinds):
                means = np.split(np.asfortranarray(heard[:, kind]), edges, axis=1)
                yield from self._spillovers(
                    own_x, own_a, sizes[:rows, kind, None], self.size_mean[kind], means
                )
        yield Family(Role.COVARIATE, batch.far_mean(x))
        yield Family(Role.MAIN, batch.far_mean(a))
        if self.carried:
            yield Family(Role.MAIN, batch.mean(earlier).reshape(rows, -1))

    def _spillovers(
        self, x: np.ndarray, a: np.ndarray, size: np.ndarray, usual_size: float, means: list[np.ndarray]
    ) -> Iterator[Family]:
        """The families for one kind of edge."""
        near_x, near_a, share, *richer = means
        degree, linked = np.expm1(size), size > 0
        relative_degree = (degree - np.expm1(usual_size)) / np.exp(usual_size)
        few_x, few_near_x = x[:, :CURVED], near_x[:, :CURVED]

        yield Family(Role.MAIN, near_a)
        yield Family(Role.COVARIATE, _joined(size - usual_size, linked, relative_degree))
        yield Family(Role.COVARIATE, near_x)
        yield Family(
            Role.CONFOUNDER, _joined(few_near_x * relative_degree, few_near_x**2, few_near_x * few_x)
        )
        yield Family(Role.EXPOSURE, _products(a, near_a))
        yield Family(Role.EXPOSURE, near_a * relative_degree)
        yield Family(Role.DETAIL, near_a * (size - usual_size))
        yield Family(Role.MODIFIER, _products(a, _joined(size - usual_size, few_near_x)))
        yield Family(Role.MODIFIER, _products(near_a, _joined(few_x, few_near_x)))
        # A sum over neighbours is their mean times the degree, and it interacts as the mean does.
        yield Family(Role.DETAIL, _products(a, _joined(linked, near_a, few_near_x)) * relative_degree)
        yield Family(Role.DETAIL, _products(share, few_x) * degree)
        if len(self.action_knots):
            bent = _joined(near_a**2, _hinges(near_a, self.action_knots / 2))
        else:
            share = share[:, :CURVED]
            bent = _hinges(share, np.tile(SHARES, (share.shape[1], 1))) * linked * 4
            every_share = _joined(share, linked - share.sum(axis=1, keepdims=True))
            # Thresholds sit a little below round shares, which rounding would put on either side.
            yield Family(Role.DETAIL, _steps(every_share, SHARES[:3] - 1e-3))
            count = np.maximum(every_share * degree, 0)
            for curve in (_steps(count, COUNTS), np.log1p(count)):
                yield Family(Role.DETAIL, curve)
                yield Family(Role.DETAIL, _products(a, curve))
            # A search can make common a count that the log shows rarely, and that no curve would single out.
            cells = _products(
                _joined(a + self.action_mean, 1 - (a + self.action_mean).sum(axis=1, keepdims=True))[:, :2],
                np.abs(count[:, :1] - CELLS) < 0.5,
            )
            yield Family(Role.DETAIL, cells)
        yield Family(Role.EXPOSURE, bent)
        yield Family(Role.DETAIL, _products(a, bent))
        if richer:
            near_mixed, near_bends, near_doses, peaks, near_bent = richer
            yield Family(Role.CONFOUNDER, near_bends)
            yield Family(Role.EXPOSURE, _joined(near_mixed, near_doses))
            yield Family(Role.EXPOSURE, near_mixed * relative_degree)
            yield Family(Role.EXPOSURE, near_bent)
            yield Family(Role.DETAIL, 2 * np.sqrt(np.sqrt(np.sqrt(np.sqrt(np.maximum(peaks * degree, 0))))))


def _spread_out(values: np.ndarray) -> bool:
    return len(np.unique(values)) > 3 and np.ptp(np.quantile(values, [0.05, 0.95])) > 0


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-9)


def _knots(values: np.ndarray) -> np.ndarray:
    return np.quantile(values, QUANTILES, axis=0).T.astype(np.float32).reshape(-1, len(QUANTILES))


def _joined(*parts: np.ndarray) -> np.ndarray:
    joined = np.empty((sum(part.shape[1] for part in parts), len(parts[0])), np.float32)
    return np.concatenate([part.T for part in parts], out=joined).T


def _hinges(values: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each hinge opens away from the middle, which keeps it apart from the straight line."""
    outwards = np.where(np.arange(knots.shape[1]) < knots.shape[1] // 2, -1, 1).astype(np.float32)
    hinges = (values.T[:, None] - knots[:, :, None]) * outwards[:, None]
    return np.maximum(hinges, 0, out=hinges).reshape(-1, len(values)).T


def _steps(values: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    return (values.T[:, None] > thresholds[:, None]).reshape(-1, len(values)).T


def _products(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    right = right[:, : WIDEST // max(left.shape[1], 1)]
    return (right.T[:, None] * left.T).reshape(-1, len(left)).T


def _pairs(values: np.ndarray) -> np.ndarray:
    first, second = np.triu_indices(min(values.shape[1], CURVED))
    return (values.T[first] * values.T[second]).T
