"""A value for each unit, drawn on its polygon, at its position, or on a layout of the graph."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from scipy import sparse
from scipy.sparse import csgraph

from knockon.data.assignment.blocks import unit_links
from knockon.data.codes import look_up
from knockon.data.dataset import Dataset
from knockon.data.graph import Graph
from knockon.data.log import Log
from knockon.errors import InputError
from knockon.report.canvas import GAIN, GREY, LOSS, canvas, label

MOST_LAID_OUT = 400
MOST_SHAPES = 20_000
MOST_CORNERS = 1_000_000
MOST_NAMED = 40
LAYOUT_ROUNDS = 150
COLOURS = LinearSegmentedColormap.from_list("gain", [LOSS, "#f6f4ef", GAIN]).with_extremes(bad="#c9ccd1")


def unit_map(values: Mapping[str, float], log: Log | Dataset, title: str = "") -> Figure:
    """`values` are by unit id. Above zero is blue, below zero is orange, and a unit with no value is grey."""
    log = Dataset.of(log).at_hand
    graph = log.graph
    if graph is None:
        raise InputError("A map needs a graph, coordinates or polygons, and this log has none.")
    ids = log.unit_ids if graph.points is None else graph.ids
    shown = np.fromiter([*values.values(), np.nan], float)[look_up(ids, values)]

    figure, axes = canvas(4.2)
    axes.set_axis_off()
    axes.set_aspect(1, adjustable="datalim")
    scale = _network(axes, log, shown) if graph.points is None else _places(axes, graph, graph.points, shown)
    axes.autoscale_view()
    bar = figure.colorbar(scale, ax=axes, location="bottom", aspect=36, shrink=0.85, pad=0.02)
    bar.set_label(label(title, 56))
    bar.ax.locator_params(nbins=5)
    return figure


def _scale(values: np.ndarray) -> ScalarMappable:
    """Centred on zero. The most extreme hundredth may run off its ends, or they would wash out the rest."""
    sizes = np.abs(values[np.isfinite(values) & (values != 0)])
    reach = np.quantile(sizes, 0.99, method="higher") if len(sizes) else 1
    return ScalarMappable(Normalize(-reach, reach), COLOURS)


def _places(axes: Axes, graph: Graph, points: np.ndarray, values: np.ndarray) -> ScalarMappable:
    scale = _scale(values)
    if graph.lonlat:
        axes.set_aspect(1 / max(np.cos(np.radians(points[:, 1].mean())), 0.1), adjustable="datalim")
    if len(points) > MOST_SHAPES:
        known = np.isfinite(values)
        x, y = points[known].T
        cells = axes.hexbin(x, y, values[known], gridsize=70, cmap=COLOURS, rasterized=True)
        cells.set_clim(*scale.get_clim())
        _remark(axes, f"{len(x):,} units, averaged by area")
    elif graph.outlines and sum(len(ring) for rings in graph.outlines for ring in rings) <= MOST_CORNERS:
        rings = [ring for outline in graph.outlines for ring in outline]
        colours = scale.to_rgba(np.repeat(values, [len(outline) for outline in graph.outlines]))
        # The largest first, so that an enclave is not painted over.
        order = np.argsort([-np.ptp(ring, axis=0).prod() for ring in rings])
        shapes = PolyCollection([rings[at] for at in order], facecolors=colours[order], rasterized=True)
        shapes.set(edgecolor=GREY, linewidth=min(0.4, 4 / np.sqrt(len(rings))))
        axes.add_collection(shapes)
    else:
        _dots(axes, points, graph.ids, values, scale)
    return scale


def _network(axes: Axes, log: Log, values: np.ndarray) -> ScalarMappable:
    links = unit_links(log)
    links = (links + links.T).tocsr()
    # This order is breadth first, so its start is a patch of units that lie together.
    patch = np.sort(csgraph.reverse_cuthill_mckee(links, symmetric_mode=True)[:MOST_LAID_OUT])
    links = links[patch][:, patch]
    points, scale = layout(links), _scale(values[patch])
    if not log.neighbours.shared:
        ends = np.column_stack(sparse.triu(links).nonzero())
        lines = LineCollection(list(points[ends]), color="#c9ccd1", linewidth=0.6, zorder=0)
        lines.set_rasterized(len(ends) > 500)
        axes.add_collection(lines)
    _dots(axes, points, log.unit_ids[patch], values[patch], scale)
    if len(patch) < len(values):
        _remark(axes, f"A patch of {len(patch):,} of the {len(values):,} units")
    return scale


def layout(links: sparse.csr_array) -> np.ndarray:
    """Points whose distances follow the number of hops between them, by stress majorisation."""
    hops = csgraph.shortest_path(links, unweighted=True) ** 0.7  # far pairs give way, so near ones have room
    apart = np.isinf(hops)
    pieces = csgraph.connected_components(links)[0]
    hops[apart] = 0.5 * hops[~apart].max() + np.sqrt(pieces) / 2
    squares = hops**2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1)[:, None] + squares.mean()
    sizes, directions = np.linalg.eigh(-centred / 2)
    points = np.random.default_rng(0).normal(0, 0.1, (len(hops), 2))  # parts twins, which would never part
    points += directions[:, -2:] * np.sqrt(np.abs(sizes[-2:]))
    pull = np.divide(1, squares, out=np.zeros_like(hops), where=hops > 0)
    settle = np.linalg.pinv(np.diag(pull.sum(axis=1)) - pull, hermitian=True)
    for _ in range(LAYOUT_ROUNDS):
        push = pull * hops / (np.hypot(*(axis[:, None] - axis for axis in points.T)) + 1e-9)
        points = settle @ (push.sum(axis=1)[:, None] * points - push @ points)
    return points[:, ::-1]


def _dots(axes: Axes, points: np.ndarray, ids: np.ndarray, values: np.ndarray, scale: ScalarMappable) -> None:
    named = len(ids) <= MOST_NAMED and max(map(len, ids)) <= 3
    known = np.isfinite(values)
    area = 230 if named else np.clip(7000 / max(known.sum(), len(ids) / 3), 2, 130)
    areas = np.where(known | named, area, area / 10)
    dots = axes.scatter(
        points[:, 0],
        points[:, 1],
        areas,
        scale.to_rgba(values),
        edgecolors=GREY,
        linewidths=min(0.5, area / 40),
    )
    dots.set_rasterized(len(ids) > MOST_LAID_OUT)
    if named:
        inks = np.where(abs(values) > 0.7 * scale.get_clim()[1], "white", "black")
        for point, name, ink in zip(points, ids, inks, strict=True):
            axes.annotate(label(name), point, ha="center", va="center", size=7, color=ink)


def _remark(axes: Axes, text: str) -> None:
    axes.set_title(text, fontsize=9, color=GREY)
