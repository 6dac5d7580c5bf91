"""The choices that the verbs share, checked before any work starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any, Literal, Self, TypedDict, get_args

import numpy as np

from knockon.errors import InputError

Method = Literal["auto", "direct", "is", "dr", "model"]
Pooling = Literal["deepset", "mean", "none"]
Weighting = Literal["auto", "riesz", "exact", "match", "rkhs"]
Progress = Callable[[str], None] | None
Scheduler = Any
"""None for this machine; the address of a Dask scheduler; or a `distributed.Client`."""
MOST_HOPS = 4
MOST_HISTORY = 48
MOST_SHARES = 11


class Keywords(TypedDict, total=False):
    """What the verbs take. `Options` has the defaults, and the reference their meanings."""

    discount: float
    horizon: int | str | None
    method: Method
    neighbours: Pooling
    weighting: Weighting
    hops: int
    history: int | None
    washout: int
    carry_over: int | None
    exogenous: str | Sequence[str] | None
    treated: Any
    extrapolate: bool
    level: float
    seed: int
    progress: Progress
    scheduler: Scheduler


@dataclass(frozen=True, kw_only=True)
class Options:
    discount: float = 1.0
    horizon: int | str | None = None
    method: Method = "auto"
    neighbours: Pooling = "deepset"
    weighting: Weighting = "auto"
    hops: int = 1
    history: int | None = None
    washout: int = 0
    carry_over: int | None = None
    exogenous: str | Sequence[str] | None = None
    treated: Any = None
    extrapolate: bool = False
    level: float = 0.95
    seed: int = 0
    progress: Progress = None
    scheduler: Scheduler = None

    def __post_init__(self) -> None:
        for name, kind in (("method", Method), ("neighbours", Pooling), ("weighting", Weighting)):
            if getattr(self, name) not in get_args(kind):
                raise InputError(
                    f"{name} is {getattr(self, name)!r}. Use one of: {', '.join(get_args(kind))}."
                )
        require_whole("hops", self.hops, 1, MOST_HOPS)
        require_whole("history", self.history or 0, 0, MOST_HISTORY)
        require_whole("washout", self.washout, 0, 10_000)
        require_whole("carry_over", 0 if self.carry_over is None else self.carry_over, 0, 10_000)
        if not isinstance(self.exogenous, str | None):
            if np.ndim(self.exogenous) != 1:
                raise InputError(f"exogenous is {self.exogenous!r}. Give a list of covariates.")
            object.__setattr__(self, "exogenous", tuple(self.exogenous))
        require_whole("seed", self.seed, 0, 2**63)
        if not (isinstance(self.level, Real) and 0.5 <= self.level < 1):
            raise InputError(f"level is {self.level!r}. Give a share from 0.5 to below 1, such as 0.95.")

    @property
    def for_the_fit(self) -> tuple[Any, ...]:
        """Questions that agree in these, and in the horizon, share a fit."""
        return (
            self.neighbours,
            self.hops,
            self.history,
            self.washout,
            self.carry_over,
            self.exogenous,
            self.seed,
        )

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream of its own for each purpose, so that adding a policy changes no other answer."""
        return np.random.default_rng([self.seed, *purpose.encode()])

    def portable(self) -> Self:
        """For a task that a worker may run."""
        return replace(self, progress=None, scheduler=None)

    def say(self, message: str) -> None:
        if self.progress is not None:
            self.progress(message)


def require_whole(name: str, value: object, least: int, most: int) -> None:
    if not (isinstance(value, Integral) and least <= int(value) <= most):
        raise InputError(f"{name} is {value!r}. Give a whole number from {least} to {most:,}.")


def treated_shares(shares: Any) -> tuple[float, ...] | None:
    if shares is None:
        return None
    given: list[Any] = list(shares) if np.ndim(shares) == 1 else []
    if not (
        all(isinstance(each, Real) and 0 <= float(each) <= 1 for each in given)
        and 2 <= len(set(given)) <= MOST_SHARES
    ):
        raise InputError(
            f"shares is {shares!r}. Give 2 to {MOST_SHARES} different shares from 0 to 1, such as [0.4, 0.8]."
        )
    return tuple(sorted(set(map(float, given))))
