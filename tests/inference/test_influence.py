"""Arithmetic on influence functions, against textbook formulas and against refitting without each row."""

import numpy as np
import pytest
from scipy import stats

from knockon.inference.dependence import Dependence
from knockon.inference.influence import Influence, Source, jackknife
from knockon.inference.variance import variance_of

ROWS = 2000
APART = Dependence("units", np.arange(ROWS))
SHRINKAGE, ROUNDING = Source("shrinkage"), Source("rounding")
X, Y = np.random.default_rng(0).multivariate_normal([3, 5], [[1, 1.2], [1.2, 4]], ROWS).T


def mean(values):
    return Influence(values.mean(), (values - values.mean()) / len(values))


def variance(estimate):
    return variance_of(estimate, APART).variance


def unseen(estimate):
    """The variance that no row shows."""
    return variance(estimate) - variance(Influence(estimate.value, estimate.by_cell))


@pytest.mark.parametrize(
    "combine",
    [
        lambda x, y: x + y,
        lambda x, y: x - y,
        lambda x, y: x + 7,
        lambda x, y: x - 7,
        lambda x, y: x * -3 + y / 4,
    ],
    ids=["sum", "difference", "raised", "lowered", "scaled"],
)
def test_a_linear_combination_of_means_is_the_mean_of_the_combination(combine):
    found, rows = combine(mean(X), mean(Y)), combine(X, Y)
    assert found.value == pytest.approx(rows.mean())
    assert found.by_cell == pytest.approx(mean(rows).by_cell)
    assert variance(found) == pytest.approx(stats.sem(rows) ** 2)


def test_a_ratio_has_the_variance_of_the_survey_ratio_estimator():
    ratio, truth = mean(X) / mean(Y), X.sum() / Y.sum()
    assert ratio.value == pytest.approx(truth)
    assert variance(ratio) == pytest.approx(np.var(X - truth * Y, ddof=1) / ROWS / Y.mean() ** 2)


@pytest.mark.parametrize(
    "combine",
    [lambda x, y: x / y, lambda x, y: x * y, lambda x, y: (y - x) / x],
    ids=["ratio", "product", "lift"],
)
def test_the_delta_method_predicts_what_leaving_out_each_row_does(combine):
    found, whole = combine(mean(X), mean(Y)), combine(X.mean(), Y.mean())
    without = combine(*((values.sum() - values) / (ROWS - 1) for values in (X, Y)))
    assert found.value == pytest.approx(whole)
    assert found.by_cell == pytest.approx(whole - without, abs=0.005 * np.abs(whole - without).max())


def test_a_shared_error_cancels_from_a_difference_and_doubles_in_a_sum():
    first, second = (mean(values).with_error(SHRINKAGE, [0.3, 0.4]) for values in (X, Y))
    assert unseen(first) == pytest.approx(0.5**2)
    assert unseen(first - second) == pytest.approx(0)
    assert unseen(first + second) == pytest.approx(1)


def test_separate_errors_add_in_squares():
    first, second = mean(X).with_error(SHRINKAGE, 0.3), mean(Y).with_error(ROUNDING, 0.4)
    assert unseen(first - second) == pytest.approx(0.5**2)
    assert unseen(first * 2) == pytest.approx(0.6**2)


def test_an_error_in_proportion_cancels_from_a_ratio():
    first, second = (mean(values).with_error(SHRINKAGE, 0.1 * values.mean()) for values in (X, Y))
    assert unseen(first / second) == pytest.approx(0)
    assert unseen(first / mean(Y)) == pytest.approx((0.1 * X.mean() / Y.mean()) ** 2)


def test_moving_to_another_answer_adds_the_distance_to_the_error():
    moved = mean(X).moved_to(X.mean() + 0.2)
    assert moved.value == pytest.approx(X.mean() + 0.2)
    assert unseen(moved) == pytest.approx(0.2**2)


def test_weights_follow_the_arithmetic():
    first, second = (Influence(0.0, np.zeros(2), weights=np.array(each)) for each in ([1.0, 0], [0.5, 0.5]))
    assert (first * 2 - second).weights == pytest.approx([1.5, -0.5])
    assert (Influence(1.0, np.zeros(2)) - second).weights == pytest.approx([-0.5, -0.5])


def test_stacked_outcomes_give_the_answers_that_each_gives_alone():
    above = [mean(X).with_error(SHRINKAGE, [0.3, 0.4]), mean(Y).with_error(ROUNDING, 0.2)]
    below = [mean(Y).with_error(SHRINKAGE, [0.1, 0.0]), mean(X**2)]
    stacked = (Influence.stack(above) - 1) / Influence.stack(below)
    assert stacked.by_cell.shape == (ROWS, 2)
    for outcome in range(2):
        alone = (above[outcome] - 1) / below[outcome]
        assert stacked[outcome].value == pytest.approx(alone.value)
        assert stacked[outcome].by_cell == pytest.approx(alone.by_cell)
        assert unseen(stacked[outcome]) == pytest.approx(unseen(alone))


def test_arithmetic_leaves_its_terms_alone():
    first, second = (mean(values).with_error(SHRINKAGE, 0.3) for values in (X, Y))
    assert ((first + second) / (second - first * 2)).errors[SHRINKAGE] != 0
    for term, values in ((first, X), (second, Y)):
        assert term.by_cell == pytest.approx(mean(values).by_cell)
        assert term.errors == {SHRINKAGE: 0.3}


def test_the_jackknife_of_a_mean_is_the_standard_error_between_its_folds():
    folds = X.reshape(5, -1).mean(axis=1)
    source, loadings = jackknife("refits", (folds.sum() - folds) / 4)
    assert source.dof == 4
    assert np.linalg.norm(loadings) == pytest.approx(stats.sem(folds))
