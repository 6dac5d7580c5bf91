from math import inf

import pytest
from scipy import stats

from knockon.inference.rates import Powers, from_rough_to_smooth
from knockon.planning.curve import Curve

Z = stats.norm.ppf(0.975)


def curve(slope, quantile=Z, **settings):
    return Curve.through({size: size**slope for size in (0.25, 0.5, 1)}, quantile, 0.95, **settings)


def test_half_the_width_takes_four_times_the_data():
    best, low, high = curve(-0.5).size_for(Z / 2)
    assert best == pytest.approx(4, rel=1e-3)
    assert 1 < low < best < high


@pytest.mark.parametrize("measured", [-0.9, -0.2])
def test_the_slope_is_shrunk_towards_minus_a_half(measured):
    assert 0.1 < (curve(measured).slope + 0.5) / (measured + 0.5) < 0.5


def test_a_rising_curve_still_gives_a_plan():
    assert 4 < curve(2).size_for(Z / 2)[0] < 10


def test_one_point_gives_the_usual_slope_and_a_wider_range():
    lone = Curve.through({1: 1}, Z, 0.95)
    assert lone.slope == -0.5
    assert lone.size_for(Z / 2)[2] > curve(-0.5).size_for(Z / 2)[2]


def test_more_blocks_shrink_the_t_quantile_and_longer_blocks_do_not():
    now, then = stats.t.ppf(0.975, [6, 24])
    assert curve(-0.5, now).size_for(then / 2)[0] == pytest.approx(4, rel=1e-2)
    assert curve(-0.5, now, fixed_blocks=True).size_for(now / 2)[0] == pytest.approx(4, rel=1e-3)


def test_the_ends_of_what_can_be_asked():
    assert curve(-0.5).size_for(100) == (1, 1, 1)
    assert curve(-0.5).size_for(1e-9) == (inf, inf, inf)


def test_the_papers_powers():
    assert Powers.of(inputs=2, smoothness=4, neighbours=3) == Powers(4, 3, 1.5, 3, 6, deep_set=4)
    assert Powers.of(2, inf) == Powers(None, 2, 1, 2, 4, deep_set=None)
    assert [each.smoothness for each in from_rough_to_smooth(4, 0)] == [3, 12, None]
