import numpy as np
import pytest

from knockon.data.neighbours import Neighbours
from knockon.estimators.one_shot.post_stratification import post_stratify

GROUP = np.arange(4000) // 4
MATES, EVEN = Neighbours.from_groups(GROUP), np.ones(4000)


def mates_treated(actions):
    return np.bincount(GROUP, actions)[GROUP] - actions


def matched(chance, wanted, observed=EVEN):
    logged = 1 * (np.random.default_rng(0).random(4000) < chance)
    return logged, observed * post_stratify(EVEN, MATES, logged, wanted, observed, EVEN)


@pytest.mark.parametrize("observed", [EVEN, np.arange(4000) % 3.0], ids=["even", "weights and gaps"])
def test_weights_give_the_policys_mean_of_any_function_of_the_own_action_and_the_count(observed):
    wanted, table = 1 * (GROUP % 4 == 0), np.random.default_rng(1).normal(size=(2, 4))
    logged, weights = matched(0.5, wanted, observed)
    assert weights @ table[logged, mates_treated(logged).astype(int)] == pytest.approx(
        3000 * table[0, 0] + 1000 * table[1, 3]
    )


def test_a_tail_too_thin_to_carry_its_weight_passes_it_inwards():
    logged, weights = matched(0.2, 1 * (GROUP % 4 == 0))
    full, nearly = ((logged == 1) & (mates_treated(logged) == count) for count in (3, 2))
    assert 0 < full.sum() < 1000 / np.sqrt(4000)
    assert weights[full] == pytest.approx(np.sqrt(4000))
    assert weights[full | nearly].sum() == pytest.approx(1000)
