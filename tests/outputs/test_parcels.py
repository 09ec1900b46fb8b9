"""`--parcels`, against GDAL's rasteriser and NumPy."""

import csv
import json

import geopandas
import numpy as np
import pandas
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from products import scl, sentinel2
from rasterio.features import rasterize
from support import GRID, assert_refused, batch, invoke, make_cube, read_map, room_for, settled, write_raster

import kmr

pytestmark = pytest.mark.usefixtures("many_blocks")


def box(left, top, right, bottom):
    return shapely.box(500000 + 30 * left, 4000000 - 30 * bottom, 500000 + 30 * right, 4000000 - 30 * top)


def frame_of(shapes, **columns):
    return geopandas.GeoDataFrame(columns, geometry=list(shapes), crs=GRID["crs"])


@settings(max_examples=20)
@given(st.integers(0, 999), st.integers(1, 25))
def test_each_parcel_is_measured_whole_even_where_they_overlap(tmp_path_factory, seed, count):
    random, cube = np.random.default_rng(seed), make_cube(3)
    corners = random.uniform((-5, -5), (55, 45), (count, 2, 1, 2)) + random.normal(0, 5, (count, 2, 5, 2))
    hulls = shapely.convex_hull(shapely.multipoints(corners * (30, -30) + (500000, 4000000)))
    shapes = np.where(random.random(count) < 0.3, shapely.union(*hulls.T), shapely.difference(*hulls.T))
    shapes, valid = np.append(shapes, box(1, 1, 4, 4)), random.random((40, 50)) > 0.1
    scene = write_raster(tmp_path_factory.mktemp("parcels") / "a.tif", cube)
    result = kmr.segment(scene, parcels=frame_of(shapes), mask=valid, band_stats=True)
    np.testing.assert_array_equal(result.classes, kmr.segment(scene, mask=valid).classes)
    found, expected_map = result.to_geopandas(), np.zeros((40, 50))
    for shape, row in zip(shapes, found.to_dict("records"), strict=True):
        inside = rasterize([shape], (40, 50), transform=GRID["transform"]) > 0 if shape.area else valid & False
        own = inside & valid
        assert (row["pixels"], row["status"] == "mapped") == (own.sum(), own.any())
        if own.any():
            votes = np.bincount(result.classes[own])
            expected = (
                votes.argmax(),
                votes.max() / own.sum(),
                own.sum() / inside.sum(),
                900 * own.sum(),
                cube[1][own].std(),
            )
            assert [row[key] for key in ("class", "purity", "clear_share", "area", "std_b2")] == pytest.approx(expected)
            expected_map[own] = np.nan_to_num(row["region"])
    np.testing.assert_array_equal(result.regions, expected_map)
    ids = result.regions[result.regions > 0]
    assert list(dict.fromkeys(ids.tolist())) == list(range(1, result.summary["regions"] + 1))


@pytest.fixture
def parcels():
    shapes = [
        box(10, 10, 20, 15),
        box(5.1, 5.1, 5.3, 5.3),
        box(70, 0, 80, 9),
        box(0, 30, 9, 40),
        None,
        box(45, 0, 60, 5),
    ]
    owners = ["=cmd()", "Zoë", 'a, "b"', None, "e", "f"]
    return frame_of(shapes, Code=[f"00{n}" for n in range(6)], owner=owners, area=np.arange(6) / 2)


@pytest.mark.parametrize(("suffix", "crs"), [("gpkg", 4326), ("shp", 32633), ("geojson", 4326), ("csv", 32633)])
def test_each_keeps_its_row_geometry_and_attributes(scene, tmp_path, out, parcels, suffix, crs):
    parcels, path = parcels.to_crs(crs), tmp_path / f"fields.{suffix}"
    parcels.to_csv(path, index=False) if suffix == "csv" else parcels.to_file(path)
    mask = write_raster(tmp_path / "mask.tif", (np.indices((40, 50))[0] < 30).astype("uint8"))
    run = invoke("segment", scene, "--parcels", path, "--field", "code", "--mask", mask, "--preview", "-o", out)
    assert "parcels: 2 mapped, 1 clouded or nodata, 1 too small, 1 outside, 1 no polygon" in run.stderr
    found, rows = (
        geopandas.read_file(out / "scene_regions.gpkg"),
        list(csv.DictReader((out / "scene_regions.csv").open(encoding="utf-8"))),
    )
    statuses = ["mapped", "too small", "outside", "clouded or nodata", "no polygon", "mapped"]
    assert found.status.tolist() == [row["status"] for row in rows] == statuses
    assert found.parcel.tolist() == found.Code.tolist() == parcels.Code.tolist()
    assert found.crs == parcels.crs and found.normalize().geom_equals_exact(parcels.normalize(), 1e-9).sum() == 5
    assert found.pixels.tolist() == [50, 0, 0, 0, 0, 25] and found["class"].isna().sum() == 4
    assert found.parcel_area.astype(float).tolist() == parcels["area"].tolist()
    assert [row["owner"] for row in rows[:3]] == ["'=cmd()", "Zoë", 'a, "b"'] and rows[1]["class"] == ""
    assert (read_map(out / "scene_regions.tif")[10:15, 10:20] == found.region[0]).all()


def test_names_threads_and_memory(scene, parcels, out):
    model = kmr.legend(kmr.fit(scene, k=1, reject=False), name={1: "land"})
    first = kmr.apply(model, scene, out, parcels=parcels, table=True, threads=1)
    with room_for(0), pytest.MonkeyPatch.context() as patch:
        patch.setattr("kmr.engine.store.SpillingStore.require", lambda *_: None)
        second = kmr.apply(model, scene, parcels=parcels, threads=3)
    pandas.testing.assert_frame_equal(first.to_geopandas(), second.to_geopandas())
    assert pandas.read_csv(out / "scene_regions.csv").name.dropna().tolist() == ["land"] * 3
    assert not (out / "scene_regions.gpkg").exists()


def test_a_batch_follows_its_parcels_and_a_clouded_scene_keeps_them(tmp_path, out):
    product = sentinel2(tmp_path / "in", clouds=np.full_like(scl(), 9))
    where = kmr.info(product, clouds="keep")
    x, y = where["transform"][2], where["transform"][5]
    fields = geopandas.GeoDataFrame(geometry=[shapely.box(x + 50, y - 150, x + 150, y - 50)], crs=where["crs"])
    for expected in ("clouded", "skipped", "clouded"):
        if expected == "clouded":
            fields.to_file(tmp_path / "fields.gpkg")
            settled(tmp_path / "fields.gpkg")
        assert set(batch(tmp_path / "in", "--parcels", tmp_path / "fields.gpkg", "-o", out).values()) == {expected}
    assert pandas.read_csv(next(out.glob("*_regions.csv"))).status.tolist() == ["clouded or nodata"]
    assert json.loads(next(out.glob("*_summary.json")).read_text("utf-8"))["regions"] == 0


def test_wrong_parcels(scene, parcels, tmp_path, out):
    parcels.to_file(path := tmp_path / "fields.gpkg")
    assert_refused(invoke("segment", scene, "--parcels", path, "--field", "id", "-o", out), 1, "Code, owner")
    assert_refused(invoke("segment", scene, "--parcels", path, "--merge", "auto", "-o", out), 2, "--merge")
    assert_refused(invoke("segment", scene, "--field", "id", "-o", out), 2, "--parcels")
    parcels[:1].assign(geometry=parcels.centroid).to_file(path := tmp_path / "points.gpkg")
    assert_refused(invoke("segment", scene, "--parcels", path, "-o", out), 1, "no polygon")
