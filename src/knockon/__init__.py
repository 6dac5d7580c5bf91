"""What would happen under another policy, when units affect each other?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knockon.data.graph import Graph as Graph
    from knockon.data.log import Log as Log
    from knockon.errors import InputError as InputError
    from knockon.learning.policy import LearnedPolicy as LearnedPolicy
    from knockon.learning.policy import load_policy as load_policy
    from knockon.report.page import write_report as write_report
    from knockon.results import Estimate as Estimate
    from knockon.results import Result as Result
    from knockon.verbs.check import check as check
    from knockon.verbs.effects import effects as effects
    from knockon.verbs.evaluate import evaluate as evaluate
    from knockon.verbs.learn import learn as learn
    from knockon.verbs.plan import plan as plan
    from knockon.verbs.trust import trust as trust

# Names load on first use, so that `knockon --help` imports neither NumPy nor JAX.
_HOMES = {
    "Graph": "data.graph",
    "InputError": "errors",
    "Log": "data.log",
    "Result": "results",
    "Estimate": "results",
    "evaluate": "verbs.evaluate",
    "effects": "verbs.effects",
    "learn": "verbs.learn",
    "plan": "verbs.plan",
    "LearnedPolicy": "learning.policy",
    "load_policy": "learning.policy",
    "trust": "verbs.trust",
    "write_report": "report.page",
    "check": "verbs.check",
}
__all__ = list(_HOMES)


if not TYPE_CHECKING:  # a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'knockon' has no attribute {name!r}")
        return getattr(import_module(f"knockon.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
