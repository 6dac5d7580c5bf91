"""Values and standard errors against statsmodels, and against figures recorded from pyfixest."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import knockon as ko

DID2S = {None: (0.8866, 0.1744), 0: (0.6295, 0.1626), 4: (1.2224, 0.2883)}
"""What pyfixest 0.60 finds for `staggered`: the value and standard error, overall and by age."""


def effects(table, covariates, **roles):
    return ko.effects(ko.Log.from_table(table, action="a", outcome="y", covariates=covariates, **roles))


def regression(formula, table, *clusters):
    groups = table[list(clusters)].squeeze().to_numpy()
    fit = smf.ols(formula, table).fit(cov_type="cluster", cov_kwds={"groups": groups})
    return fit.params["a"], np.sqrt(fit.cov_params().a.a)


def agrees(estimate, outside, within):
    """The standard error is `within` a share of theirs, and the value within three times that share of it."""
    value, error = outside
    assert estimate.status == "ok", estimate
    assert estimate.value == pytest.approx(value, abs=3 * within * error)
    assert estimate.std_error == pytest.approx(error, rel=within)


def test_clinics_assigned_whole():
    rng = np.random.default_rng(0)
    clinic = rng.integers(80, size=2400)
    a, x = 1 * (rng.permutation(80) < 40)[clinic], rng.normal(size=2400)
    y = 0.5 * a + x + rng.normal(0, 0.7, 80)[clinic] + rng.normal(size=2400)
    table = pd.DataFrame({"clinic": clinic, "a": a, "x": x, "y": y})
    found, outside = (
        effects(table, ["x"], cluster="clinic", randomised=True),
        regression("y ~ a + x", table, "clinic"),
    )
    agrees(found.plain, outside, 0.001)
    agrees(found.total, outside, 0.1)


def test_two_way_clusters():
    """The effect differs by day and by region, so that neither clustering alone is enough."""
    rng = np.random.default_rng(1)
    day, store = (each.ravel() for each in np.indices((40, 60)))
    a, region = rng.integers(2, size=2400), store // 2
    effect = 1 + rng.normal(0, 0.7, 40)[day] + rng.normal(0, 0.6, 30)[region]
    y = (a - 0.5) * effect + rng.normal(size=40)[day] + rng.normal(size=60)[store] + rng.normal(0, 0.5, 2400)
    table = pd.DataFrame({"batch": day, "store": store, "region": region, "a": a, "y": y})
    formula = "y ~ a + C(batch) + C(store)"
    outside = regression(formula, table, "batch", "region")
    assert all(regression(formula, table, one)[1] < 0.85 * outside[1] for one in ("batch", "region"))
    found = effects(table, [], unit="store", episode="batch", cluster="region")
    agrees(found.plain, outside, 0.03)  # statsmodels also counts the fixed effects in n − k
    agrees(found.total, outside, 0.1)


@pytest.fixture(scope="module")
def staggered():
    """150 firms over ten years, with noise that lasts and an effect that grows."""
    rng = np.random.default_rng(2)
    year, firm = np.indices((10, 150))
    age = year - np.array([3, 5, 7, 99, 99])[firm % 5]
    noise = rng.normal(0, 0.5, year.shape).cumsum(axis=0) + rng.normal(size=year.shape)
    y = rng.normal(size=150) + 0.2 * year + (age >= 0) * (0.5 + 0.1 * age) + noise
    columns = {"year": year, "firm": firm, "age": age.clip(-1), "a": 1 * (age >= 0), "y": y}
    return pd.DataFrame({name: column.ravel() for name, column in columns.items()})


@pytest.fixture(scope="module")
def launch(staggered):
    return effects(staggered, [], unit="firm", episode="year")


def test_imputed_values(staggered, launch):
    untreated = smf.ols("y ~ C(firm) + C(year)", staggered.query("a == 0")).fit()
    gaps = (staggered.y - untreated.predict(staggered))[staggered.a == 1]
    assert launch.on_treated.value == pytest.approx(gaps.mean(), abs=1e-5)
    for age, gap in gaps.groupby(staggered.age).mean().items():
        assert launch.since_launch[age].value == pytest.approx(gap, abs=1e-5)


def test_two_way_fixed_effects(staggered, launch):
    value, error = regression("y ~ a + C(firm) + C(year)", staggered, "firm")
    nested = np.sqrt((1500 - 160) / (1500 - 1))  # statsmodels counts the effects in n − k
    agrees(launch.plain, (value, error * nested), 0.001)


@pytest.mark.parametrize("age", DID2S)
def test_two_stage_differences(launch, age):
    estimate = launch.on_treated if age is None else launch.since_launch[age]
    agrees(estimate, DID2S[age], 0.02)


def test_the_recorded_figures(staggered):
    """Runs only after `pip install pyfixest`, which is too large to install for three pairs of numbers."""
    pyfixest = pytest.importorskip("pyfixest")
    for age, recorded in DID2S.items():
        second, name = ("~ a", "a") if age is None else ("~ i(age, ref=-1)", f"age::{age}")
        fit = pyfixest.did2s(staggered, "y", "~ 0 | firm + year", second, treatment="a", cluster="firm")
        assert (fit.coef()[name], fit.se()[name]) == pytest.approx(recorded, abs=1e-4)
