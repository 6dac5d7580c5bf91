import pytest

from knockon import Graph, InputError, Log

geopandas, shapely = pytest.importorskip("geopandas"), pytest.importorskip("shapely")


@pytest.mark.parametrize(("crs", "lonlat"), [("EPSG:4326", True), ("EPSG:27700", False)])
@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".fgb"])
def test_map_formats(tmp_path, suffix, crs, lonlat):
    squares = [shapely.box(x, 0, x + 1, 1) for x in (0, 1, 5)]
    frame = geopandas.GeoDataFrame({"code": ["03", "01", "02"], "area": 1}, geometry=squares, crs=crs)
    frame.to_file(path := tmp_path / f"map{suffix}")
    graph = Graph.from_edges(path)
    assert graph.ids.tolist() == ["01", "02", "03"]
    assert (graph.receiver.tolist(), graph.sender.tolist()) == ([0, 2], [2, 0])
    assert (graph.points[:, 0].tolist(), graph.lonlat) == ([1.5, 5.5, 0.5], lonlat)


@pytest.mark.parametrize("name", ["map.shp", "map.gpkg"])
def test_a_damaged_map_is_named(tmp_path, name):
    (tmp_path / name).write_text("zone,neighbour\n1,2\n")
    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        Graph.from_edges(tmp_path / name)


def squares(gap=0.0, crs="EPSG:32618", **properties):
    """Sixteen of a kilometre each, in New York."""
    corners = [(585_000 + 1000 * (at % 4), 4_510_000 + 1000 * (at // 4)) for at in range(16)]
    shapes = [shapely.box(x, y, x + 1000 - gap, y + 1000 - gap) for x, y in corners]
    return geopandas.GeoDataFrame(
        properties or {"tract": range(1, 17)}, geometry=shapes, crs="EPSG:32618"
    ).to_crs(crs)


def joined(shapes, **options):
    table = {"zone": range(1, 17), "a": [0, 1] * 8, "y": range(16)}
    return Log.from_table(
        table, unit="zone", action="a", outcome="y", covariates=[], graph=shapes, **options
    ).graph


def test_which_property_holds_the_ids():
    ids, other = range(1, 17), range(16, 0, -1)
    for unclear in (squares(code=ids, rank=other), squares(code=ids, FID=range(16)), squares(OBJECTID=ids)):
        with pytest.raises(InputError, match="graph_id"):
            joined(unclear)
    for clear in (squares(code=ids, OBJECTID=ids, people=range(101, 117)), squares(Zone=ids, rank=other)):
        assert joined(clear).points[0].tolist() == [585_500, 4_510_500]
    assert joined(squares(zone=ids, rank=other).set_index("zone")).points[0, 0] == 585_500


@pytest.mark.parametrize("crs", ["EPSG:32618", "EPSG:4326"])
def test_borders_that_miss_by_a_hair_touch_and_those_across_a_street_do_not(crs):
    assert [Graph.from_polygons(squares(gap, crs)).edges for gap in (0, 0.2, 15)] == [84, 84, 0]


def test_geoparquet(tmp_path):
    squares().to_parquet(tmp_path / "map.parquet")
    assert Graph.from_edges(tmp_path / "map.parquet").edges == 84
    assert joined(tmp_path / "map.parquet", radius=1100).edges == 48


def test_the_date_line():
    boxes = {"west": (178, 0, 180, 1), "east": (-180, 0, -178, 1), "far": (0, 1, 1, 2)}
    shapes = [shapely.box(*each) for each in boxes.values()] + [shapely.box(179, 1, -179, 2)]
    graph = Graph.from_polygons(
        geopandas.GeoDataFrame({"name": [*boxes, "across"]}, geometry=shapes, crs=4326)
    )
    assert (graph.edges, set(graph.ids[graph.sender])) == (6, {"west", "east", "across"})


@pytest.mark.parametrize("crs", ["EPSG:32618", "EPSG:4326", "EPSG:2263", "EPSG:3857"])
def test_a_radius_means_the_same_on_any_map(crs):
    assert [
        Graph.from_polygons(squares(crs=crs), radius=each).edges for each in ("1100m", "1.1 km", "0.7mi")
    ] == [48] * 3


@pytest.mark.parametrize(
    ("crs", "radius", "cause"),
    [
        ("EPSG:32618", 1.1, "No unit"),
        ("EPSG:4326", 1100, "Every unit"),
        ("EPSG:2263", 1100, "true metres"),
        ("EPSG:3857", 1100, "true metres"),
    ],
)
def test_a_radius_in_a_doubtful_unit(crs, radius, cause):
    with pytest.raises(InputError, match=cause):
        Graph.from_polygons(squares(crs=crs), radius=radius)
