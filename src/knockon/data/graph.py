"""Which units affect which."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from knockon.data import limits
from knockon.data.codes import combine, look_up
from knockon.data.neighbours import Neighbours
from knockon.data.roles import Radius, radii
from knockon.errors import InputError

Outline = tuple[np.ndarray, ...]

_STORED = {
    "receiver": np.int32,
    "sender": np.int32,
    "weight": np.float64,
    "kind": np.int32,
    "group": np.int32,
    "points": np.float64,
}


@dataclass(frozen=True, eq=False)
class Links:
    """`sender` affects `receiver`; both are positions in `ids`."""

    ids: np.ndarray
    receiver: np.ndarray
    sender: np.ndarray
    weight: np.ndarray
    kind: np.ndarray
    """Positions in `kinds`."""
    kinds: tuple[str, ...] = ("neighbour",)
    source: str = "the graph"
    """How it was read, in words."""
    notes: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Graph(Links):
    """Text ids in natural order, and sorted edges between them with no self-loops or repeats."""

    group: np.ndarray | None = None
    """Each unit's group, in place of edges: the members of a group all affect each other."""
    points: np.ndarray | None = None
    """Units × 2, for maps."""
    outlines: tuple[Outline, ...] | None = None
    """Each unit's polygons as (corners, 2) arrays, for maps."""
    lonlat: bool = False
    """Whether `points` and `outlines` are in degrees."""

    def __repr__(self) -> str:
        return f"Graph({len(self.ids):,} units, {self.edges:,} directed edges)"

    @property
    def edges(self) -> int:
        """The number of directed edges; a pair that affects each other counts twice."""
        if self.group is None:
            return len(self.sender)
        sizes = np.bincount(self.group)
        return int(sizes @ (sizes - 1))

    def among(self, unit_ids: np.ndarray, unit: np.ndarray, frame: np.ndarray) -> Neighbours:
        """The neighbours of rows in order of frame and unit. A unit that the graph lacks is alone."""
        node = look_up(unit_ids, self.ids)
        if self.group is None:
            return repeat_edges(self, node, unit, frame)
        group = np.where(node >= 0, np.append(self.group, 0)[node], len(self.ids) + np.arange(len(node)))
        return Neighbours.from_groups(combine(frame, group[unit]))

    @staticmethod
    def from_edges(
        edges: Any,
        *,
        directed: bool | None = None,
        edge_type: str | None = None,
        edge_weight: str | None = None,
    ) -> "Graph":
        """A table or list of pairs, whose second unit affects the first; or a .gal, .gwt or polygon file."""
        return _sources().from_edges(edges, directed, edge_type, edge_weight)

    @staticmethod
    def from_groups(units: Any, groups: Any = None) -> "Graph":
        """Units and their groups, or one mapping from unit to group. A unit with no group is alone."""
        return _sources().from_groups(units, groups)

    @staticmethod
    def from_points(
        units: Iterable[Any],
        points: Any,
        *,
        nearest: int | None = None,
        radius: Radius = None,
        lonlat: bool = False,
    ) -> "Graph":
        """`points` is units × 2. With `lonlat`, distances are in kilometres. Several radii make rings."""
        return _sources().from_points(units, points, nearest, radius, lonlat)

    @staticmethod
    def from_polygons(
        shapes: Any, *, graph_id: str | None = None, nearest: int | None = None, radius: Radius = None
    ) -> "Graph":
        """A polygon file or GeoDataFrame, with ids in `graph_id`. Shapes that touch are neighbours."""
        return _sources().maps.read_map(shapes, graph_id, nearest, radii(radius))

    @staticmethod
    def from_h3(cells: Iterable[Any], *, rings: int = 1) -> "Graph":
        return _sources().maps.link_cells(cells, rings)

    @staticmethod
    def from_scipy(matrix: Any, units: Iterable[Any], *, directed: bool | None = None) -> "Graph":
        """Entry (i, j) is the weight with which `units[j]` affects `units[i]`."""
        return _sources().from_scipy(matrix, units, directed)

    @staticmethod
    def from_libpysal(weights: Any) -> "Graph":
        """A libpysal Graph or W, with its weights."""
        return _sources().from_libpysal(weights)

    @staticmethod
    def from_networkx(
        network: Any, *, edge_type: str | None = None, edge_weight: str | None = None
    ) -> "Graph":
        """u → v means that u affects v. `edge_type` and `edge_weight` name attributes of the edges."""
        return _sources().from_networkx(network, edge_type, edge_weight)

    def to_arrays(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Numeric arrays and JSON-safe names, for `from_arrays`. Outlines are left out."""
        arrays = {
            name: np.ascontiguousarray(getattr(self, name), dtype)
            for name, dtype in _STORED.items()
            if getattr(self, name) is not None
        }
        return arrays, {"ids": self.ids.tolist(), "kinds": list(self.kinds), "lonlat": self.lonlat}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], names: Mapping[str, Any]) -> Self:
        """Checks everything, since the arrays come from a file."""
        try:
            fields: dict[str, Any] = {
                name: arrays[name].astype(dtype, casting="equiv")
                for name, dtype in _STORED.items()
                if name in arrays
            }
            ids, kinds = (
                np.array([str(name) for name in names["ids"]], object),
                tuple(map(str, names["kinds"])),
            )
            graph = cls(ids, **fields, kinds=kinds, lonlat=bool(names["lonlat"]), source="the stored graph")
        except (KeyError, TypeError):
            raise InputError(
                "The stored graph is damaged: a part is missing or has the wrong type."
            ) from None
        edges = graph.sender.size
        codes = [
            (graph.receiver, edges, len(ids)),
            (graph.sender, edges, len(ids)),
            (graph.kind, edges, len(kinds)),
            (graph.weight, edges, 1e30),
            (graph.group, len(ids), len(ids)),
        ]
        sound = all(
            values is None or (values.shape == (size,) and ((values >= 0) & (values < top)).all())
            for values, size, top in codes
        )
        if (
            not sound
            or len(set(ids)) < len(ids)
            or not 0 < len(kinds) <= limits.EDGE_TYPES
            or (graph.points is not None and graph.points.shape != (len(ids), 2))
        ):
            raise InputError("The stored graph is damaged: its edges do not fit its units.")
        return graph


def _sources() -> Any:
    from knockon.io.graphs import sources

    return sources


def repeat_edges(graph: Links, node: np.ndarray, unit: np.ndarray, frame: np.ndarray) -> Neighbours:
    """Repeats the graph in every frame, among the units present there. `node` is each unit's, or -1."""
    rows, units, kinds = len(unit), len(node), len(graph.kinds)
    unit_of = np.full(len(graph.ids), -1, np.int32)
    unit_of[node[node >= 0]] = np.flatnonzero(node >= 0)
    receiver, sender = unit_of[graph.receiver], unit_of[graph.sender]
    kept = (receiver >= 0) & (sender >= 0)
    once = Neighbours.from_edges(
        units, receiver[kept], sender[kept], graph.weight[kept], graph.kind[kept], kinds
    )
    pools = once.pool[unit].ravel()
    sizes = np.diff(once.members.indptr)[pools]
    limits.require(
        sizes.sum(dtype=np.int64),
        limits.ROW_EDGES,
        "edges over all episodes and steps",
        "Use fewer episodes or neighbours.",
    )
    members = once.members[pools]
    frames = int(frame[-1]) + 1
    if rows == frames * units:
        index = members.indices + np.repeat(np.repeat(frame * np.int32(units), kinds), sizes)
    else:
        base = frame.astype(np.int64) * units
        wanted = members.indices + np.repeat(np.repeat(base, kinds), sizes)
        index = np.searchsorted(base + unit, wanted).clip(max=rows - 1).astype(np.int32)
        members.data[(base + unit)[index] != wanted] = 0
    members = sparse.csr_array((members.data, index, members.indptr), shape=(rows * kinds, rows))
    members.eliminate_zeros()
    return Neighbours(members, np.arange(rows * kinds, dtype=np.int32).reshape(rows, kinds))
