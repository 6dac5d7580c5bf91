"""From whatever a user calls a policy to a Policy."""

from collections.abc import Mapping
from numbers import Real

from knockon.data.dataset import Dataset
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.policies.choices import Choices
from knockon.policies.expression import Expression, quoted, split_call
from knockon.policies.functions import Function
from knockon.policies.protocol import Policy, Rule
from knockon.policies.rules import Chance, Direct, Top, Uniform

_HINT = "Add a column to `covariates` if it was known before acting; a label goes in 'single quotes'."
_FORMS = {"chance": ("PROBABILITY",), "top": ("K", "EXPRESSION"), "uniform": ()}


def as_policies(rules: Mapping[str, Rule], log: Log | Dataset, treated: object = None) -> dict[str, Policy]:
    """The policy for each of a user's named rules."""
    if not isinstance(rules, Mapping) or not rules or not all(isinstance(name, str) for name in rules):
        raise InputError("Name one or more policies: --policy 'none=0', or {'none': '0'} in Python.")
    if "logged" in rules:
        raise InputError("The name 'logged' is taken by the logging policy. Choose another.")
    policies = {name: as_policy(rule, log, treated) for name, rule in rules.items()}
    for name, rule in rules.items():
        if not isinstance(rule, Policy):
            policies[name].decide(
                Dataset.of(log).at_hand.rows
            )  # so that a faulty rule fails before anything is fitted
    return policies


def as_policy(rule: Rule, log: Log | Dataset, treated: object = None) -> Policy:
    """The policy that a rule describes. `treated` names action 1 where the labels are not 0 and 1."""
    data = Dataset.of(log)
    log = data.at_hand
    if isinstance(rule, str) and rule.lstrip().startswith("@"):
        from knockon.learning.policy.learned import (
            load_policy,  # the one import against the grain: it needs Policy
        )

        rule = load_policy(rule.strip()[1:])
    if isinstance(rule, Policy):
        return rule.for_log(log) if hasattr(rule, "for_log") else rule
    if isinstance(rule, str | Real):
        return _from_text(str(rule), data, treated)
    if callable(rule):
        name = f"The function `{getattr(rule, '__name__', type(rule).__name__)}`"
        function = Function(rule, Choices(name, log.space, treated), log.rows)
        if data.is_large:
            function.require_row_by_row(log.rows)
        return function
    raise InputError(f"A rule is text, a function or a policy, not {type(rule).__name__}.")


def _expression(text: str, data: Dataset) -> Expression:
    log = data.at_hand
    expression = Expression(text, log.columns, _HINT, log.roles)
    expression.require_known(log.columns, data.everywhere)
    return expression


def _from_text(text: str, data: Dataset, treated: object) -> Policy:
    log = data.at_hand
    choices = Choices(f"The rule {quoted(text)}", log.space, treated)
    form, arguments = split_call(text)
    if form not in _FORMS:
        return Direct(_expression(text, data), choices)
    if len(arguments) != len(_FORMS[form]):
        raise InputError(f"{choices.rule} must have the form {form}({', '.join(_FORMS[form])}).")
    if form == "uniform":
        return Uniform(log.space)
    expression = _expression(arguments[-1], data)
    if form == "chance":
        return Chance(expression, choices)
    if not (arguments[0].isdecimal() and len(arguments[0]) < 19):
        raise InputError(f"{choices.rule} needs a whole number of units, 0 or more, as its K.")
    return Top(expression, choices, int(arguments[0]))
