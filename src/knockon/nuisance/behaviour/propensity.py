"""The chance that each row had of each label: from its covariates, then from its period, unit and stratum."""

import numpy as np

from knockon.nuisance.behaviour.linear import Behaviour
from knockon.nuisance.design.sections import Section

RAREST = 0.1
"""A fitted chance is at least this share of the label's usual one."""
MOST_RAKED = 20


def chances(behaviour: Behaviour, section: Section) -> np.ndarray:
    """Rows × labels, kept away from 0."""

    def fit() -> np.ndarray:
        found, actions = behaviour.decide(section.design.features).probabilities, section.log.actions
        assert found is not None
        for group in section.effects.groupings if found.shape[1] <= MOST_RAKED else ():
            found = np.column_stack([_raked(each, actions == at, group) for at, each in enumerate(found.T)])
            found /= found.sum(axis=1, keepdims=True)
        return np.maximum(found, RAREST * behaviour.usual + 1e-12)

    return section.once(behaviour, fit)


def kernel_weights(behaviour: Behaviour, section: Section, wanted: np.ndarray) -> np.ndarray:
    """For numbers: K((A − π(X))/h) over its expectation given X (Kallus and Zhou 2018).

    In units of the logged actions' spread, h is √d·n^(−1/(4 + d)), after Scott (1992).
    """
    design, wanted = section.design, section.log.space.encode(wanted)
    width = behaviour.draws ** (-1 / (4 + wanted.shape[1])) * np.sqrt(wanted.shape[1])
    apart, usually = (
        (((each - wanted) / behaviour.usual) ** 2).sum(axis=1)
        for each in (design.actions, behaviour.expected(design.features))
    )
    kernel = np.exp(-apart / width**2 / 2) / np.maximum(np.exp(-usually / (1 + width**2) / 2), RAREST)
    return kernel / (np.average(kernel, weights=design.weight + 1e-300) or 1)


def _raked(chance: np.ndarray, taken: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Moves each group's mean chance to its share, by τ²/(τ² + that share's variance) (Efron and Morris
    1973)."""
    rows = np.maximum(np.bincount(group), 1)
    gap, noise = (
        np.bincount(group, taken - chance) / rows,
        np.bincount(group, chance * (1 - chance)) / rows**2,
    )
    signal = max(np.average(gap**2 - noise, weights=rows**2), 0)
    return np.clip(chance + (gap * signal / (signal + noise + 1e-300))[group], 1e-6, 1)
