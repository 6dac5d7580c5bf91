"""From what a user gave to a Log: read whole, or left on disk."""

import os
from typing import Any

from knockon.data.assemble import assemble
from knockon.data.files import existing
from knockon.data.log import Log
from knockon.data.screening import review
from knockon.data.sources import open_table
from knockon.data.vocabulary import Reading


def read_log(source: Any, reading: Reading) -> Log:
    if isinstance(source, str | os.PathLike):
        from knockon.data.parquet import is_parquet

        if is_parquet(path := existing(source)):
            from knockon.data.store import stored_log

            if (log := stored_log(path, reading)) is not None:
                return log
    return review(assemble(open_table(source, reading.roles.names, reading.roles.decimal), reading))
