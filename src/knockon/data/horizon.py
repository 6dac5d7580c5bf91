"""How outcomes add up over time."""

from dataclasses import dataclass
from numbers import Integral, Real
from typing import Self

import numpy as np

from knockon.data.log import Log
from knockon.errors import InputError

LONGEST = 10_000
NEGLIGIBLE = 1e-4
"""An infinite horizon is followed until the discount has fallen to this."""


@dataclass(frozen=True)
class Horizon:
    discount: float = 1.0
    steps: int | None = 1
    """None where there is no end: a discounted sum or, with a discount of 1, the long-run average."""
    until_end: bool = False
    """Whether it is instead the plain sum until the episode ends."""

    @classmethod
    def of(cls, log: Log, discount: float, horizon: int | str | None) -> Self:
        if not (isinstance(discount, Real) and 0 <= discount <= 1):
            raise InputError(f"discount is {discount!r}. Give a number from 0 to 1, such as 0.9.")
        if not log.sequential:
            if horizon not in (None, 1, "1") or discount != 1:
                raise InputError(
                    "A horizon or discount needs steps. Name the column that orders them as `time`."
                )
            return cls()
        if horizon is None and not (log.terminal.any() and log.length is None):
            return cls(discount, _common_length(log))
        if horizon == "average":
            if discount != 1 or log.terminal.any():
                raise InputError(
                    "horizon='average' takes no discount, and no episodes that end. Give a number."
                )
            return cls(1.0, None)
        if horizon in (None, "inf", np.inf):
            if discount == 1 and log.terminal.any():
                together = (log.step[log.terminal] == log.step.max()).all() and log.terminal[
                    log.step == log.step.max()
                ].all()
                return cls(1.0, int(log.step.max()) + 1) if together else cls(1.0, None, True)
            if discount**LONGEST > NEGLIGIBLE:
                raise InputError(
                    "An infinite horizon needs a discount of 0.999 or less. "
                    + ("Or give no discount." if log.terminal.any() else "Or use horizon='average'.")
                )
            return cls(discount, None)
        steps = int(horizon) if isinstance(horizon, Integral) or str(horizon).isdecimal() else 0
        if not 1 <= steps <= LONGEST:
            raise InputError(f"horizon is {horizon!r}. Give 1 to {LONGEST:,} steps, 'inf' or 'average'.")
        return cls(discount, steps)

    @property
    def average(self) -> bool:
        return self.steps is None and self.discount == 1 and not self.until_end

    def step_weights(self) -> np.ndarray:
        """What each step's outcome counts for. The last step of an endless sum stands for the rest."""
        if self.steps is not None or self.until_end:
            return self.discount ** np.arange(self.steps or LONGEST, dtype=np.float64)
        weights = self.discount ** np.arange(1 + np.log(NEGLIGIBLE) // np.log(max(self.discount, NEGLIGIBLE)))
        weights[-1] /= 1 - self.discount
        return weights

    def describe(self, outcome: str) -> str:
        if self.average:
            return f"long-run mean {outcome} per step"
        if self.until_end:
            return f"expected sum of {outcome} until the episode ends"
        span = "all future steps" if self.steps is None else f"{self.steps} step{'s' * (self.steps > 1)}"
        discounted = f", discounted by {self.discount:g} a step," if self.discount < 1 else ""
        return f"expected sum of {outcome} over {span}{discounted}"


def _common_length(log: Log) -> int:
    if log.length and len(log.episode_ids) > 1:
        return log.length
    acted = ~log.closing
    lengths = np.zeros(len(log.episode_ids), int)
    np.maximum.at(lengths, log.episode[acted], log.step[acted] + 1)
    found = "one trajectory" if len(lengths) == 1 else f"episodes of {lengths.min()} to {lengths.max()} steps"
    raise InputError(
        f"The log has {found}, so say how far to look: horizon= a number of steps, 'inf' with a discount, "
        "or 'average' for the long-run outcome per step."
    )
