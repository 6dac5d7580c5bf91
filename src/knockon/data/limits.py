"""The largest input that is read. Anything past a limit is refused before the work starts."""

from knockon.errors import InputError

ROWS = 200_000_000
STORED_ROWS = 10_000_000_000
"""Of a Parquet log that is read by episode."""
COLUMNS = 20_000
COVARIATES = 2_000
LABELS = 1_000
LINE_BYTES = 2_000_000
UNPACKED_BYTES = 2**28
"""A compressed file may unpack to this size, or to `PACKING_RATIO` times its own if that is more."""
PACKING_RATIO = 200
SHEET_CELLS = 50_000_000
GRAPH_FILE_BYTES = 2**30
STUDY_BYTES = 100_000
EDGES = 200_000_000
ROW_EDGES = 1_000_000_000
EDGE_TYPES = 16


def require(count: float, limit: int, what: str, way_out: str) -> None:
    if count > limit:
        raise InputError(f"Too many {what}: {int(count):,}, and the limit is {limit:,}. {way_out}")
