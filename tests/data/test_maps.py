import pytest

from knockon import Graph, InputError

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
