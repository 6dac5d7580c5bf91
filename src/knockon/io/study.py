"""The roles of a study, kept in a TOML file."""

import inspect
import os
import tomllib
from difflib import get_close_matches
from typing import Any

from knockon.data import limits
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.io.files import existing

_NAMES = ((str, list), "a name or a list of names")
_TYPES: dict[str, tuple[tuple[type, ...], str]] = {
    **dict.fromkeys(
        ("action", "covariates", "categorical", "coords", "lonlat", "strata", "exogenous"), _NAMES
    ),
    **dict.fromkeys(("directed", "unbalanced", "randomised"), ((bool,), "true or false")),
    **dict.fromkeys(("nearest", "part_rows", "carry_over"), ((int,), "a whole number")),
    "radius": ((int, float, str, list), "a distance or a list of distances"),
    **dict.fromkeys(("treated", "untreated"), ((str, int, float), "a label")),
    "shares": ((list,), "a list of shares"),
}
QUESTION_KEYS = ("shares", "untreated", "carry_over", "exogenous")
"""These are for the verbs, and not for the log."""


def read_study(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Keywords for `Log.from_table`, and any `QUESTION_KEYS`.

    The paths `table` and `graph` start from the file's folder.
    """
    file = existing(path)
    limits.require(
        file.stat().st_size, limits.STUDY_BYTES, f"bytes in {file}", "A study file holds only roles."
    )
    try:
        stored = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (ValueError, OSError, RecursionError) as error:
        raise InputError(f"Cannot read {file} as TOML in UTF-8: {error}.") from None
    known = [*inspect.signature(Log.from_table).parameters, *QUESTION_KEYS]
    study = {key.replace("-", "_"): value for key, value in stored.items()}
    for key, value in study.items():
        if key not in known:
            close = get_close_matches(key, known, 1)
            way_out = f"Did you mean {close[0]!r}?" if close else f"The keys are {', '.join(known)}."
            raise InputError(f"{file} has the unknown key {key!r}. {way_out}")
        types, wanted = _TYPES.get(key, ((str,), "text in quotes"))
        if not isinstance(value, types):
            raise InputError(f"In {file}, {key!r} must be {wanted}.")
    return study | {
        key: str(file.parent / study[key]) for key in ("table", "graph") if study.get(key, "h3") != "h3"
    }
