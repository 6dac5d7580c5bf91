"""How the papers' bounds on rows scale. Their constants are unknown, so these are powers alone."""

from dataclasses import dataclass
from math import inf
from typing import Self


@dataclass(frozen=True)
class Powers:
    """Doubling a quantity multiplies the rows by 2 to its power."""

    smoothness: float | None
    """α, the derivatives that the outcome has; None for no limit."""
    precision: float
    """Of 1/ε, in Theorem 5.1 of Nguyen-Tang et al., as are the next three."""
    shift: float
    """Of κ, the largest ratio of a policy's visits to the log's."""
    horizon: float
    horizon_to_learn: float
    deep_set: float | None
    """Of 1/ε, where ε is the root mean squared error of the deep set of Dai et al.; None with no graph."""

    @classmethod
    def of(cls, inputs: int, smoothness: float, neighbours: float = 0.0) -> Self:
        """`inputs` is d, the numbers that describe one unit's state and action."""
        roughness = inputs / smoothness
        return cls(
            smoothness=None if smoothness == inf else smoothness,
            precision=2 + 2 * roughness,
            shift=1 + roughness,
            horizon=2 + 2 * roughness,
            horizon_to_learn=4 + 4 * roughness,
            deep_set=2 + roughness * (1 + neighbours) if neighbours else None,
        )


def from_rough_to_smooth(inputs: int, neighbours: float) -> tuple[Powers, ...]:
    roughest = inputs // 2 + 1  # the theorem needs α > d/2
    return tuple(Powers.of(inputs, smoothness, neighbours) for smoothness in (roughest, 4 * roughest, inf))
