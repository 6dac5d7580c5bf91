"""The cross-fitted regression of targets on neighbourhoods: a deep set, stacked with the fixed basis.

The network finds what the basis cannot express. The ridge on top keeps of it what held-out rows confirm, and
fits simple effects as tightly as a linear model would: m(Z) = b(Z)·β + τ·f(Z) + a unit's random effect, which
is stacked regression (Breiman 1996).
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from knockon.inference.folds import FOLDS
from knockon.nuisance.basis import Basis, Role, unbalanced
from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.behaviour.overlap import OpenActions
from knockon.nuisance.design.arrays import MOST_LASTING_UNITS, Design
from knockon.nuisance.design.batches import KEPT_CELLS, Batch, cut
from knockon.nuisance.design.sections import Section, Sections
from knockon.nuisance.fixed_effects import FixedEffects
from knockon.nuisance.networks import Networks
from knockon.nuisance.ridge import Moments, Prior, Ridge, learn_prior

FITS = [(fold, fold) for fold in range(FOLDS)] + [(0, fold) for fold in range(1, FOLDS)]
"""Each fit's network, and the fold that its ridge leaves out. The first are the folds' own. The rest share
a network, so they differ by the noise of the data and not by that of training."""
Sums = dict[tuple[int, tuple[int, ...]], Moments]
"""By fold, and by the outputs that they count for."""
SAMPLE = 20_000
ROWS_PER_CLUSTER = 4
DRAWS_PER_COVARIATE = 4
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
        outputs = self.slopes.shape[2]
        if self.slopes[fold, -outputs:].any():
            learned = self.networks.predict(FITS[fold][0], batch, features, actions)
        else:
            learned = np.zeros((len(batch.rows), outputs), np.float32)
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
    """A regression, and what its log says of the columns for one `output`."""

    sections: Sections
    regression: OutcomeModel
    by_output: list[list[Moments]]
    """For each fold: within the fixed effects, with the first output's `means` put back."""
    priors: list[Prior]
    means: np.ndarray
    exact: np.ndarray
    """The columns that are fitted on every row, unshrunk, and that weights balance exactly."""
    roles: np.ndarray
    family: np.ndarray
    discord: float
    """The networks' relative error: how far they disagree in what they add to the balanced columns."""
    output: int = 0

    @classmethod
    def of(cls, sections: Sections, rng: np.random.Generator, least: float | None = None) -> Self:
        """`least` is for dynamics: a prior strength for every feature. Only they get all of `FITS`."""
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

        width, clusters = len(roles) + FOLDS * outputs, _clusters(sections)
        task = partial(_moments, basis, networks, centre, scale, width + outputs, clusters)
        sums, means, absorbed = _added(sections.map(task, "Fitting on every row"))
        levels = len(next(iter(sums.values())).by_unit)
        by_output = [
            [_gathered(sums, fold, output, width, levels) for fold in range(FOLDS)]
            for output in range(outputs)
        ]
        exact = _exact(roles, Moments.total(by_output[0]), sections)

        fits, solved, priors = FITS[:FOLDS] if least is None else FITS, [], []
        for output, by_fold in enumerate(by_output):
            total = Moments.total(by_fold)
            held_out = total.select(np.r_[: len(roles), -1])
            floor = np.where(roles == Role.MAIN, total.rows, FAMILY_FLOOR / np.bincount(family)[family])
            prior = _trust_network(learn_prior(held_out, family, floor, absorbed), held_out, outputs, output)
            others = [Moments.total(by_fold[:fold] + by_fold[fold + 1 :]) for fold in range(FOLDS)]
            stacked = [_stack(prior, others[fold], net, outputs, least or 0) for net, fold in fits]
            solved.append(_unshrunk(stacked, by_fold, exact, bool(clusters)) if least is None else stacked)
            priors.append(replace(prior, strength=np.maximum(prior.strength, least or 0)))
        slopes, effects = (
            np.array([[pair[k] for pair in folds] for folds in solved]).transpose(1, 2, 0) for k in (0, 1)
        )
        lasting = effects[
            :, : 0 if clusters else None
        ]  # a cluster lies within one fold, so no other fit knows it
        regression = OutcomeModel(basis, networks, slopes.astype(np.float32), lasting, centre, scale)
        used = np.arange(len(roles))
        return cls(
            sections,
            regression,
            [[each.select(used) for each in by_fold] for by_fold in by_output],
            priors,
            means[used],
            exact,
            roles,
            family,
            _discord(Moments.total(by_output[0]), roles, outputs),
        )

    @property
    def folds(self) -> list[Moments]:
        return self.by_output[self.output]

    @property
    def prior(self) -> Prior:
        return self.priors[self.output]

    @cached_property
    def moments(self) -> Moments:
        return Moments.total(self.folds)

    @property
    def design(self) -> Design:
        """Of the rows at hand: all of a small log, and a sample of a large one."""
        return self.sections.sample.design

    @cached_property
    def behaviour(self) -> Behaviour:
        (design, _, actions, _), log, rows = self.sections.training_set, self.sections.sample.log, self._drawn
        fold = None if log.roles.randomised else design.fold[rows]
        return Behaviour.fit(self.regression.basis, log.space, design.features[rows], actions[rows], fold)

    def open_actions(self, actions: np.ndarray) -> OpenActions:
        design, _, logged, _ = self.sections.training_set
        return OpenActions.of(self.behaviour, design.features[self._drawn], logged[self._drawn], actions)

    @cached_property
    def _drawn(self) -> np.ndarray:
        """One row for each draw of the action, so that a few clusters do not pass for many rows."""
        sections, assignment = self.sections, self.sections.data.assignment
        episode, draw = sections.training_set.episode, assignment.draw
        if sections.data.is_large:
            draw = episode if assignment.level == "episode" else None
        if draw is None or sections.sample.log.sequential or assignment.level in ("launch", "spell"):
            return np.arange(len(episode))
        order = np.random.default_rng(0).permutation(len(draw))
        rows = order[np.unique(draw[order], return_index=True)[1]]
        actions = sections.training_set.actions.reshape(len(draw), -1)[:, 0]
        missed: Any = np.setdiff1d(actions, actions[rows]) if sections.sample.log.space.discrete else []
        return np.r_[rows, [np.argmax(actions == label) for label in missed]].astype(int)


def _basis(design: Design, targets: np.ndarray, rng: np.random.Generator) -> Basis:
    rows = rng.choice(len(targets), SAMPLE, replace=False) if len(targets) > SAMPLE else slice(None)
    sample = (design.features[rows], design.actions[rows], np.nan_to_num(targets[rows]), design.size[rows])
    weighted = design.neighbours.unweighted is not design.neighbours
    return replace(
        Basis.fit(*sample, design.discrete, design.deep), carried=design.carried, weighted=weighted
    )


def _clusters(sections: Sections) -> int:
    """How many blocks get random effects, so that the ridge counts a cluster's shared noise once."""
    data, log, dependence = sections.data, sections.sample.log, sections.dependence
    whole = dependence.kind == "units" or "period" not in data.assignment.groupings.roles
    few = dependence.count <= min(len(log) / ROWS_PER_CLUSTER, MOST_LASTING_UNITS)
    return (
        dependence.count
        if whole and few and not (log.sequential or data.is_large or sections.sample.design.units)
        else 0
    )


def _exact(roles: np.ndarray, moments: Moments, sections: Sections) -> np.ndarray:
    """Covariates beyond one for every `DRAWS_PER_COVARIATE` draws of the action would cost more than they
    save."""
    draw, data = sections.data.assignment.draw, sections.data
    draws = moments.rows if draw is None or data.is_large else draw.max() + 1
    draws = data.extent[2] if data.assignment.level == "episode" else draws
    covariates = (roles == Role.COVARIATE) & ((moments.spread - 1 / moments.rows)[: len(roles)] > 1e-10)
    return (roles == Role.MAIN) | (covariates & (covariates.cumsum() <= draws / DRAWS_PER_COVARIATE))


class _Found(NamedTuple):
    sums: Sums
    removed: dict[tuple[int, ...], np.ndarray]
    """For each set of outputs: the weighted sums of the columns that the fixed effects took out."""
    absorbed: int


def _moments(
    basis: Basis,
    networks: Networks,
    centre: np.ndarray,
    scale: np.ndarray,
    width: int,
    clusters: int,
    section: Section,
) -> _Found:
    """The columns are the basis, the out-of-fold network's outputs, every network's, and the targets."""
    design, targets = section.design, ((section.targets - centre) / scale).astype(np.float32)
    group, levels = (section.block, clusters) if clusters else (design.unit, design.units)
    effects = {
        outputs: FixedEffects(section.groupings, design.weight * rows)
        for outputs, rows in _by_gaps(np.isfinite(targets)).items()
        if design.weight @ rows
    }
    kept: dict[Batch, np.ndarray] = {}

    def columns_of(fold: int, batch: Batch) -> np.ndarray:
        shown = design.features[batch.nodes], design.actions[batch.nodes]
        learned = networks.predict_all(batch, *shown)
        return basis.expand(
            batch, *shown, np.hstack([learned[fold], *learned, np.nan_to_num(targets[batch.rows])])
        )

    totals = {outputs: np.zeros((len(each), width)) for outputs, each in effects.items()}
    for (_, batch), columns in (
        zip(design.batches, design.each_batch(columns_of), strict=True) if section.groupings else ()
    ):
        kept |= {batch: columns} if len(design.order) * width <= KEPT_CELLS else {}
        for outputs, each in effects.items():
            each.add(totals[outputs][:, 1:], batch.rows, columns[:, 1:] * each.weight[batch.rows, None])
    fitted = {outputs: each.solve(totals[outputs]) for outputs, each in effects.items()}

    def of_fold(fold: int) -> Sums:
        sums: Sums = defaultdict(partial(Moments.empty, width, levels))
        for batch in (batch for at, batch in design.batches if at == fold):
            rows, columns = batch.rows, kept.pop(batch) if kept else columns_of(fold, batch)
            for outputs, each in effects.items():
                if (counted := each.weight[rows] > 0).any():
                    some = slice(None) if counted.mean() > 0.5 else counted
                    within = (
                        columns[some] - each.at(fitted[outputs], rows[some]) if len(each) else columns[some]
                    )
                    sums[fold, outputs].add(within, each.weight[rows[some]], group[rows[some]])
        return sums

    folds = sorted({fold for fold, _ in design.batches})
    sums = {key: each for sums in design.side_by_side(of_fold, folds) for key, each in sums.items()}
    removed = {outputs: each.sum(axis=0) / max(len(section.groupings), 1) for outputs, each in totals.items()}
    return _Found(sums, removed, section.effects.used)


def _added(sections: Iterable[_Found]) -> tuple[Sums, np.ndarray, int]:
    """The sums with the columns' means put back; those means; and the freedom that fixed effects took."""
    sums: Sums = {}
    removed, absorbed = defaultdict[tuple[int, ...], Any](float), 0
    for found in sections:
        sums |= {
            key: Moments.total([sums[key], each]) if key in sums else each for key, each in found.sums.items()
        }
        removed |= {outputs: removed[outputs] + each for outputs, each in found.removed.items()}
        absorbed += found.absorbed
    rows = {outputs: sum(each.rows for key, each in sums.items() if key[1] == outputs) for outputs in removed}
    first = [outputs for outputs in removed if 0 in outputs]
    means = np.sum([removed[outputs] for outputs in first], axis=0) / sum(rows[outputs] for outputs in first)
    means[0] = float(bool(absorbed))
    return {key: each.shifted(removed[key[1]] / rows[key[1]]) for key, each in sums.items()}, means, absorbed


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
    trust = _fitted(prior, moments)[0][width:] * (prior.strength[width:] > FAMILY_FLOOR)
    own = width + outputs * (network + 1) + np.arange(outputs)
    left = (
        moments.gram[:width, -1] - moments.gram[:width, own] @ trust,
        moments.by_unit[:, -1] - moments.by_unit[:, own] @ trust,
    )
    ridge = replace(prior, strength=prior.strength[:width]).ridge(moments.select(np.arange(width)), least)
    slopes, effects = ridge.solve(*left)
    return np.concatenate([slopes, trust]), effects


def _unshrunk(
    stacked: list[tuple[np.ndarray, np.ndarray]], by_fold: list[Moments], exact: np.ndarray, clustered: bool
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The folds' fits of one output, with one least-squares fit of the `exact` columns on all the rows.

    Only the rest is cross-fitted. So where the rest is nothing, the estimate is Lin's (2013) regression.
    """
    total, columns, width = Moments.total(by_fold), np.flatnonzero(exact), len(exact)
    plain = total.select(columns).without_units()
    ridge, fits, left = Ridge(plain, 1e-5 * np.maximum(plain.peak, 1)), [], np.zeros(len(columns))
    for fold, (slopes, effects) in enumerate(stacked):
        used, slopes, effects = np.r_[: width - 1, width + fold], slopes.copy(), effects * (not clustered)
        explained = total.gram[np.ix_(columns, used)] @ slopes + effects @ total.by_unit[:, columns]
        slopes[columns] -= ridge.solve(explained, np.zeros(0))[0]
        own = by_fold[fold]
        left += (
            own.gram[columns, -1]
            - own.gram[np.ix_(columns, used)] @ slopes
            - effects @ own.by_unit[:, columns]
        )
        fits.append((slopes, effects))
    for slopes, _ in fits:
        slopes[columns] += ridge.solve(left, np.zeros(0))[0]
    return fits


def _discord(moments: Moments, roles: np.ndarray, outputs: int) -> float:
    """√(1 − c), where c is the mean correlation between two folds' networks, given the balanced columns."""
    given, nets = np.flatnonzero(~unbalanced(roles)), len(roles) + outputs * np.arange(FOLDS)
    cross, plain = moments.gram[np.ix_(given, nets)], moments.select(given).without_units()
    own = (
        moments.gram[np.ix_(nets, nets)]
        - cross.T @ Ridge(plain, 1e-3 + 0 * plain.peak).solve(cross, np.zeros((0, FOLDS)))[0]
    )
    shared = (own.sum() - own.trace()) / (FOLDS - 1) / (own.trace() + 1e-300)
    return float(np.sqrt(np.clip(1 - shared, 0, 1)))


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
