"""Neighbours from polygon files and H3 cells."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from knockon.data import limits
from knockon.data.codes import examples, look_up
from knockon.data.graph import Graph, Links, Outline
from knockon.errors import InputError
from knockon.extras import extra
from knockon.io.files import existing
from knockon.io.graphs.links import as_graph, plain_links, read_ids
from knockon.io.graphs.map_ids import IdHint, id_column
from knockon.io.graphs.points import link_points
from knockon.io.tables.parts import is_parquet
from knockon.io.tables.sources import with_index

_SUFFIXES = (".geojson", ".json", ".shp", ".gpkg", ".fgb")
HAIR = 1e-3
"""Borders touch if they miss by less than this share of the smaller shape's width, as rounded ones do."""


def is_map(source: Any) -> bool:
    if not isinstance(source, str | os.PathLike):
        return type(source).__name__ == "GeoDataFrame"
    if Path(source).suffix.lower() in _SUFFIXES or source == "h3":
        return source != "h3"
    from knockon.io.tables.parquet import has_shapes

    return is_parquet(path := existing(source)) and has_shapes(path)


def read_map(
    source: Any,
    graph_id: str | None,
    nearest: int | None,
    radius: Sequence[float | str],
    hint: IdHint | None = None,
) -> Graph:
    """Polygons that touch are neighbours, unless `nearest` or `radius` asks for distances between centres."""
    shapely = extra("shapely", "geo")
    name = str(source) if isinstance(source, str | os.PathLike) else "the map"
    frame = with_index(_read_file(existing(source)) if isinstance(source, str | os.PathLike) else source)
    if not hasattr(frame, "geometry") or not hasattr(frame, "columns") or not len(frame):
        raise InputError(f"{name} holds no shapes. Give a file or a GeoDataFrame of polygons or points.")
    column = id_column(frame, name, graph_id, hint)
    codes, ids = column.ids()
    column.refuse(np.asarray(frame.geometry.isna() | frame.geometry.is_empty), "that unit has no shape.")
    if radius and frame.crs and frame.crs.is_projected and not _in_true_metres(frame):
        if not all(isinstance(each, str) for each in radius):
            raise InputError(
                f"{name} is not drawn in true metres. Give `radius` its unit, as in 500m, 2km or 300ft."
            )
        frame = frame.to_crs(4326)
    shapes = np.asarray(frame.geometry)
    # GeoJSON claims degrees by default, also when it holds plane coordinates.
    lonlat = bool(frame.crs and frame.crs.is_geographic and (abs(frame.total_bounds) <= (361, 91) * 2).all())
    order = np.argsort(codes, kind="stable")
    whole = shapely.geometrycollections(shapes[order], indices=codes[order])
    whole = _off_the_date_line(shapely, whole) if lonlat else whole
    points = shapely.get_coordinates(shapely.centroid(whole))
    areas = bool((shapely.get_dimensions(shapes) == 2).all())
    if areas and nearest is None and not radius:
        shapes = _off_the_date_line(shapely, shapes) if lonlat else shapes
        graph = as_graph(_touching(shapely, shapes, codes, ids, lonlat))
    else:
        graph = link_points(
            ids, points, nearest, radius, lonlat, plane_unit="m" * bool(frame.crs and frame.crs.is_projected)
        )
    outlines = tuple(_outline(shapely, shape) for shape in whole) if areas else None
    described = f"{name} ({graph.source}, ids from {column.name!r})"
    return replace(graph, source=described, points=points, outlines=outlines, lonlat=lonlat)


def _in_true_metres(frame: Any) -> bool:
    """Not so in feet, nor in the Web Mercator of online maps, which stretches with the latitude."""
    x, y = frame.total_bounds.reshape(2, 2).mean(axis=0)
    crs = frame.crs
    to_degrees = extra("pyproj", "geo").Transformer.from_crs(crs, crs.geodetic_crs, always_xy=True)
    return bool(abs(crs.get_geod().line_length(*to_degrees.transform([x, x + 1], [y, y])) - 1) < 0.02)


def _off_the_date_line(shapely: Any, shapes: np.ndarray) -> np.ndarray:
    """A shape that lies across it is moved to longitudes past 180°, so that it is in one piece."""
    shapes, (west, _, east, _) = shapes.copy(), shapely.bounds(shapes).T
    for at in np.flatnonzero(east - west > 180):
        moved = shapely.transform(shapes[at], lambda corners: corners + (corners[:, :1] < 0) * [360, 0])
        shapes[at] = moved if moved.bounds[2] - moved.bounds[0] < 180 else shapes[at]
    return shapes


def _touching(shapely: Any, shapes: np.ndarray, codes: np.ndarray, ids: np.ndarray, lonlat: bool) -> Links:
    if lonlat:  # those that reach 180° are also tried at −180°
        eastern = np.flatnonzero(shapely.bounds(shapes)[:, 2] > 179.99)
        copies = shapely.transform(shapes[eastern], lambda corners: corners - [360, 0])
        shapes, codes = np.concatenate([shapes, copies]), np.concatenate([codes, codes[eastern]])
    tree, hair = shapely.STRtree(shapes), HAIR * np.sqrt(shapely.area(shapes))
    first, second = tree.query(shapes, predicate="dwithin", distance=hair)
    smaller = (hair[first] <= hair[second]) & (codes[first] != codes[second])
    first, second = codes[first[smaller]], codes[second[smaller]]
    return plain_links(ids, np.r_[first, second], np.r_[second, first], "polygons that touch")


def _outline(shapely: Any, shape: Any) -> Outline:
    rings = shapely.get_exterior_ring(shapely.get_parts(shapely.get_parts(shape)))
    return tuple(shapely.get_coordinates(ring) for ring in rings)


def _read_file(path: Path) -> Any:
    limits.require(path.stat().st_size, limits.GRAPH_FILE_BYTES, f"bytes in {path}", "Simplify the shapes.")
    geopandas = extra("geopandas", "geo")
    # Naming the driver keeps GDAL from taking the file for another format, which may point to other files.
    driver = {".geojson": "GeoJSON:", ".json": "GeoJSON:"}.get(path.suffix.lower(), "")
    try:
        if path.suffix.lower() == ".gpkg" and len(layers := geopandas.list_layers(path).dropna()) > 1:
            raise ValueError(
                f"it has the layers {examples(layers.name)}. Save one by itself, or pass it as a frame."
            )
        if path.suffix.lower() not in _SUFFIXES and is_parquet(path):
            return geopandas.read_parquet(path)
        return geopandas.read_file(f"{driver}{path.resolve()}")
    except Exception as error:  # GDAL and GEOS have no common base class
        raise InputError(f"Cannot read {path} as a map: {str(error).splitlines()[0]}") from None


def link_cells(cells: Iterable[Any], rings: int) -> Graph:
    """Each ring of H3 cells around a cell is an edge type."""
    h3 = extra("h3", "geo")
    ids = read_ids(cells, "the H3 cells")[1]
    names = [f"{int(cell):x}" if cell.isdecimal() and 16 < len(cell) < 21 else cell.lower() for cell in ids]
    if bad := [cell for cell, name in zip(ids, names, strict=True) if not h3.is_valid_cell(name)]:
        raise InputError(f"These ids are not H3 cells: {examples(bad)}.")
    if len({h3.get_resolution(name) for name in names}) != 1 or rings not in range(1, limits.EDGE_TYPES + 1):
        raise InputError(
            f"The H3 cells must share one resolution, and `rings` must be from 1 to {limits.EDGE_TYPES}."
        )
    around = [h3.grid_ring(name, ring + 1) for name in names for ring in range(rings)]
    receiver, kind = np.divmod(np.repeat(np.arange(len(around)), [len(ring) for ring in around]), rings)
    sender = look_up([cell for ring in around for cell in ring], names)
    links = plain_links(ids, receiver[sender >= 0], sender[sender >= 0], "adjacent H3 cells")
    links = replace(links, kind=kind[sender >= 0], kinds=tuple(f"ring {ring + 1}" for ring in range(rings)))
    outlines = tuple((np.array(h3.cell_to_boundary(name))[:, ::-1],) for name in names)
    points = np.array([h3.cell_to_latlng(name) for name in names])[:, ::-1]
    return replace(as_graph(links), points=points, outlines=outlines, lonlat=True)
