"""A log with its fitted models. Every verb asks one of these, so one question has one answer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Unpack

from knockon.data.actions import Label
from knockon.data.dataset import Dataset
from knockon.data.horizon import Horizon
from knockon.data.log import FEWEST_OUTCOMES
from knockon.errors import InputError
from knockon.estimators.findings import Findings
from knockon.estimators.protocol import Estimator, Fitter
from knockon.estimators.wording import assignment_of, caveats_of, estimand
from knockon.options import Keywords, Options, treated_shares
from knockon.parallel import computing, require_workers
from knockon.policies import Policy, Rule, as_policies
from knockon.policies.choices import Choices
from knockon.results.effects import Effects
from knockon.results.estimates import Result
from knockon.results.trust import Trust

MOST_FITS = 4
"""A question that changes the fit's options gets a fit of its own. The first and the latest few are kept."""


@dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """Each question takes the keywords of `evaluate`, in place of those given to `fit`.

    The estimators import JAX, so they are imported only once the input is known to be good.
    """

    data: Dataset
    options: Options
    _fits: dict[Any, Any] = field(default_factory=dict)

    def __repr__(self) -> str:
        return f"Fitted({self.data})"

    def evaluate(self, policies: Mapping[str, Rule], **keywords: Unpack[Keywords]) -> Result:
        """Each policy's value, with `logged` and every paired contrast."""
        asked = self._with(keywords)
        return asked.result(asked.score(as_policies(policies, self.data, asked.options.treated)))

    def effects(
        self,
        *,
        shares: Sequence[float] | None = None,
        untreated: Label | None = None,
        **keywords: Unpack[Keywords],
    ) -> Effects:
        """The direct, spillover and total effects of treatment, by the share treated and by unit."""
        asked, space = self._with(keywords), self.data.at_hand.space
        if not asked.has_horizon and self.data.assignment.launch:  # the effect on the treated needs none
            asked = asked._with({"horizon": "average"})
        horizon = asked.horizon
        if not space.discrete:
            raise InputError(
                "Effects compare treated with untreated, but the action is a number. "
                "Compare two doses with `evaluate`, or set `action_type` to labels."
            )
        arms, compared = (
            Choices("An effect", space, asked.options.treated).arms(untreated),
            treated_shares(shares),
        )
        estimator = asked.estimator()
        from knockon.estimators.effects.find import Asked, find_effects

        with computing():
            return find_effects(estimator, self.data, horizon, Asked(arms, compared), asked.options)

    def trust(self, policies: Mapping[str, Rule] | None = None, **keywords: Unpack[Keywords]) -> Trust:
        """Tests of the model, and how strong a confounder would overturn each gain."""
        asked = self._with(keywords)
        parsed = as_policies(policies, self.data, asked.options.treated) if policies else {}
        self._require_outcomes()
        from knockon.estimators.one_shot.estimator import OneShotEstimator
        from knockon.estimators.rollout.estimator import RolloutEstimator
        from knockon.estimators.trust.checks import run_checks

        kind: Fitter = RolloutEstimator if (self.data.at_hand.successor >= 0).any() else OneShotEstimator
        estimator = asked.fit_of(kind, asked.horizon if asked.has_horizon else Horizon())
        with computing():
            return run_checks(estimator, self.data, parsed, asked.options)

    @property
    def horizon(self) -> Horizon:
        return Horizon.of(self.data.at_hand, self.options.discount, self.options.horizon)

    @property
    def has_horizon(self) -> bool:
        """Whether one was given, or the log implies one."""
        log = self.data.at_hand
        return (
            self.options.horizon is not None
            or not log.sequential
            or bool(log.length and len(log.episode_ids) > 1)
            or bool(log.terminal.any() and log.length is None)
        )

    def score(self, policies: Mapping[str, Policy], estimator: Estimator | None = None) -> Findings:
        estimator = estimator or self.estimator()
        with computing():
            return estimator.score(policies, self.options)

    def result(self, findings: Findings, notes: tuple[str, ...] = ()) -> Result:
        notes = self.data.notes + caveats_of(self.data.at_hand, self.options) + notes
        return findings.result(
            estimand(self.data, self.horizon, findings), notes, self.options, assignment_of(self.data)
        )

    def estimator(self) -> Estimator:
        horizon = self.horizon
        self._require_outcomes()
        from knockon.estimators.select import choose

        return self.fit_of(choose(self.data, horizon, self.options), horizon)

    def fit_of(self, kind: Fitter, horizon: Horizon) -> Any:
        key = kind, horizon, self.options.for_the_fit
        if (fit := self._fits.get(key)) is None:
            require_workers(self.options.scheduler)
            with computing():
                fit = self._fits[key] = kind.fit(self.data, horizon, self.options)
            for old in list(self._fits)[1 : 1 - MOST_FITS]:
                self._fits.pop(old, None)
        return fit

    def _with(self, keywords: Keywords) -> "Fitted":
        asked = replace(self, options=replace(self.options, **keywords))
        if asked.options.horizon is not None or asked.options.discount != 1:
            asked.horizon  # noqa: B018 (a bad one is refused before the policies are read)
        if (asked.options.carry_over is not None or asked.options.exogenous) and not self.data.roles.time:
            raise InputError(
                "`carry_over` and `exogenous` need steps. Name the column that orders them as `time`."
            )
        self.data.roles.covariates_named(asked.options.exogenous, "exogenous")
        return asked

    def _require_outcomes(self) -> None:
        log = self.data.at_hand
        first_only = (
            log.sequential and self.has_horizon and self.horizon.steps == 1 and self.data.store is None
        )
        if (known := int((log.known & (log.start | (not first_only))).sum())) < FEWEST_OUTCOMES:
            raise InputError(
                f"Only {known} scored rows have a value of {log.roles.outcome!r}, and a fit needs "
                f"{FEWEST_OUTCOMES}. Give more rows, or a wider score_where."
            )
