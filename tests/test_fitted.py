"""Fit once, ask many times: the same answers, no further fit, and nothing left behind."""

import gc
import sys
from dataclasses import FrozenInstanceError
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType

import numpy as np
import pytest

import knockon as ko
from knockon.fitted import MOST_FITS
from knockon.nuisance.design.sections import Sections

KINDS = ("one-shot", "over time", "no graph")
POLICIES = {"all": "1", "none": "0"}
OPTIONS = {"one-shot": {}, "over time": {"discount": 0.9}, "no graph": {"discount": 0.9, "horizon": "inf"}}


def on_a_ring(days, steps, units):
    """An action raises the unit's own outcome and next state, and lowers its two neighbours' outcomes."""
    rng, shape = np.random.default_rng(0), (days, steps, units)
    x, a = rng.normal(size=shape), rng.integers(2, size=shape)
    x[:, 1:] += a[:, :-1]
    y = rng.normal(x + a - (np.roll(a, 1, 2) + np.roll(a, -1, 2)) / 4, 0.5)
    table = dict(zip(("day", "step", "unit"), np.indices(shape), strict=True)) | {"x": x, "a": a, "y": y}
    edges = {"unit": np.arange(units), "neighbour": np.roll(np.arange(units), 1)}
    roles = {"unit": "unit", "graph": ko.Graph.from_edges(edges, directed=False)}
    return read(table, **roles, time="step" if steps > 1 else None)


def three_states(days=60, steps=12):
    rng = np.random.default_rng(0)
    a, (day, step) = rng.integers(2, size=(days, steps)), np.indices((days, steps))
    x = (a.cumsum(axis=1) - a) % 3
    return read({"day": day, "step": step, "x": x, "a": a, "y": rng.normal(x + 2 * a, 0.5)}, time="step")


def read(table, **roles):
    columns = {name: values.ravel() for name, values in table.items()}
    return ko.Log.from_table(columns, episode="day", action="a", outcome="y", covariates=["x"], **roles)


def log_of(kind):
    return (
        three_states()
        if kind == "no graph"
        else on_a_ring(*(60, 1, 20) if kind == "one-shot" else (40, 6, 12))
    )


@pytest.fixture(scope="module")
def fit():
    return cache(lambda kind: ko.fit(log_of(kind), **OPTIONS[kind]))


@pytest.fixture
def fits(monkeypatch):
    """Grows by one for each fit, since each begins by laying out the log."""
    begun, lay_out = [], Sections.of
    monkeypatch.setattr(Sections, "of", lambda *given: begun.append(given) or lay_out(*given))
    return begun


def bytes_held(root):
    """By all that can be reached from `root`, apart from code."""
    seen, waiting = {}, [root]
    while waiting:
        item = waiting.pop()
        if id(item) in seen or isinstance(item, type | ModuleType | FunctionType | BuiltinFunctionType):
            continue
        seen[id(item)] = item
        waiting += [item.base] if isinstance(item, np.ndarray) else gc.get_referents(item)
    return sum(map(sys.getsizeof, seen.values()))


@pytest.mark.parametrize(
    ("kind", "estimator"), list(zip(KINDS, ("OneShot", "Rollout", "FittedQ"), strict=True))
)
def test_the_answer_is_that_of_evaluate_whatever_was_asked_before(fit, kind, estimator):
    policies = {"high": "x > 0", "some": "chance(0.4)"}
    fit(kind).evaluate({"high": "x > 1", "some": "chance(0.7)"}, level=0.8)
    asked, afresh = fit(kind).evaluate(policies), ko.evaluate(log_of(kind), policies, **OPTIONS[kind])
    assert type(fit(kind).estimator()).__name__ == f"{estimator}Estimator"
    assert all(asked.contrast(name).std_error > 0 for name in policies)
    assert asked == afresh


@pytest.mark.parametrize("kind", KINDS)
def test_the_total_effect_is_all_against_none(fit, kind):
    contrast = fit(kind).evaluate(POLICIES).contrast("all", "none")
    assert contrast.low > 0
    assert fit(kind).effects().total.to_dict() == pytest.approx(contrast.to_dict())


@pytest.mark.parametrize("kind", KINDS)
def test_a_further_question_fits_nothing(fit, kind, fits):
    fitted = fit(kind)
    fits.clear()
    fitted.evaluate({"low": "x < 1"}, level=0.9, extrapolate=True)
    fitted.effects()
    if kind != "no graph":  # there `trust` tests a model of the dynamics, and fitted Q has none
        fitted.trust(POLICIES)
    assert not fits


def test_fit_does_the_fitting_and_another_seed_gets_a_fit_of_its_own(fits):
    fitted = ko.fit(log := log_of("one-shot"))
    assert len(fits) == 1
    first, other, again = (fitted.evaluate(POLICIES, seed=seed) for seed in (0, 1, 0))
    assert len(fits) == 2
    assert first == again != other
    assert other == ko.evaluate(log, POLICIES, seed=1)


@pytest.mark.parametrize(("kind", "questions"), list(zip(KINDS, (30, 4, 10), strict=True)))
def test_questions_leave_nothing_behind(fit, kind, questions):
    """Keeping one byte for each row of one question would fail this."""
    fitted, sizes = fit(kind), []
    for chances in np.split(np.linspace(0.3, 0.7, 1 + questions), [1]):
        for chance in chances:
            fitted.evaluate({f"at {chance}": f"chance({chance})"})
        sizes.append(bytes_held(fitted))
    assert sizes[0] > 50 * len(fitted.data)
    assert sizes[1] - sizes[0] < len(fitted.data)


def test_only_a_few_fits_are_kept_and_the_first_is_among_them(fits):
    fitted, sizes = ko.fit(log_of("no graph"), **OPTIONS["no graph"]), []
    for seed in range(2 * MOST_FITS):
        fitted.evaluate(POLICIES, seed=seed)
        sizes.append(bytes_held(fitted))
    assert sizes[-1] - sizes[MOST_FITS - 1] < (sizes[1] - sizes[0]) / 2
    fits.clear()
    fitted.evaluate(POLICIES)
    assert not fits


def test_it_cannot_be_changed(fit):
    fitted = fit("one-shot")
    before = fitted.evaluate(POLICIES)
    for owner, name in ((fitted, "data"), (fitted, "options"), (fitted.options, "level")):
        with pytest.raises(FrozenInstanceError):
            setattr(owner, name, None)
    with pytest.raises(ValueError, match="read-only"):
        fitted.data.at_hand.outcome[0] = 0
    changed = fitted.evaluate(POLICIES, level=0.5, method="direct")
    assert (changed.level, changed.method) == (0.5, "direct")
    assert fitted.evaluate(POLICIES) == before
