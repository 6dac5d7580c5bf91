import json
import sys

import numpy as np
import pytest
from scipy import sparse

from knockon import Graph, InputError, Log


def pairs(graph):
    return set(zip(graph.ids[graph.receiver], graph.ids[graph.sender], strict=True))


def logged(units, columns=None, **roles):
    table = {"u": units, "a": np.arange(len(units)) % 2, "y": np.arange(len(units))} | (columns or {})
    return Log.from_table(table, unit="u", action="a", outcome="y", covariates=[], **roles)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("plain.csv", "unit,neighbour\n01001,02\n02,3\n"),
        ("bare.csv", "01001,02\n02,3\n"),
        ("loops.csv", "unit,neighbour\n01001,02\n3,3\n01001,02\n02,3\n"),
        ("titled.csv", "Borders\n\nFrom;To\r\n01001;02\r\n;\r\n02;3\r\n"),
        ("details.csv", "Exported,today\nBy,planning\n\nunit,neighbour\n01001,02\n02,3\n"),
        ("indexed.csv", ",unit,neighbour\n0,01001,02\n1,02,3\n"),
        ("snap.txt", "# a directed graph\n01001 02\n02 3\n"),
        ("list.gal", "0 3 map id\n01001 1\n02\n3 0\n\n02 1\n3\n"),
        ("list.GWT", "0 3 map id\n01001 02 1.5\n02 3 2\n"),
    ],
)
def test_graph_files_keep_ids_as_typed(tmp_path, name, text):
    (tmp_path / name).write_text(text, newline="")
    graph = Graph.from_edges(tmp_path / name, directed=True)
    assert (pairs(graph), graph.edges) == ({("01001", "02"), ("02", "3")}, 2)


def test_one_way_edges_need_a_decision():
    with pytest.raises(InputError, match=r"1 of 3 edges.*--directed"):
        Graph.from_edges([(1, 2), (2, 1), (2, 3)])
    assert Graph.from_edges([(1, 2), (2, 1), (2, 3)], directed=False).edges == 4


def test_neighbours_match_a_plain_loop_when_units_are_absent():
    rng = np.random.default_rng(0)
    ends = np.argwhere((rng.random((8, 8)) < 0.4) & ~np.eye(8, dtype=bool))
    edges = {
        "to": ends[:, 0],
        "from": ends[:, 1],
        "k": rng.integers(2, size=len(ends)),
        "w": rng.random(len(ends)),
    }
    graph = Graph.from_edges(edges, directed=True, edge_type="k", edge_weight="w")
    for count in (30, 40):
        day, unit = np.divmod(rng.permutation(40)[:count], 8)
        log = logged(unit, {"d": day}, episode="d", graph=graph)
        expected = np.zeros((count, 2))
        for to, sender, kind, weight in zip(*edges.values(), strict=True):
            for row in np.flatnonzero(unit == to):
                expected[row, kind] += weight * np.flatnonzero((unit == sender) & (day == day[row])).sum()
        np.testing.assert_allclose(
            log.neighbours.total(log.outcome[:, None])[..., 0], expected[log.position], rtol=1e-6
        )


def test_ids_are_matched_across_spellings_or_refused():
    log = logged(["007", "8"], graph=Graph.from_edges([("7.0", "8.0")], directed=False))
    assert log.neighbours.degree.ravel().tolist() == [1, 1]
    assert "'007' with '7'" in log.notes[0]
    with pytest.raises(InputError, match="Only 1 of the table's 4 units"):
        logged([1, 2, 3, 4], graph=[(4, 5), (6, 7)], directed=False)


def test_no_edges_is_no_graph(tmp_path):
    (tmp_path / "edges.csv").write_text("unit,neighbour\n")
    for graph in (tmp_path / "edges.csv", [], [(1, 1)]):
        assert logged([1, 2], graph=graph).neighbours.kinds == 0


def test_hubs_and_groups_cost_their_edges():
    size = 100_001
    star = {"unit": np.zeros(size - 1, int), "neighbour": np.arange(1, size)}
    assert logged(np.arange(size), graph=star, directed=False).neighbours.members.nnz == 2 * (size - 1)
    near = logged(np.arange(size), {"g": np.zeros(size)}, group="g").neighbours
    assert (near.members.nnz, near.degree[0, 0]) == (size, size - 1)


def test_points():
    assert Graph.from_points(range(5), np.zeros((5, 2)), nearest=2).edges == 10
    rings = Graph.from_points("abc", [[0, 0], [1, 0], [3, 0]], radius=[1, 2])
    assert (rings.kinds, rings.kind.tolist()) == (("up to 1", "up to 2"), [0, 0, 1, 1])
    # Two degrees of longitude across the date line, at 60° north, are 111.2 km.
    places = {"units": "ab", "points": [[179, 60], [-179, 60]], "lonlat": True}
    assert [Graph.from_points(**places, radius=km).edges for km in (111, 112)] == [0, 2]
    with pytest.raises(InputError, match="Too many edges"):
        Graph.from_points(range(15_000), np.arange(30_000).reshape(-1, 2), radius=1e9)


def test_moving_units_get_new_neighbours():
    columns = {"d": [1, 1, 1, 2, 2, 2], "east": [0, 1, 9, 0, 8, 9], "north": [0] * 6}
    log = logged([1, 2, 3] * 2, columns, episode="d", coords="east,north", radius=2)
    assert log.neighbours.degree.ravel().tolist() == [1, 1, 0, 0, 1, 1]


def test_library_objects_agree_on_direction():
    networkx, libpysal = pytest.importorskip("networkx"), pytest.importorskip("libpysal")
    weights = libpysal.weights.W({"b": ["a"], "a": []}, silence_warnings=True)
    graphs = [
        Graph.from_networkx(networkx.DiGraph([("a", "b")])),
        Graph.from_scipy(sparse.csr_array([[0, 1], [0, 0]]), ["b", "a"], directed=True),
        Graph.from_libpysal(weights),
        Graph.from_libpysal(libpysal.graph.Graph.from_W(weights)),
    ]
    assert [pairs(graph) for graph in graphs] == [{("b", "a")}] * 4


def test_polygons_that_touch(tmp_path):
    pytest.importorskip("geopandas")
    features = [
        {
            "type": "Feature",
            "properties": {"code": code, "area": 1},
            "geometry": {
                "type": "Polygon",
                "coordinates": [[[x, 0], [x + 1, 0], [x + 1, 1], [x, 1], [x, 0]]],
            },
        }
        for code, x in (("03", 0), ("01", 1), ("02", 5))
    ]
    (tmp_path / "map.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    graph = logged(["01", "02", "03"], graph=tmp_path / "map.geojson").graph
    assert pairs(graph) == {("01", "03"), ("03", "01")}
    assert graph.points[:, 0].tolist() == [1.5, 5.5, 0.5]


def test_h3_cells(monkeypatch):
    cells = pytest.importorskip("h3").grid_disk("8928308280fffff", 1)
    assert logged(cells, graph="h3").graph.edges == 24
    assert Graph.from_h3(cells, rings=2).edges == 42
    monkeypatch.setitem(sys.modules, "h3", None)
    with pytest.raises(InputError, match=r"knockon\[geo\]"):
        Graph.from_h3(cells)


def test_arrays_round_trip_and_damage_is_found():
    graph = Graph.from_points("abc", [[0, 0], [1, 0], [3, 0]], nearest=1)
    arrays, names = graph.to_arrays()
    assert pairs(Graph.from_arrays(arrays, json.loads(json.dumps(names)))) == {
        ("a", "b"),
        ("b", "a"),
        ("c", "b"),
    }
    with pytest.raises(InputError, match="damaged"):
        Graph.from_arrays(arrays | {"sender": arrays["sender"] + 3}, names)


@pytest.mark.parametrize(
    ("name", "units", "edges"),
    [
        ("columbus.gal", 49, 236),
        ("columbus.json", 49, 236),
        ("states48.gal", 48, 214),
        ("sids2.gal", 100, 462),
        ("10740_queen.gal", 195, 1212),
        ("baltim_k4.gwt", 211, 844),
        ("juvenile.gwt", 168, 2802),
    ],
)
def test_published_neighbour_files(real_data, name, units, edges):
    path = real_data / "neighbour_files" / name
    graph = Graph.from_polygons(path, graph_id="POLYID") if path.suffix == ".json" else Graph.from_edges(path)
    assert (len(graph.ids), graph.edges) == (units, edges)


def test_point_file_and_census_layout(real_data):
    folder = real_data / "neighbour_files"
    assert Graph.from_polygons(folder / "baltimore.geojson", graph_id="station", nearest=4).edges == 844
    with pytest.raises(InputError, match="one edge a row"):
        Graph.from_edges(folder / "county_adjacency.txt")


@pytest.mark.parametrize(
    ("first", "units"), [(0, range(1, 21)), (1, range(20)), (1, [*range(1, 10), *range(12, 23)])]
)
def test_row_numbers_are_not_ids(first, units):
    chain = [(at + first, at + first + 1) for at in range(19)]
    for graph in (chain, Graph.from_edges(chain, directed=False)):
        with pytest.raises(InputError, match="like row numbers"):
            logged(list(units), graph=graph, directed=False)
    assert logged(np.arange(12) + first, graph=chain, directed=False).neighbours.linked


def test_a_column_for_each_friend(tmp_path):
    (tmp_path / "friends.csv").write_text("pupil,Friend 1,Friend 2,Friend 3,age\na,b,c,,9\nb,a,,,9\nc,,,,8\n")
    graph = Graph.from_edges(tmp_path / "friends.csv", directed=True)
    assert (pairs(graph), len(graph.ids)) == ({("a", "b"), ("a", "c"), ("b", "a")}, 3)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("pupil,best,other\n1,2,3\n2,3,4\n3,4,1\n4,1,2\n", "'other' also seems to hold ids"),
        ("edge,source,target\n1,2,3\n2,3,4\n3,4,1\n4,1,2\n", "'target' also seems to hold ids"),
        ("pupil,friends\n1,2\n2,1 3\n3,1\n", "several neighbours"),
        ("id,a,b,c,d\na,0,1,0,0\nb,1,0,1,0\nc,0,1,0,1\nd,0,0,1,0\n", "matrix"),
    ],
)
def test_tables_that_are_no_edge_list(tmp_path, text, cause):
    (tmp_path / "edges.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        Graph.from_edges(tmp_path / "edges.csv", directed=True)


def test_degrees_in_the_wrong_role():
    columns = {"lon": [2.3, 2.4], "Latitude": [48.8, 48.9]}
    for roles, cause in (
        ({"lonlat": "Latitude,lon"}, "longitude first"),
        ({"coords": "lon,Latitude"}, "`lonlat`"),
    ):
        with pytest.raises(InputError, match=cause):
            logged([1, 2], columns, nearest=1, **roles)
