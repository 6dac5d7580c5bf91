import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from knockon import InputError
from knockon.policies.expression import Expression

NAN = np.nan
COLUMNS = {
    "zone": np.array(["01", "2", "10"], object),
    "cell": np.array(["617700169958293503", "617700169958293504", "1"], object),
    "clock": np.array(["9:00", "10:00", "17:30"], object),
    "day": np.array(["2024-01-05", "2024-01-06", "2024-02-01"], object),
    "kind": np.array(["shop", None, "o'clock"], object),
    "Demand": np.array([1.0, 2.0, 3.0]),
    "rain mm": np.array([0.0, NAN, 4.0]),
}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("demand > 1.5", [False, True, True]),
        ("DEMAND * 0.5 - -1", [1.5, 2, 2.5]),
        ("7 / 2", [3.5, 3.5, 3.5]),
        ("'on'", ["on", "on", "on"]),
        ("zone IN (1, 2)", [True, True, False]),
        ("zone NOT IN (1, 2)", [False, False, True]),
        ("zone IN [1, 2]", [True, True, False]),
        ("zone < 10", [True, True, False]),
        ("zone BETWEEN 2 AND 10", [False, True, True]),
        ("zone % 2 = 0", [False, True, True]),
        ("zone > demand", [False, False, True]),
        ("zone = '01'", [True, False, False]),
        ("zone = '1'", [False, False, False]),
        ("zone LIKE '0%' OR zone > 5", [True, False, True]),
        ("CASE zone WHEN 1 THEN 'a' ELSE 'b' END", ["a", "b", "b"]),
        ("CASE WHEN demand > 1 THEN zone ELSE 0 END", [0, 2, 10]),
        ("if(demand > 1, zone, 0)", [0, 2, 10]),
        ("cell = 617700169958293503", [True, False, False]),
        ("clock >= '9:30'", [False, True, True]),
        ("day >= '2024-01-06'", [False, True, True]),
        ("day > DATE '2024-01-06'", [False, False, True]),
        ("isodow(day)", [5, 6, 4]),
        ('"rain mm" > 1', [0, NAN, 1]),
        ('"rain mm" IS NULL', [False, True, False]),
        ('coalesce("rain mm", 9)', [0, 9, 4]),
        ("kind = 'o''clock'", [0, NAN, 1]),
        ("upper(kind)", ["SHOP", None, "O'CLOCK"]),
        ("[demand, 0.5]", [[1, 0.5], [2, 0.5], [3, 0.5]]),
        ("CASE WHEN zone = 2 THEN [1, 2] ELSE [3, 4] END", [[3, 4], [1, 2], [3, 4]]),
        ("demand -- a comment", [1, 2, 3]),
    ],
)
def test_values(text, expected):
    values = Expression(text, COLUMNS).evaluate(COLUMNS)
    np.testing.assert_equal(values.tolist(), expected)
    assert (values.dtype == bool) == isinstance(expected[0], bool)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("demnd > 1", "'demnd'"),
        ("current_date", "'current_date'"),
        ("demand >", "not one SQL expression"),
        ("", "not one SQL expression"),
        ("1; SELECT 2", "not one SQL expression"),
        ("1, 2", "not one SQL expression"),
        ("1 FROM t", "not one SQL expression"),
        ("1 WHERE false", "not one SQL expression"),
        ("1 UNION SELECT 2", "not one SQL expression"),
        ("(SELECT 1)", "subquery"),
        ("*", "star"),
        ("random() < 0.5", "random()"),
        ("now()", "now()"),
        ("read_text('notes.txt')", "read_text()"),
        ("current_setting('threads')", "current_setting()"),
        ("demand > avg(demand)", "avg()"),
        ("rank() OVER (ORDER BY demand)", "window"),
        ("kind > 3", "shop"),
        ("day::DATE", "numbers, text or true and false"),
        ("CASE WHEN zone = 2 THEN [1] ELSE [3, 4] END", "same length"),
        ("CAST('é' AS BIT)", "é"),
        ("1\0", "not text"),
        pytest.param("(" * 31 + "1" + ")" * 31, "brackets", id="brackets"),
        pytest.param("+".join(["demand"] * 70), "deep", id="depth"),
        pytest.param("1" + " " * 100_000, "longer", id="length"),
    ],
)
def test_refusals_name_their_cause(text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        Expression(text, COLUMNS).evaluate(COLUMNS)


def test_only_the_columns_read_are_needed():
    expression = Expression("DEMAND > zone", COLUMNS)
    assert expression.reads == {"Demand", "zone"}
    every_other = {name: COLUMNS[name][::2] for name in expression.reads}
    assert expression.evaluate(every_other).tolist() == [False, False]


def test_names_that_differ_only_in_case_stay_apart():
    columns = {"x": np.array([1.0]), "X": np.array([10.0])}
    assert Expression("X - x", columns).evaluate(columns).tolist() == [9]


def test_text_that_is_mostly_null_keeps_its_values():
    columns = {"kind": np.array([None] * 5000 + ["a"], object)}
    expression = Expression("coalesce(kind, 'z') = 'a'", columns)
    assert np.flatnonzero(expression.evaluate(columns)).tolist() == [5000]
    assert not expression.evaluate({"kind": columns["kind"][:3]}).any()


def test_long_columns_keep_their_order():
    x = np.random.default_rng(0).normal(size=300_000)
    np.testing.assert_array_equal(Expression("[x, -x]", ["x"]).evaluate({"x": x}), np.c_[x, -x])
    zone = np.floor(10 * x)
    for text in ["zone IN (1, 2, 3, 4, 5, 6, 7, 8)", " OR ".join(f"zone = {k}" for k in range(1, 9))]:
        np.testing.assert_array_equal(
            Expression(text, ["zone"]).evaluate({"zone": zone}), abs(zone - 4.5) < 4
        )


def test_threads_do_not_see_each_others_columns():
    double = Expression("2 * x", ["x"])
    with ThreadPoolExecutor(4) as pool:
        answers = pool.map(lambda i: double.evaluate({"x": np.full(3, float(i))})[0], range(100))
    assert list(answers) == list(range(0, 200, 2))
