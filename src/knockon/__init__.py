"""What would happen under another policy, when units affect each other?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knockon.api import evaluate as evaluate
    from knockon.data.graph import Graph as Graph
    from knockon.data.log import Log as Log
    from knockon.describe import check as check
    from knockon.errors import InputError as InputError
    from knockon.estimators.effects import effects as effects
    from knockon.estimators.trust.checks import trust as trust
    from knockon.learning.learn import learn as learn
    from knockon.learning.policy import LearnedPolicy as LearnedPolicy
    from knockon.learning.policy import load_policy as load_policy
    from knockon.planning.sample_size import plan as plan
    from knockon.report.page import write_report as write_report
    from knockon.results.estimates import Estimate as Estimate
    from knockon.results.estimates import Result as Result

# Names load on first use, so that `knockon --help` imports neither NumPy nor JAX.
_HOMES = {
    "Graph": "data.graph",
    "InputError": "errors",
    "Log": "data.log",
    "Result": "results.estimates",
    "Estimate": "results.estimates",
    "evaluate": "api",
    "effects": "estimators.effects",
    "learn": "learning.learn",
    "plan": "planning.sample_size",
    "LearnedPolicy": "learning.policy",
    "load_policy": "learning.policy",
    "trust": "estimators.trust.checks",
    "write_report": "report.page",
    "check": "describe",
}
__all__ = list(_HOMES)


if not TYPE_CHECKING:  # a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'knockon' has no attribute {name!r}")
        return getattr(import_module(f"knockon.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
