"""What would happen under another policy, when units affect each other?"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knockon.api import check as check
    from knockon.api import effects as effects
    from knockon.api import evaluate as evaluate
    from knockon.api import fit as fit
    from knockon.api import learn as learn
    from knockon.api import plan as plan
    from knockon.api import trust as trust
    from knockon.data.dataset import Dataset as Dataset
    from knockon.data.graph import Graph as Graph
    from knockon.data.log import Log as Log
    from knockon.errors import InputError as InputError
    from knockon.fitted import Fitted as Fitted
    from knockon.learning.policy.learned import LearnedPolicy as LearnedPolicy
    from knockon.learning.policy.learned import load_policy as load_policy
    from knockon.report.page import write_report as write_report
    from knockon.results.estimates import Estimate as Estimate
    from knockon.results.estimates import Result as Result

# Names load on first use, so that `knockon --help` imports neither NumPy nor JAX.
_HOMES = {
    **dict.fromkeys(("check", "fit", "evaluate", "effects", "trust", "plan", "learn"), "api"),
    **dict.fromkeys(("Result", "Estimate"), "results.estimates"),
    **dict.fromkeys(("LearnedPolicy", "load_policy"), "learning.policy.learned"),
    "Log": "data.log",
    "Dataset": "data.dataset",
    "Graph": "data.graph",
    "Fitted": "fitted",
    "InputError": "errors",
    "write_report": "report.page",
}
__all__ = list(_HOMES)


if not TYPE_CHECKING:  # a type checker would accept any misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'knockon' has no attribute {name!r}")
        return getattr(import_module(f"knockon.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
