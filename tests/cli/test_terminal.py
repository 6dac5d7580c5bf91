import pytest

from knockon.report.terminal import show_result
from knockon.report.text import rounding
from knockon.results.estimates import Estimate, Result


def around(value, error, *status):
    return Estimate(value, error, value - 2 * error, value + 2 * error, *status)


@pytest.fixture
def shown(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("FORCE_COLOR", raising=False)

    def show(name, value, gain, notes=()):
        policies = {name: value, "logged": around(11.8, value.std_error or 0.1)}
        show_result(Result("The mean revenue.", "dr", 0.9, policies, {(name, "logged"): gain}, notes))
        return capsys.readouterr().out

    return show


def test_a_row_holds_the_value_the_gain_and_the_worse_status(shown):
    out = shown("busy", around(12.3456, 0.2), around(0.5456, 0.1, "weak", "Few days show it."))
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert lines[0] == "The mean revenue."
    assert "Policy Value 90% interval vs logged 90% interval Status" in lines
    assert "busy 12.35 11.95 to 12.75 +0.55 +0.35 to +0.75 weak" in lines
    assert "busy vs logged Few days show it." in lines


def test_an_unsupported_policy_has_a_reason_and_no_number(shown):
    refused = Estimate(None, None, None, None, "unsupported", "Never logged.")
    out = " ".join(shown("all", refused, refused).split())
    assert "all - - - - unsupported" in out
    assert out.count("Never logged.") == 1


def test_users_text_stays_text(shown):
    out = shown("[/b]:cat:\x1b[2J", around(1, 0.1), around(1, 0.1), notes=("[red]\x07",))
    assert r"[/b]:cat:\x1b[2J" in out
    assert r"[red]\x07" in out
    assert "\x1b" not in out


def test_large_numbers_and_long_names_fit_80_columns_uncut(shown):
    out = shown(
        "subsidise_the_busy_zones_at_night", around(1234567, 1000, "unsupported"), around(-234567, 1000)
    )
    assert max(map(len, out.splitlines())) <= 80
    assert {"1,234,567", "1,232,567", "1,236,567", "-236,567", "-232,567", "unsupported"} <= set(out.split())


@pytest.mark.parametrize(
    ("value", "error", "expected"),
    [
        (12.3456, 0.2, "12.35"),
        (0.0046912, 0.00031, "0.00469"),
        (1_000_012.34, 1.5, "1,000,012.3"),
        (1.23456e-7, 2e-9, "1.235e-07"),
        (4.56789e12, 3e10, "4.568e+12"),
        (-0.0001, 0.5, "0.00"),
        (20.0, 0.0, "20.00"),
        (0.0, 0.0, "0.000"),
    ],
)
def test_rounding_follows_the_standard_error(value, error, expected):
    assert rounding([around(value, error)])(value) == expected
