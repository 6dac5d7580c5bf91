"""`read_study`, under the name that the manual gives it."""

import os
from typing import Any


def read_study(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Keywords for `Log.from_table`. The paths `table` and `graph` start from the file's folder."""
    from knockon.io import study

    return {key: value for key, value in study.read_study(path).items() if key not in study.QUESTION_KEYS}
