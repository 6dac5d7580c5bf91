"""Which property of a map holds the ids of its units."""

import re
from typing import Any, NamedTuple

import numpy as np

from knockon.data.codes import examples
from knockon.data.matching import LEAST_SHARE, match_ids
from knockon.data.spelling import fold
from knockon.errors import InputError
from knockon.io.tables.column import Column
from knockon.io.tables.values import column_of

_ROW_NUMBER = re.compile(r"(object_?id|o?fid|ogc_fid|gid|cartodb_id|index)(_\d+)?")
"""What map software calls its own count of the rows."""


class IdHint(NamedTuple):
    """What the log knows of its units."""

    name: str
    ids: np.ndarray


def id_column(frame: Any, source: str, wanted: str | None, hint: IdHint | None) -> Column:
    """The one that is named; or else the only one that could be, unless all that could agree."""
    names = [str(name) for name in frame.columns if name != frame.geometry.name]
    if named := [name for name in names if fold(name) == fold(wanted or (hint.name if hint else ""))]:
        return column_of(named[0], source, frame[named[0]])
    joins = {} if wanted else {name: _join(frame[name], hint) for name in names}
    could = {name: join for name, join in joins.items() if join is not None}
    real = [name for name in could if not _ROW_NUMBER.fullmatch(fold(name))]
    if not real or not all(np.array_equal(join, could[real[0]]) for join in could.values()):
        choices = examples(could if real else names, 30) or "them; it has none"
        raise InputError(
            f"Which property of {source} holds the units' ids? Set `graph_id` to one of {choices}."
        )
    return column_of(real[0], source, frame[real[0]])


def _join(values: Any, hint: IdHint | None) -> np.ndarray | None:
    """The unit that these values would give each shape; None if they cannot be the ids."""
    try:
        column = column_of("id", "the map", values)
        codes, ids = column.ids()
    except InputError:
        return None
    if hint is None:
        measured = column.values.dtype.kind == "f" and (column.values % 1).any()
        return ids[codes] if len(ids) == len(codes) and not measured else None
    unit = match_ids(ids, hint.ids)[0]
    enough = (unit >= 0).sum() >= LEAST_SHARE * min(len(hint.ids), len(codes))
    return unit[codes] if enough else None
