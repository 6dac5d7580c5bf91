"""Neighbours by distance."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from knockon.data import limits
from knockon.data.graph import Graph
from knockon.errors import InputError
from knockon.io.graphs.links import as_graph, plain_links

EARTH_KM = 6371.0088
_KILOMETRES = {"m": 1e-3, "km": 1.0, "ft": 0.3048e-3, "mi": 1.609344}
_ENOUGH = 10
"""Fewer units may well be all near, or all far."""
_SLACK = 1 + 1e-9  # a neighbour at exactly the radius stays one after rounding


def link_points(
    ids: np.ndarray,
    points: np.ndarray,
    nearest: int | None,
    radii: Sequence[float | str],
    lonlat: bool,
    layer: np.ndarray | None = None,
    plane_unit: str = "",
) -> Graph:
    """Several radii make rings, each an edge type. Only points in the same `layer` are linked."""
    from scipy.spatial import KDTree

    unit = "km" if lonlat else plane_unit
    radius = [_in_unit(each, unit) for each in radii]
    _check(ids, points, nearest, radius, lonlat)
    space = _on_sphere(points) if lonlat else points
    reach = np.array(radius, np.float64)
    reach = _SLACK * (
        2 * EARTH_KM * np.sin(np.minimum(reach / (2 * EARTH_KM), np.pi / 2)) if lonlat else reach
    )
    if layer is not None:
        space = np.column_stack([space, layer * (4 * np.ptp(space) + 2 * reach.max(initial=1))])
    tree, way_out = KDTree(space), "Use a smaller `radius` or `nearest`, or `group`."
    if nearest:
        count = min(nearest, len(ids) - 1)
        limits.require(count * len(ids), limits.EDGES, "edges", way_out)
        found = tree.query(space, count + 1)[1].reshape(len(ids), -1)
        own = found == np.arange(len(ids))[:, None]
        own[~own.any(1), -1] = True  # among identical points, a point may not find itself
        receiver, sender = np.repeat(np.arange(len(ids)), count), found[~own]
    else:
        limits.require(tree.count_neighbors(tree, reach[-1]) - len(ids), limits.EDGES, "edges", way_out)
        first, second = tree.query_pairs(reach[-1], output_type="ndarray").T
        receiver, sender = np.concatenate([first, second]), np.concatenate([second, first])
    units = f" {unit}".rstrip()
    source = f"the {nearest} nearest units" if nearest else f"units within {radius[-1]:g}{units}"
    links = plain_links(ids, receiver, sender, source)
    if radius and layer is None and len(ids) >= _ENOUGH:
        _require_some_but_not_all(len(sender), len(ids), len(radius), f"{radius[-1]:g}{units}")
    if len(radius) > 1:
        ring = np.searchsorted(reach[:-1], np.linalg.norm(space[receiver] - space[sender], axis=1))
        links = replace(links, kind=ring, kinds=tuple(f"up to {each:g}{units}" for each in radius))
    return replace(as_graph(links), points=points, lonlat=lonlat)


def _in_unit(radius: float | str, unit: str) -> float:
    if not isinstance(radius, str):
        return radius
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(m|km|ft|mi)", radius.strip().lower())
    if not match or not unit:
        way_out = (
            "such as 500m, 2km, 300ft or 1mi" if unit else "in the units of the coordinates, or use `lonlat`"
        )
        raise InputError(f"`radius` is {radius!r}. Give a distance {way_out}.")
    return float(match[1]) * _KILOMETRES[match[2]] / _KILOMETRES[unit]


def _require_some_but_not_all(edges: int, units: int, rings: int, radius: str) -> None:
    """Either is what a radius in the wrong unit gives."""
    if not edges or (edges == units * (units - 1) and rings == 1):
        found = "Every unit is" if edges else "No unit is"
        raise InputError(
            f"{found} within {radius} of {'every' if edges else 'any'} other. Is `radius` in "
            "the unit of the coordinates? "
            "On a map or with `lonlat`, it may name its own, as in 500m or 2km. For "
            "one group of all, use `group`."
        )


def _check(
    ids: np.ndarray, points: np.ndarray, nearest: int | None, radius: Sequence[float], lonlat: bool
) -> None:
    if (nearest is None) == (not radius):
        raise InputError(
            "Coordinates need either `nearest` (a number of neighbours) or `radius` (a distance)."
        )
    if nearest is not None and (not isinstance(nearest, int | np.integer) or nearest < 1):
        raise InputError(f"`nearest` must be a whole number from 1 up, not {nearest!r}.")
    if not (np.diff([0, *radius]) > 0).all() or not np.isfinite(radius).all():
        raise InputError(f"`radius` must be above 0, and several radii must increase; it is {list(radius)}.")
    bad = ~np.isfinite(points).all(1) | (lonlat and (abs(points) > (360, 90)).any(1))
    if bad.any():
        need = "a longitude and then a latitude, in degrees" if lonlat else "finite coordinates"
        raise InputError(
            f"Unit {ids[bad.argmax()]} is at {points[bad.argmax()].tolist()}, but every unit needs {need}."
        )


def _on_sphere(points: np.ndarray) -> np.ndarray:
    lon, lat = np.radians(points).T
    return EARTH_KM * np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
