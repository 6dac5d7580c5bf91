import html
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import knockon as ko
from knockon.cli import run
from knockon.report import words
from knockon.results.estimates import Estimate, Result

ROLES = "log.csv --unit unit --episode day --action action --outcome outcome --covariates demand,supply"


def test_the_page_has_every_part_in_order(page, parse):
    assert parse(page.read_text("utf-8")).headings == [
        "The policies",
        "Who gains and who loses",
        "Support",
        "Fit on held-out data",
        "Grounds for trust",
        "How strong would a hidden cause have to be?",
        "Assumptions",
        "The log",
        "Reproduce this",
    ]


def test_users_text_stays_text_and_nothing_is_fetched(page, study, parse):
    parsed = parse(page.read_text("utf-8"))
    assert not parsed.tags & {"script", "b", "link", "a"}
    assert all(name in parsed.text for name in [*study.policies, "$y$<b>", "</pre><script>"])
    assert all(address.startswith("data:image/svg+xml;base64,") for address in parsed.addresses)
    assert {"=1+1", "$x$", "_under", "東京", "<script>alert…/script>"} <= set(parsed.plots()[0])


def test_the_headline_gives_the_best_gain(study):
    headline = words.on_policies(study.result, study.log)[0]
    assert headline.startswith("“<script>alert(1)</script>” would raise $y$<b> by about ")
    assert float(headline.split()[-3]) == pytest.approx(0.5, abs=0.1)  # (2 − 1) on the half not yet treated


def gains_of(**gains):
    estimates = {
        name: Estimate(None, None, None, None, "unsupported", "Never.")
        if gain is None
        else Estimate(gain, 0.5, gain - 1, gain + 1)
        for name, gain in gains.items()
    }
    contrasts = {(name, "logged"): each for name, each in estimates.items()} | {
        ("a", "b"): Estimate(0.5, 0.5, -0.5, 1.5)
    }
    return Result("", "dr", 0.95, estimates | {"logged": Estimate(10, 0.1, 9.8, 10.2)}, contrasts)


@pytest.mark.parametrize(
    ("gains", "said"),
    [
        ({"a": 2.5, "b": 2}, ["“a” would raise", "+25.0%", "does not show that it beats “b”"]),
        ({"a": 0.5, "b": -2}, ["No policy is shown to raise", "“b” would lower", "“a” cannot be told apart"]),
        ({"a": -2, "b": None}, ["“a” would lower $y$<b> by about 2.00", "no sound answer for “b”"]),
        ({"a": 0.5}, ["“a” makes no clear difference", "-0.50 to +1.50"]),
        ({"a": None}, ["This log cannot answer"]),
    ],
)
def test_the_words_claim_no_more_than_the_intervals(study, gains, said):
    summary = " ".join(words.on_policies(gains_of(**gains), study.log))
    assert [phrase for phrase in said if phrase not in summary] == []


def test_a_failed_check_is_beside_the_answer(study, tmp_path):
    trust = ko.trust(study.log, neighbours="none")
    result = replace(study.result, by_unit={}, diagnostics={}, by_step={"_under": [1, 2], "logged": [1, 1]})
    ko.write_report(result, study.log, tmp_path / "page.html", trust=trust)
    top, rest = (tmp_path / "page.html").read_text("utf-8").split("</header>")
    assert "A check failed. Do neighbours matter? Yes." in top
    assert "<h2>Value over time</h2>" in rest


def test_a_full_disk_leaves_the_old_page(study, tmp_path, monkeypatch):
    def fill(path, text, encoding):
        path.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    (tmp_path / "page.html").write_text("old")
    monkeypatch.setattr(Path, "write_text", fill)
    with pytest.raises(ko.InputError, match="No space left"):
        ko.write_report(gains_of(a=1.0), study.log, tmp_path / "page.html")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_frames_and_notebooks(study, parse):
    frame, name = study.result.to_frame(), "=1+1"
    assert list(frame.index) == [*study.policies, "logged"]
    assert frame.loc[name, ["value", "gain_low"]].tolist() == [
        study.result[name].value,
        study.result.contrast(name).low,
    ]
    assert np.isnan(gains_of(a=None).to_frame().loc["a", "gain"])
    shown = parse(study.result._repr_html_())
    assert "script" not in shown.tags
    assert all(name in shown.text for name in study.policies)


@pytest.mark.parametrize(
    ("command", "heading"),
    [
        ("evaluate --policy 'busy=demand > 0'", "The policies"),
        ("effects", "The effects"),
        ("learn --budget 3", "The learned policy"),
    ],
)
def test_each_command_writes_a_page_that_reproduces(command, heading, tmp_path, monkeypatch, parse):
    monkeypatch.chdir(tmp_path)
    assert run(shlex.split("simulate competing --units 12 --days 40 --out .")) == 0
    typed = shlex.split(f"{command} {ROLES} --graph edges.csv --report out.html")
    assert run(typed) == 0
    page = Path("out.html").read_text("utf-8")
    assert parse(page).headings[:2] == [heading, "Who gains and who loses"]
    assert "Grounds for trust" in parse(page).headings
    assert shlex.split(html.unescape(page.split("<pre>")[1].split("</pre>")[0])) == ["knockon", *typed]


@pytest.mark.parametrize(
    ("name", "cause"), [("log.csv", "must end in .html"), ("no/out.html", "folder that exists")]
)
def test_a_bad_destination_is_refused_before_any_work(name, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run(shlex.split(f"evaluate {ROLES} --policy none=0 --report {name}")) == 2
    assert cause in capsys.readouterr().err
