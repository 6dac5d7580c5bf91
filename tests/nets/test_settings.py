import jax
import pytest

import knockon as ko
from knockon import worlds


@pytest.mark.parametrize(("name", "settings"), [("competing", {"days": 20}), ("bandit", {"units": 400})])
def test_the_users_jax_settings_change_no_answer(name, settings, tmp_path):
    world = worlds.make(name, **settings)

    def answers():
        learned = ko.learn(world.log(0), curve=False)
        learned.policy.save(tmp_path / "policy")
        return learned.estimate, ko.load_policy(tmp_path / "policy").act(world.table(1)).tolist()

    usual = answers()
    changed = {"jax_enable_x64": (True, False), "jax_numpy_rank_promotion": ("raise", "allow")}
    try:
        for flag, (value, _) in changed.items():
            jax.config.update(flag, value)
        assert answers() == usual
    finally:
        for flag, (_, value) in changed.items():
            jax.config.update(flag, value)
