"""Simulators with known truth. Nothing else in knockon depends on them."""

from collections.abc import Callable
from inspect import Parameter, signature
from math import prod
from typing import Any, Literal, get_args, get_origin

from knockon.errors import InputError
from knockon.worlds import (
    allocation,
    carry_over,
    designs,
    exact,
    grid,
    marketplace,
    measures,
    ride_hailing,
    spillovers,
)
from knockon.worlds.base import World

_MAKERS: list[Callable[..., World]] = [
    grid.grid,
    grid.no_spillover,
    spillovers.hubs,
    spillovers.saturating,
    spillovers.threshold,
    spillovers.strongest_neighbour,
    spillovers.typed_edges,
    allocation.competing,
    allocation.reinforcing,
    allocation.noise,
    designs.confounded,
    designs.snapshot,
    designs.correlated_days,
    designs.lasting_units,
    designs.villages,
    designs.bandit,
    measures.binary,
    measures.heavy_tailed,
    measures.three_actions,
    measures.continuous,
    ride_hailing.ride_hailing,
    marketplace.marketplace,
    marketplace.taxi,
    carry_over.noisy,
    carry_over.switchback,
    exact.chain,
    exact.regulator,
    exact.spiky,
    exact.baird,
]
_WORLDS = {maker.__name__.replace("_", "-"): maker for maker in _MAKERS}
NAMES = tuple(_WORLDS)
MOST_ROWS = 100_000_000
_SIZES = {"side", "units", "villages", "size", "days", "episodes", "hours", "steps", "degree"}
__all__ = ["NAMES", "World", "make"]


def make(name: str, **settings: Any) -> World:
    """The world of that name. Settings, such as `units` and `days`, are listed in docs/worlds.md."""
    if name not in _WORLDS:
        raise InputError(f"There is no world called {name!r}. Choose from: {', '.join(NAMES)}.")
    known = signature(_WORLDS[name]).parameters
    for setting, value in settings.items():
        if setting not in known:
            raise InputError(f"The world {name!r} has no setting {setting!r}. It has: {', '.join(known)}.")
        _check(known[setting], value)
    sizes = {key: settings.get(key, known[key].default) for key in known if key in _SIZES}
    if (rows := prod(sizes.values()) * sizes.get("side", 1)) > MOST_ROWS:
        raise InputError(
            f"That is {rows:,} rows or more, and a world holds {MOST_ROWS:,}. Lower {' or '.join(sizes)}."
        )
    return _WORLDS[name](**settings)


def _check(setting: Parameter, value: Any) -> None:
    choices = get_args(setting.annotation)
    if get_origin(setting.annotation) is Literal and value not in choices:
        raise InputError(f"{setting.name} is {value!r}. Choose from: {', '.join(choices)}.")
    if setting.annotation is int and not (isinstance(value, int) and value >= 1):
        raise InputError(f"{setting.name} is {value!r}, but it must be a whole number from 1 up.")
    if setting.annotation is float and not isinstance(value, int | float):
        raise InputError(f"{setting.name} is {value!r}, but it must be a number.")
    if setting.name == "discount" and not 0 < value < 1:
        raise InputError(f"discount is {value!r}, but it must lie between 0 and 1.")
