"""The verbs. Each checks its arguments, asks a `Fitted`, and returns. `Keywords` lists what they share."""

from collections.abc import Mapping, Sequence
from typing import Literal, Unpack

from knockon.data.actions import Label
from knockon.data.dataset import Dataset
from knockon.data.log import Log
from knockon.describe import describe
from knockon.fitted import Fitted
from knockon.learning.fqi.settings import QSettings
from knockon.learning.learn import Wanted, learn_policy
from knockon.options import Keywords, Options
from knockon.planning.sample_size import sample_size
from knockon.policies import Rule
from knockon.results.check import Check
from knockon.results.effects import Effects
from knockon.results.estimates import Result
from knockon.results.learned import Learned
from knockon.results.plan import Plan
from knockon.results.trust import Trust

Policies = Mapping[str, Rule]


def check(log: Log | Dataset, policies: Policies | None = None, *, treated: Label | None = None) -> Check:
    """Describe the design that `log` holds, and try each policy on its rows. Nothing is fitted."""
    return describe(Dataset.of(log), policies, treated)


def fit(log: Log | Dataset, **keywords: Unpack[Keywords]) -> Fitted:
    """Fit the log once, to ask `evaluate`, `effects` and `trust` of it many times."""
    fitted = unfitted(log, **keywords)
    if fitted.has_horizon:
        fitted.estimator()
    return fitted


def unfitted(log: Log | Dataset, **keywords: Unpack[Keywords]) -> Fitted:
    """As `fit`, but the work waits for the first question, so that a mistake in that is reported at once."""
    return Fitted(Dataset.of(log), Options(**keywords))


def evaluate(log: Log | Dataset, policies: Policies, **keywords: Unpack[Keywords]) -> Result:
    """Estimate the outcome per scored unit had all units followed each policy, with intervals.

    `policies` maps names to rules. The result also holds `logged`, and every paired contrast.
    """
    return unfitted(log, **keywords).evaluate(policies)


def effects(
    log: Log | Dataset,
    *,
    shares: Sequence[float] | None = None,
    untreated: Label | None = None,
    **keywords: Unpack[Keywords],
) -> Effects:
    """The direct, spillover and total effects of treatment, by the share treated and by unit.

    `shares` are the treated shares to compare. With three labels or more, `untreated` names the control.
    """
    return unfitted(log, **keywords).effects(shares=shares, untreated=untreated)


def trust(log: Log | Dataset, policies: Policies | None = None, **keywords: Unpack[Keywords]) -> Trust:
    """Test the model that `evaluate` would fit, and say how strong a confounder would overturn each gain."""
    return unfitted(log, **keywords).trust(policies)


def plan(log: Log | Dataset, policies: Policies, *, precision: float, **keywords: Unpack[Keywords]) -> Plan:
    """Estimate how much more of the same log would narrow each contrast with `logged` to ± `precision`."""
    return sample_size(unfitted(log, **keywords), policies, precision)


def learn(
    log: Log | Dataset,
    *,
    budget: int | None = None,
    costs: Mapping[Label, float] | None = None,
    cap: float | None = None,
    eligible: str | None = None,
    kind: Literal["auto", "rule", "list"] = "auto",
    curve: bool = True,
    holdout: float = 0.3,
    pessimism: float = 1.0,
    split_data: bool = False,
    sparsity: int | None = None,
    bound: float | None = None,
    smoothness: float | None = None,
    **keywords: Unpack[Keywords],
) -> Learned:
    """Learn a policy on some blocks of the log, and estimate its value on the others.

    `budget` is the most units treated in an episode and step; or give `costs` by action and a `cap`.
    `eligible` is a SQL condition. `kind` asks for a `rule` that reacts to covariates, or a fixed `list`.
    With none of these and no graph, the method is fitted Q-iteration, which `pessimism` to `smoothness` set.
    """
    settings = QSettings(pessimism, split_data, sparsity, bound, smoothness)
    return learn_policy(
        unfitted(log, **keywords), Wanted(budget, costs, cap, eligible, kind, curve), settings, holdout
    )
