"""The cross-fitted regression of targets on neighbourhoods: a deep set, stacked with the fixed basis.

The network finds what the basis cannot express. The ridge on top keeps of it what held-out rows confirm,
and fits simple effects as tightly as a linear model would: m(Z) = b(Z)·β + τ·f(Z) + a unit's random effect,
which is
stacked regression (Breiman 1996).
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from knockon.inference.folds import FOLDS
from knockon.nuisance.basis import Basis, Role
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.behaviour.overlap import OpenActions
from knockon.nuisance.design.arrays import Design
from knockon.nuisance.design.batches import Batch, cut
from knockon.nuisance.design.sections import Section, Sections
from knockon.nuisance.networks import Networks
from knockon.nuisance.ridge import Moments, Prior, learn_prior

FITS = [(fold, fold) for fold in range(FOLDS)] + [(0, fold) for fold in range(1, FOLDS)]
"""Each fit's network, and the fold that its ridge leaves out. The first are the folds' own. The rest share
a network, so they differ by the luck of the data and not by that of training."""
Sums = dict[tuple[int, tuple[int, ...]], Moments]
"""By fold, and by the outputs that they count for."""
SAMPLE = 20_000
FAMILY_FLOOR = 0.05
"""The least prior strength of a family, shared among its features: no sign of an effect is no disproof."""


@dataclass(frozen=True, eq=False)
class OutcomeModel:
    basis: Basis
    networks: Networks
    slopes: np.ndarray
    """Fits × columns × outputs, for standardised targets."""
    effects: np.ndarray
    """Fits × units × outputs."""
    centre: np.ndarray
    scale: np.ndarray

    @property
    def width(self) -> int:
        return self.slopes.shape[1]

    def columns(self, fold: int, batch: Batch, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """The basis and then the network's outputs, from the nodes' features and encoded actions."""
        learned = self.networks.predict(FITS[fold][0], batch, features, actions)
        return self.basis.expand(batch, features, actions, learned)

    def read(self, fold: int, batch: Batch, columns: np.ndarray) -> np.ndarray:
        """Rows × outputs, in the targets' units."""
        slopes = np.ascontiguousarray(self.slopes[fold].T)
        # For a few outputs, BLAS is several times faster with one at a time.
        standard = np.array([columns @ each for each in slopes]).T if len(slopes) < 8 else columns @ slopes.T
        if self.effects.shape[1]:
            standard += self.effects[fold, batch.unit[: len(batch.rows)]]
        return standard * self.scale + self.centre

    def predict(self, fold: int, batch: Batch, features: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return self.read(fold, batch, self.columns(fold, batch, features, actions))


@dataclass(frozen=True, eq=False)
class OutcomeFit:
    """A regression, and what its log says of the first output's columns."""

    sections: Sections
    regression: OutcomeModel
    moments: Moments
    prior: Prior
    roles: np.ndarray
    family: np.ndarray

    @classmethod
    def of(cls, sections: Sections, rng: np.random.Generator, least: float | None = None) -> Self:
        """`least` is for fits that no weights will correct afterwards: a prior strength for every feature.

        Their error is told from refits, so only they get all of `FITS`.
        """
        design, targets, *_ = sections.training_set
        centre, scale = np.nanmean(targets[design.order], axis=0), np.nanstd(targets[design.order], axis=0)
        scale = np.where(scale > 0, scale, 1)
        targets = ((targets - centre) / scale).astype(np.float32)
        basis, networks = (
            _basis(design, targets, rng),
            Networks.fit(design, targets, rng, sections.census.rows),
        )
        outputs, (batch,) = (
            targets.shape[1],
            cut(design.neighbours, design.unit, [design.order[:1]], design.hops),
        )
        roles, family = basis.layout(
            batch, design.features[batch.nodes], design.actions[batch.nodes], outputs
        )

        width = len(roles) + FOLDS * outputs
        sums: Sums = {}
        task = partial(_moments, basis, networks, centre, scale, width + outputs)
        for found in sections.map(task, "Fitting on every row"):
            sums |= {
                key: Moments.total([sums[key], each]) if key in sums else each for key, each in found.items()
            }

        fits = FITS[:FOLDS] if least is None else FITS
        stacks, solved = [], []
        for output in range(outputs):
            by_fold = [_gathered(sums, fold, output, width, design.units) for fold in range(FOLDS)]
            total = Moments.total(by_fold)
            held_out = total.select(np.r_[: len(roles), -1])
            floor = np.where(roles == Role.MAIN, total.rows, FAMILY_FLOOR / np.bincount(family)[family])
            prior = _trust_network(learn_prior(held_out, family, floor), held_out, outputs, output)
            stacks.append((total.select(np.arange(len(roles))), prior))
            others = [Moments.total(by_fold[:fold] + by_fold[fold + 1 :]) for fold in range(FOLDS)]
            solved.append([_stack(prior, others[fold], net, outputs, least or 0) for net, fold in fits])
        slopes, effects = (
            np.array([[pair[k] for pair in folds] for folds in solved]).transpose(1, 2, 0) for k in (0, 1)
        )
        regression = OutcomeModel(basis, networks, slopes.astype(np.float32), effects, centre, scale)
        return cls(sections, regression, *stacks[0], roles, family)

    @property
    def design(self) -> Design:
        """Of the rows at hand: all of a small log, and a sample of a large one."""
        return self.sections.sample.design

    @cached_property
    def behaviour(self) -> Behaviour:
        design, _, actions, _ = self.sections.training_set
        return Behaviour.fit(self.regression.basis, self.sections.sample.log.space, design.features, actions)

    def open_actions(self, actions: np.ndarray) -> OpenActions:
        design, _, logged, _ = self.sections.training_set
        return OpenActions.of(self.behaviour, design.features, logged, actions)

    @property
    def trust(self) -> float:
        """From 0 to 1: how far the first output relies on the network."""
        slopes = self.regression.slopes
        return float(slopes[:FOLDS, -slopes.shape[2], 0].mean().clip(0, 1))


def _basis(design: Design, targets: np.ndarray, rng: np.random.Generator) -> Basis:
    rows = rng.choice(len(targets), SAMPLE, replace=False) if len(targets) > SAMPLE else slice(None)
    sample = (design.features[rows], design.actions[rows], np.nan_to_num(targets[rows]), design.size[rows])
    return replace(Basis.fit(*sample, design.discrete, design.deep), carried=design.carried)


def _moments(
    basis: Basis, networks: Networks, centre: np.ndarray, scale: np.ndarray, width: int, section: Section
) -> Sums:
    """The columns are the basis, the out-of-fold network's outputs, every network's, and the targets."""
    design, targets = section.design, ((section.targets - centre) / scale).astype(np.float32)
    groups = _by_gaps(np.isfinite(targets))

    def of_fold(fold: int) -> Sums:
        sums: Sums = defaultdict(partial(Moments.empty, width, design.units))
        for batch in (batch for at, batch in design.batches if at == fold):
            rows, shown = batch.rows, (design.features[batch.nodes], design.actions[batch.nodes])
            learned = networks.predict_all(batch, *shown)
            columns = basis.expand(
                batch, *shown, np.hstack([learned[fold], *learned, np.nan_to_num(targets[rows])])
            )
            for outputs, within in groups.items():
                if (kept := within[rows]).any():
                    some = slice(None) if kept.mean() > 0.5 else kept
                    sums[fold, outputs].add(
                        columns[some], (design.weight[rows] * kept)[some], design.unit[rows[some]]
                    )
        return sums

    folds = sorted({fold for fold, _ in design.batches})
    return {key: each for sums in design.side_by_side(of_fold, folds) for key, each in sums.items()}


def _by_gaps(observed: np.ndarray) -> dict[tuple[int, ...], np.ndarray]:
    """Sets of outputs, each with rows that count for them. Most rows have no gap, and are summed once."""
    complete = np.asarray(observed.all(axis=1))
    alike: dict[bytes, list[int]] = defaultdict(list)
    for output, seen in enumerate(observed.T):
        alike[seen.tobytes()].append(output)
    groups = {tuple(outputs): observed[:, outputs[0]] & ~complete for outputs in alike.values()}
    return groups | {tuple(range(observed.shape[1])): complete}


def _gathered(sums: Sums, fold: int, output: int, width: int, units: int) -> Moments:
    """Over the fold's rows where this output is observed, with it as the last column."""
    parts = [
        each.select(np.r_[:width, width + output])
        for (at, outputs), each in sums.items()
        if at == fold and output in outputs
    ]
    return Moments.total(parts or [Moments.empty(width + 1, units)])


def _stack(
    prior: Prior, moments: Moments, network: int, outputs: int, least: float
) -> tuple[np.ndarray, np.ndarray]:
    """Held-out rows say how far to trust a network; the basis then mends this one in particular."""
    width = len(prior.strength) - outputs
    trust = _fitted(prior, moments)[0][width:]
    own = width + outputs * (network + 1) + np.arange(outputs)
    left = (
        moments.gram[:width, -1] - moments.gram[:width, own] @ trust,
        moments.by_unit[:, -1] - moments.by_unit[:, own] @ trust,
    )
    ridge = replace(prior, strength=prior.strength[:width]).ridge(moments.select(np.arange(width)), least)
    slopes, effects = ridge.solve(*left)
    return np.concatenate([slopes, trust]), effects


def _fitted(prior: Prior, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
    width = len(prior.strength)
    return prior.ridge(moments.select(np.arange(width))).solve(
        moments.gram[:width, -1], moments.by_unit[:, -1]
    )


def _trust_network(prior: Prior, moments: Moments, outputs: int, output: int) -> Prior:
    """Drop a network that earns a negative slope: folds that fit only noise predict each other's opposite."""
    column = len(prior.strength) - outputs + output
    if _fitted(prior, moments)[0][column] >= 0:
        return prior
    return replace(prior, strength=np.where(np.arange(len(prior.strength)) == column, 1e-9, prior.strength))
