import numpy as np
import pandas as pd
import pytest

import knockon as ko

ROLES = {"unit": "shop", "action": "a", "outcome": "y", "covariates": []}


@pytest.fixture
def panel():
    rng, (day, shop) = np.random.default_rng(0), np.indices((50, 40)).reshape(2, -1)
    a = rng.integers(2, size=2000)
    return pd.DataFrame({"day": day, "shop": shop, "a": a, "y": rng.poisson(1 + a), "luck": rng.random(2000)})


@pytest.mark.parametrize("role", ["episode", "time"])
def test_rows_of_zeros_were_left_out(panel, role):
    for frame in (
        panel,
        panel.assign(y=19.99 * (panel.y > 1)),
        panel.assign(y=panel.y * (5 + 40 * panel.luck)),
    ):
        with pytest.raises(ko.InputError, match=r"never 0.*`unbalanced`"):
            ko.Log.from_table(frame[frame.y > 0], **ROLES, **{role: "day"}, ends="cutoff")
    assert ko.Log.from_table(panel[panel.y > 0], **ROLES, **{role: "day"}, ends="cutoff", unbalanced=True)


@pytest.mark.parametrize("level", ["day", "shop"])
def test_absence_that_goes_with_the_action(panel, level):
    panel["a"] = panel[level] % 2
    with pytest.raises(ko.InputError, match="goes with the action"):
        ko.Log.from_table(panel[panel.luck > 0.3 - 0.2 * panel.a], **ROLES, episode="day")


def test_other_unbalanced_panels_are_read(panel):
    holes, late = panel[panel.luck > 0.2], panel[panel.day >= panel.shop]
    for frame in (
        holes,
        holes.assign(y=holes.y + 30),
        late.assign(y=late.y + 1),
        panel.assign(y=panel.y + 1).drop(99),
    ):
        assert len(ko.Log.from_table(frame, **ROLES, episode="day")) == len(frame)
