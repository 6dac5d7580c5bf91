"""The tables from which a world can be calibrated."""

from typing import Any

import numpy as np

from knockon.data.codes import examples, look_up
from knockon.errors import InputError
from knockon.io.tables.column import Column
from knockon.io.tables.sources import open_table
from knockon.worlds.network import Network


def read_city(city: Any) -> tuple[np.ndarray, np.ndarray]:
    orders, connectivity = _columns(city, ["mean_orders", "connectivity"])
    return _amounts(orders, "mean_orders"), _amounts(connectivity, "connectivity")


def read_trips(trips: Any, borders: Any, count: str) -> tuple[np.ndarray, np.ndarray, Network]:
    """The zones' ids, their mean count (hours × zones; 0 where there is no row), and their graph."""
    zones, hours, counts = _columns(trips, ["zone", "hour", count])
    (zone, zone_ids), (hour, hour_ids) = zones.ids(), hours.ids()
    totals, rows = np.zeros((2, len(hour_ids), len(zone_ids)))
    np.add.at(totals, (hour, zone), _amounts(counts, count))
    np.add.at(rows, (hour, zone), 1)
    first, second = (_positions(end, zone_ids) for end in _columns(borders, ["zone", "neighbour"]))
    return zone_ids, totals / np.maximum(rows, 1), Network.from_pairs(len(zone_ids), first, second)


def _columns(source: Any, names: list[str]) -> list[Column]:
    with open_table(source, names) as table:
        return list(table.read(names, text=("zone", "neighbour")).values())


def _amounts(column: Column, name: str) -> np.ndarray:
    values = column.raw()
    if values.dtype == object or not np.all(np.isfinite(values) & (values >= 0)):
        raise InputError(f"The column {name!r} must hold numbers from 0 up, with no gaps.")
    return values


def _positions(end: Column, zone_ids: np.ndarray) -> np.ndarray:
    codes, ids = end.ids()
    found = look_up(ids, zone_ids)
    if (found < 0).any():
        raise InputError(
            f"The borders name zones with no row in trips: {examples(ids[found < 0])}. Add or drop them."
        )
    return found[codes]
