"""From what a user gave to a Log: read whole, or left on disk."""

import os
from dataclasses import fields
from typing import Any

from knockon.data.dataset import Dataset
from knockon.data.log import Log
from knockon.data.roles import Roles, listed, radii
from knockon.errors import InputError
from knockon.io.files import existing
from knockon.io.logs.assemble import assemble
from knockon.io.logs.placement import GraphSource
from knockon.io.logs.screening import review
from knockon.io.logs.vocabulary import Reading
from knockon.io.tables.parts import is_parquet
from knockon.io.tables.sources import open_table


def read_log(table: Any, **keywords: Any) -> Log | Dataset:
    """The keywords are those of `Log.from_table`."""
    reading = _reading(keywords)
    if isinstance(table, str | os.PathLike) and is_parquet(path := existing(table)):
        from knockon.io.parquet_dataset.store import stored_log

        if (log := stored_log(path, reading)) is not None:
            return log
    return review(assemble(open_table(table, reading.roles.names, reading.roles.decimal), reading))


def _reading(keywords: dict[str, Any]) -> Reading:
    if keywords["covariates"] is None:
        raise InputError("Name the `covariates`: what was known before acting. If nothing was, say none.")
    keywords |= {
        name: listed(keywords[name])
        for name in ("action", "covariates", "coords", "lonlat", "categorical", "strata")
    }
    keywords["radius"] = radii(keywords["radius"])
    roles, source = (
        {field.name: keywords.pop(field.name) for field in fields(kind) if field.name in keywords}
        for kind in (Roles, GraphSource)
    )
    return Reading(Roles(**roles), GraphSource(**source), **keywords)
