import json

import numpy as np
import pytest

import knockon as ko
from knockon import worlds
from knockon.report.learning import show_effects


def test_effects_match_planted_ones(ring):
    loud = np.where(np.arange(12) == 5, 1.0, 0)
    found = ko.effects(
        ring.log(lambda demand, a: a - ring.around(a * (0.3 + loud)) + 0.2 * a * ring.around(a))
    )
    spillover = -0.6 - 2 / 12
    for estimate, truth in (
        (found.direct, 1.2),
        (found.spillover, spillover),
        (found.total, 1.4 + spillover),
    ):
        assert estimate.value == pytest.approx(truth, abs=3 * estimate.std_error) and estimate.std_error < 0.1
    assert [point.direct.value for point in found.exposure] == pytest.approx([1, 1.1, 1.2, 1.3, 1.4], abs=0.1)
    assert [each.own for each in found.by_unit.values()] == pytest.approx([1.2] * 12, abs=0.3)
    assert [each.others for each in found.by_unit.values()] == pytest.approx(-0.4 - 2 * loud, abs=0.5)
    assert json.loads(json.dumps(found.to_dict(), allow_nan=False))["effects"]["total"]["shares"] == [0, 1]


def test_with_no_graph_the_total_is_the_direct_effect(ring):
    found = ko.effects(ring.log(lambda demand, a: 2 * a, graph=None))
    assert found.direct.value == pytest.approx(2, abs=0.03)
    assert found.total.value == pytest.approx(found.direct.value)
    assert found.spillover.status == "unsupported"


def test_groups_that_switch_together_give_the_total_alone(ring, capsys):
    def together(rng, demand):
        return np.repeat(rng.integers(2, size=(len(demand), 3)), 4, axis=1)

    groups = ko.Graph.from_groups(ring.ids, np.arange(12) // 4)
    found = ko.effects(ring.log(lambda _, a: a, behaviour=together, graph=groups))
    assert found.total.value == pytest.approx(1, abs=0.05)
    assert found.direct.status == found.spillover.status == "unsupported"
    show_effects(found)
    shown = capsys.readouterr().out
    assert "ok / unsupported" in shown and "unsupported / ok" in shown


def test_over_time_it_gives_all_on_against_all_off():
    world = worlds.make("switchback", side=2, days=4)
    log = world.log(0)
    found, both = ko.effects(log, horizon="average"), ko.evaluate(log, world.policies, horizon="average")
    assert found.total.value == pytest.approx(both.contrast("on", "off").value)
    assert found.direct.value is None and "horizon=1" in found.direct.reason


def test_a_dose_is_refused(ring):
    with pytest.raises(ko.InputError, match="action is a number"):
        ko.effects(ring.log(lambda _, level: level, np.linspace(0, 1, 41)))


def test_voting_is_contagious_and_only_the_person_at_the_door_is_treatable(real_data):
    roles = {"unit": "unit", "group": "household", "action": "got_vote_message", "outcome": "voted02p"}
    log = ko.Log.from_table(
        real_data / "nickerson_voting/units.csv",
        covariates="denver,answered_door",
        score_where="contacted = 1",
        **roles,
    )
    found = ko.effects(log)
    assert found.direct.value == pytest.approx(0.096, abs=0.03)
    assert found.spillover.value == pytest.approx(0.059, abs=0.03)
    assert len(found.by_unit) == 956


@pytest.mark.parametrize(("arm", "published"), [(0.25, 0.01551), (0.5, 0.00436), (0.75, -0.02249)])
def test_job_placement_has_the_published_direct_effects(real_data, arm, published):
    rows = np.genfromtxt(real_data / "france_job_placement/units.csv", delimiter=",", names=True)
    table = {name: rows[name][rows["saturation"] == arm] for name in ("agency", "assigned", "fixed_term_6m")}
    _, agency, sizes = np.unique(table["agency"], return_inverse=True, return_counts=True)
    roles = {"group": "agency", "action": "assigned", "outcome": "fixed_term_6m", "sample_weight": "weight"}
    found = ko.effects(ko.Log.from_table(table | {"weight": 1 / sizes[agency]}, covariates=[], **roles))
    assert found.direct.value == pytest.approx(published, abs=0.012)  # the least of the published errors
