"""Minari data sets. Their spaces say which parts of a state, and which actions, are categories."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from knockon.data.log import Log
from knockon.errors import InputError
from knockon.extras import extra
from knockon.io.transitions.arrays import as_log
from knockon.io.transitions.order import Transitions
from knockon.io.transitions.spaces import Columns, spread, spread_actions


def read_minari(dataset: Any) -> Log:
    if isinstance(dataset, str):
        try:
            dataset = extra("minari", "rl").load_dataset(dataset)
        except (FileNotFoundError, ValueError) as error:
            raise InputError(f"Cannot load the Minari data set {dataset!r}: {error}") from None
    episodes = [episode for episode in dataset.iterate_episodes() if len(episode.rewards)]
    if not episodes:
        raise InputError("The Minari data set has no steps.")

    def joined(parts: list[Columns], steps: slice = slice(None)) -> Columns:
        return {name: np.concatenate([part[name][steps] for part in parts]) for name in parts[0]}

    states = [spread(_keyed(episode.observations, "state_")) for episode in episodes]
    start = np.concatenate([np.arange(len(episode.rewards)) == 0 for episode in episodes])
    moves = Transitions(
        state=joined(states, slice(-1)),
        action=joined([spread_actions(_keyed(episode.actions, "action_")) for episode in episodes]),
        reward=np.concatenate([episode.rewards for episode in episodes]),
        next_state=joined(states, slice(1, None)),
        terminal=np.concatenate([episode.terminations for episode in episodes]).astype(bool),
        cutoff=np.roll(start, -1),
        start=start,
        propensity=None,
    )
    kinds = spread(_keyed(_kinds(dataset.observation_space), "state_"))
    categorical = [name for name, kind in kinds.items() if kind[0] in ("Discrete", "MultiDiscrete")]
    boxes = {kind[0] == "Box" for kind in spread(_keyed(_kinds(dataset.action_space), "action_")).values()}
    if len(boxes) > 1:
        raise InputError(
            "The actions mix discrete parts with numbers. Give one kind to Log.from_transitions."
        )
    return as_log(
        moves, None, [], categorical=categorical, action_type="numbers" if True in boxes else "labels"
    )


def _keyed(values: Any, stem: str) -> Any:
    """Minari holds the parts of a Tuple space in a tuple."""
    if isinstance(values, tuple):
        values = {f"{stem}{at}": part for at, part in enumerate(values)}
    return {key: _keyed(part, "") for key, part in values.items()} if isinstance(values, Mapping) else values


def _kinds(space: Any) -> Any:
    """Shaped as one step of data is, with the name of its space in place of each number."""
    if isinstance(parts := getattr(space, "spaces", None), Mapping):
        return {key: _kinds(part) for key, part in parts.items()}
    return tuple(map(_kinds, parts)) if parts else np.full((1, *(space.shape or ())), type(space).__name__)
