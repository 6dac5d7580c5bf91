"""The choices behind fitted Q-iteration, checked before any work starts."""

from dataclasses import dataclass
from math import inf
from numbers import Real

from knockon.errors import InputError
from knockon.options import require_whole


@dataclass(frozen=True)
class QSettings:
    pessimism: float = 1.0
    """How firmly the policy is kept to actions that the log has tried in such states; 0 is not at all."""
    split_data: bool = False
    """Give each round rows of its own, as a baseline. By default every round uses them all."""
    sparsity: int | None = None
    """S: the most weights of a network that may differ from zero."""
    bound: float | None = None
    """B: the largest size of any weight."""
    smoothness: float | None = None
    """α: if given, it sets the depth and width, and S and B where they are not given."""

    def __post_init__(self) -> None:
        if not (isinstance(self.pessimism, Real) and 0 <= self.pessimism < inf):
            raise InputError(f"pessimism is {self.pessimism!r}. Give a number from 0 up, such as 1.")
        if self.sparsity is not None:
            require_whole("sparsity", self.sparsity, 1, 10**9)
        for name in ("bound", "smoothness"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < value < inf):
                raise InputError(f"{name} is {value!r}. Give a number above 0, or leave it out.")
