"""Whatever the text, a rule gives valid actions or an InputError."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from knockon import InputError
from knockon.policies import as_policy, syntax

ATOMS = ["demand", "rain", "zone", "day", "act", "0", "1", "0.5", "-3", "1e308", "NULL", "true", "'a'", "''"]
ATOMS += ["'9:00'", "'2024-01-05'", "'é'", "[]", "9" * 40, "INTERVAL 1 DAY", "{'a': 1}", "?", "#1"]
OPERATORS = ["+", "-", "*", "/", "//", "%", "^", "=", "<", ">=", "<>", "AND", "OR", "||", "LIKE", "IN"]
TYPES = [
    "INT",
    "HUGEINT",
    "TEXT",
    "DATE",
    "BLOB",
    "BIT",
    "UUID",
    "BOOL",
    "INT[]",
    "INT[2]",
    "JSON",
    "VARIANT",
]
FUNCTIONS = [*sorted(syntax.NUMERIC | syntax.CALENDAR | syntax.TEXT | syntax.CHOOSING), "uniform"]
WORDS = [
    *"()[],;'\".:\\\n",
    "--",
    "/*",
    "SELECT",
    "FROM",
    "AS",
    "CASE",
    "WHEN",
    "END",
    "NOT",
    "top",
    "chance",
]


def compound(inner):
    several = st.lists(inner, max_size=3).map(", ".join)
    return st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(OPERATORS), inner),
        st.builds('"{}"({})'.format, st.sampled_from(FUNCTIONS), several),
        st.builds("CASE WHEN {} THEN {} ELSE {} END".format, inner, inner, inner),
        st.builds("CAST({} AS {})".format, inner, st.sampled_from(TYPES)),
        st.builds("[{}]".format, several),
    )


EXPRESSIONS = st.recursive(st.sampled_from(ATOMS), compound, max_leaves=5)
RULES = st.one_of(
    EXPRESSIONS,
    st.builds("chance({})".format, EXPRESSIONS),
    st.builds("top({}, {})".format, st.sampled_from(["2", "1", "demand", "9" * 40]), EXPRESSIONS),
    st.lists(st.sampled_from(ATOMS + OPERATORS + WORDS), max_size=7).map(" ".join),
    st.text(st.characters(exclude_categories=()), max_size=20),
)


@pytest.fixture(scope="module", params=["labels", "numbers"])
def log(make_log, request):
    return make_log(action_type=request.param)


@settings(max_examples=1000, derandomize=True, deadline=None, database=None)
@given(rule=RULES)
def test_only_input_errors_come_out(log, rule):
    try:
        actions = as_policy(rule, log).decide(log.rows).draw(np.random.default_rng(0))
    except InputError:
        return
    assert actions.shape == log.actions.shape
    assert np.isfinite(actions).all()
