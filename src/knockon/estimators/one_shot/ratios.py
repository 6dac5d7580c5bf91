"""Density ratios that rest on the logging policy or on a kernel, beside the default Riesz weights."""

import numpy as np

from knockon.data.neighbours import Neighbours
from knockon.nuisance.kernel import RandomFeatures
from knockon.nuisance.prediction import Scorer, draws
from knockon.policies import Decision

REDRAWS = 40
MATCHED = 0.25
"""The share of the logging policy's neighbourhoods that fall within the threshold."""
WAVES = 256


def exact_ratio(own: np.ndarray, neighbours: Neighbours) -> np.ndarray:
    """The product of each row's `own` ratio and its neighbours': right if draws are independent (Aronow and
    Samii 2017)."""
    factors = np.column_stack([own == 0, np.log(np.where(own > 0, own, 1))])
    zeros, logarithm = (factors + neighbours.unweighted.total(factors).sum(axis=1)).T
    return np.where(zeros > 0.5, 0, np.exp(np.minimum(logarithm, 50)))


def matched_ratio(
    scorer: Scorer,
    behaviour: Decision,
    decision: Decision,
    rng: np.random.Generator,
) -> np.ndarray:
    """The Causal Deepsets weight: 1 if the own action agrees and embeddings are near, over its chance."""
    design, space, logged = scorer.section.design, scorer.section.log.space, scorer.section.log.actions
    wanted = decision.draw(rng)
    goal = _embedding(scorer, space.encode(wanted))
    scale = goal[design.order].std(axis=0) + _embedding(scorer, design.actions).std(axis=0) + 1e-6

    def distance(actions: np.ndarray) -> np.ndarray:
        apart = np.linalg.norm((_embedding(scorer, space.encode(actions)) - goal) / scale, axis=1)
        return np.where(actions == wanted, apart, np.inf)

    redrawn = np.stack([distance(behaviour.draw(rng)) for _ in range(REDRAWS)])
    threshold = np.quantile(redrawn[np.isfinite(redrawn)], MATCHED)
    # Counting the logged draw among the redraws makes the inverse of the chance nearly unbiased.
    return (distance(logged) <= threshold) * (REDRAWS + 1) / ((redrawn <= threshold).sum(axis=0) + 1)


def kernel_ratio(scorer: Scorer, decision: Decision, rng: np.random.Generator) -> np.ndarray:
    """The ratio that balances a Gaussian kernel's random features of the embedded neighbourhoods."""
    design, space = scorer.section.design, scorer.section.log.space
    weight, logged = design.weight, _embedding(scorer, design.actions)
    scale = (logged.std(axis=0) + 1e-6) * np.sqrt(logged.shape[1])
    waves = RandomFeatures.draw(scale, WAVES, rng).with_constant
    wanted = sum(
        (weight * chance) @ waves(_embedding(scorer, space.encode(actions)))
        for actions, chance in draws(decision, len(weight), bool(design.neighbours.kinds), rng)
    )
    seen = waves(logged)
    return seen @ np.linalg.solve((seen.T * weight) @ seen + np.eye(WAVES + 1), wanted)


def _embedding(scorer: Scorer, actions: np.ndarray) -> np.ndarray:
    """One network embeds every row, so that distances are comparable."""
    design, networks = scorer.section.design, scorer.regression.networks
    parts = [
        networks.embed(0, batch, design.features[batch.nodes], actions[batch.nodes])
        for _, batch in design.batches
    ]
    embedding = np.zeros((len(actions), parts[0].shape[1]), np.float32)
    embedding[np.concatenate([batch.rows for _, batch in design.batches])] = np.concatenate(parts)
    return embedding
