"""Areas and references in the forms that users bring, against shapely and pyproj."""

import json
import shutil
import zipfile
from unittest import mock

import geopandas
import numpy as np
import openpyxl
import pandas
import pyogrio
import pyproj
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.features import rasterize
from rasterio.transform import from_origin
from support import GRID, assert_refused, batch, invoke, make_cube, write_raster

import kmr
from kmr.sources.grid import Georeference, Grid
from kmr.sources.readers.polygons import PolygonReader
from kmr.sources.readers.reader import Handles, Window
from kmr.sources.vectors.placing import as_outlines

ROWS, COLS = np.mgrid[:40, :50] + 0.5
WEST, EAST = shapely.box(2, 3, 20, 13), shapely.box(30, 20, 45, 38)
IN_BOTH = shapely.contains_xy(WEST | EAST, COLS, ROWS).sum()
LABELS = ["forêt", "water", "crop", "forêt"]
SPOTS = shapely.points([(3.5, 4.5), (14.5, 4.5), (25.5, 30.5), (4.5, 35.5)])


def frame(shapes, crs=4326, **columns):
    """From shapes in the scene's columns and rows."""
    placed = shapely.transform(np.array(shapes), lambda points: np.column_stack(GRID["transform"] * points.T))
    return geopandas.GeoDataFrame(columns, geometry=placed, crs=GRID["crs"]).to_crs(crs)


def zipped(path, folder):
    """As a Mac packs a folder."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for file in filter(lambda each: each.is_file(), folder.rglob("*")):
            archive.write(file, f"my farm/{file.relative_to(folder)}")
            archive.writestr(f"__MACOSX/my farm/._{file.name}", "resource fork")
        archive.writestr("my farm/README.txt", "x and y are in metres")
    return path


def save(features, folder, name):
    (folder / "parts").mkdir(exist_ok=True)
    if name.endswith(".zip"):
        save(features, folder / "parts", name.removesuffix(".zip"))
        return zipped(folder / name, folder / "parts")
    if name.endswith(".csv"):
        features.to_csv(folder / name)
    else:
        drivers = {"kml": "LIBKML", "kmz": "LIBKML", "gdb": "OpenFileGDB"}
        features.to_file(folder / name, driver=drivers.get(name[-3:]))
    return folder / name


def pixels_in(scene, area):
    return kmr.info(scene, aoi=area)["valid_pixels"]


FORMS = ["a.gpkg", "a.shp", "a.geojson", "a.kml", "a.kmz", "a.gdb", "a.fgb", "a.csv", "a.shp.zip", "a.gdb.zip"]


@pytest.mark.parametrize("name", FORMS)
def test_an_area_in_any_form(tmp_path, scene, name):
    assert pixels_in(scene, save(frame([WEST, EAST], site=["a", "b"]), tmp_path, name)) == IN_BOTH


def test_an_area_in_memory(scene, out):
    features = frame([WEST, EAST])
    for area in (features, features.geometry, features.to_crs(GRID["crs"]).union_all(), features.union_all()):
        assert pixels_in(scene, area) == IN_BOTH
    recorded = [kmr.segment(scene, aoi=area).summary["options"]["aoi"] for area in (features, features[:1])]
    assert recorded[0] != recorded[1]
    with pytest.raises(kmr.UsageError, match="GeoDataFrame"):
        kmr.segment(scene, aoi=[1, 2])


def test_layers(tmp_path, scene):
    for name, driver in (("a.gpkg", "GPKG"), ("a.kml", "LIBKML")):
        for layer, shapes in (("gates", SPOTS), ("west", [WEST]), ("east", [EAST])):
            frame(shapes).to_file(tmp_path / name, layer=layer, driver=driver, mode="a")
    assert pixels_in(scene, tmp_path / "a.kml") == IN_BOTH
    assert_refused(invoke("info", scene, "--aoi", tmp_path / "a.gpkg"), 1, "several layers (west, east)", "a.gpkg:west")
    assert pixels_in(scene, f"{tmp_path}/a.gpkg:East") == pixels_in(scene, f"{tmp_path}/a.gpkg|layername=east") == 270
    assert_refused(invoke("info", scene, "--aoi", f"{tmp_path}/a.gpkg:north"), 1, "no layer north")


def test_a_boundary_walked_with_a_gps(tmp_path, scene):
    track = shapely.MultiLineString([[(2, 3), (20, 3), (20, 13), (2, 13), (2, 3.3)]])
    frame([track]).to_file(tmp_path / "a.gpx", layer="tracks")
    assert pixels_in(scene, tmp_path / "a.gpx") == 180
    assert_refused(invoke("info", scene, "--aoi", save(frame(SPOTS), tmp_path, "b.gpkg")), 1, "no polygon")


@pytest.mark.parametrize("crs", [4326, 32633])
def test_rings_that_cross_themselves(scene, crs):
    bowtie = shapely.Polygon([(0, 0), (40, 0), (0, 20), (40, 20)])
    halves = shapely.Polygon([(0, 0), (40, 0), (20, 10)]) | shapely.Polygon([(0, 20), (40, 20), (20, 10)])
    assert pixels_in(scene, frame([bowtie, EAST], crs)) == shapely.contains_xy(halves | EAST, COLS, ROWS).sum()


@given(st.integers(0, 999), st.sampled_from([1, 50, 1 << 17]))
def test_polygons_cover_the_pixels_that_gdal_gives_them(seed, crossings):
    random, grid = np.random.default_rng(seed), Grid(40, 50, Georeference(**GRID))
    blobs = [shapely.MultiPoint(random.uniform(-9, 59, (5, 2))).convex_hull for _ in range(random.integers(1, 6))]
    shapes = frame(shapely.get_parts([blob - blob.centroid.buffer(3) for blob in blobs]), GRID["crs"]).geometry.values
    expected = rasterize(zip(shapes, range(1, 99), strict=False), (40, 50), transform=GRID["transform"])
    reader = PolygonReader(as_outlines(np.array(shapes)), grid, np.arange(len(shapes)) + 1)
    with mock.patch("kmr.sources.readers.polygons._MOST_CROSSINGS", crossings):
        found = reader.fetch(Window((0,), range(3, 38), range(7, 44)), Handles())
    np.testing.assert_array_equal(found[0], expected[3:38, 7:44])


PLACES = {
    "utm": ("EPSG:32633", from_origin(500000, 4000000, 30, 30)),
    "antimeridian": ("EPSG:32760", from_origin(818500, 8141000, 30, 30)),
    "pole": ("EPSG:3031", from_origin(-250_000, 200_000, 10_000, 10_000)),
    "to 360": ("EPSG:4326", from_origin(0, 80, 7.2, 4)),
    "across 180": ("EPSG:4326", from_origin(170, 10, 0.4, 0.4)),
    "world": ("EPSG:3857", from_origin(-20037508, 16e6, 801500.32, 8e5)),
}


@settings(max_examples=80)
@given(st.sampled_from(sorted(PLACES)), st.integers(0, 999))
def test_an_area_in_degrees_keeps_the_pixels_within_it_anywhere(tmp_path, place, seed):
    crs, transform = PLACES[place]
    scene = write_raster(tmp_path / "a.tif", make_cube(), crs=crs, transform=transform)
    lons, lats = pyproj.Transformer.from_crs(crs, 4326, always_xy=True).transform(*transform * (COLS, ROWS))
    lons, random = (lons + 180) % 360 - 180, np.random.default_rng(seed)
    row, col = random.integers(5, 35, 2)
    wide, tall = (
        random.uniform(0.2, 0.4) * min(100, np.ptp(np.unwrap(each[row], period=360))) for each in (lons, lons)
    )
    tall = min(tall, 0.3 * np.ptp(lats))
    x, y = lons[row, col], lats[row, col]
    near = [shapely.box(x - wide + turn, y - tall, x + wide + turn, y + tall) for turn in (-360, 0, 360)]
    area = shapely.MultiPolygon([*near, shapely.box(103.7, -48.4, 103.8, -48.3)]) & shapely.box(-180, -90, 180, 90)
    expected = shapely.contains_xy(area, lons, lats).sum()
    assert pixels_in(scene, geopandas.GeoSeries([area], crs=4326)) == pytest.approx(expected, abs=1)
    assert pixels_in(scene, geopandas.GeoSeries([shapely.box(-180, -90, 180, 90)], crs=4326)) == 2000


def test_a_ring_that_jumps_the_antimeridian(tmp_path):
    crs, transform = PLACES["antimeridian"]
    scene = write_raster(tmp_path / "a.tif", make_cube(), crs=crs, transform=transform)
    area = geopandas.GeoSeries([shapely.box(818500, 8140400, 820000, 8141000)], crs=crs).to_crs(4326)
    assert area.total_bounds[0] < -179 and area.total_bounds[2] > 179
    assert pixels_in(scene, area) == 1000
    assert pixels_in(scene, geopandas.GeoSeries([shapely.box(-179.999, -60, 179.999, 80)], crs=4326)) > 1500


def test_an_area_in_a_projection_of_its_own_on_a_global_scene(tmp_path):
    scene = write_raster(tmp_path / "a.tif", make_cube(), crs=4326, transform=PLACES["to 360"][1])
    area = geopandas.GeoSeries([shapely.box(-2e6, 1e6, 2e6, 3e6)], crs=5070)
    xs, ys = pyproj.Transformer.from_crs(4326, 5070, always_xy=True).transform(*PLACES["to 360"][1] * (COLS, ROWS))
    assert pixels_in(scene, area) == shapely.contains_xy(area[0], xs, ys).sum() > 20


def test_only_a_scene_that_surely_lies_elsewhere_is_passed_over(tmp_path, scene, out):
    def status(features):
        features.to_file(tmp_path / "a.gpkg")
        (found,) = json.loads(invoke("batch", scene, "-o", out, "--aoi", tmp_path / "a.gpkg", "--json").stdout)[
            "scenes"
        ]
        return f"{found['status']}: {found['message']}"

    around_a_corner = shapely.Polygon([(-9, -9), (30, -9), (30, -1), (-1, -1), (-1, 30), (-9, 30)])
    assert status(frame([around_a_corner])).startswith("outside")
    assert status(geopandas.GeoSeries([shapely.box(1e5, 1e6, 2e5, 2e6)], crs=32718)).startswith("outside")
    swapped = frame([WEST]).geometry.transform(lambda points: points[:, ::-1])
    for features, cause in [
        (swapped, "swapped"),
        (frame([shapely.box(5.1, 5.1, 5.3, 5.3)]), "too small"),
        (frame([WEST], 3857).set_crs(None, allow_override=True), "states no CRS"),
    ]:
        assert status(features).startswith("failed") and cause in status(features)
    assert batch(scene, "-o", out, "--bounds", "15 36 15.1 36.2", status=1) == {"scene.tif": "failed"}


@pytest.mark.parametrize("name", ["a.shp", "a.geojson", "a.gpkg", "a.fgb", "a.kml", "a.shp.zip"])
def test_a_truncated_area_is_refused(tmp_path, scene, name):
    path = save(frame([shapely.Point(col, 20).buffer(3) for col in range(50)]), tmp_path, name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 9 // 10])
    assert_refused(invoke("info", scene, "--aoi", path), 1, name)


def test_a_shapefiles_crs_is_among_the_inputs(tmp_path, scene):
    area = save(frame([WEST]), tmp_path, "a.shp")
    assert tmp_path / "a.prj" in map(type(area), kmr.info(scene, aoi=area)["files"])


@pytest.fixture
def classes(tmp_path):
    values = np.full((40, 50), 1, "uint8")
    values[:20, 10:], values[20:, 10:] = 2, 3
    names = json.dumps(["", "forêt", "water", "crop"])
    return write_raster(tmp_path / "classes.tif", values, lambda file: file.update_tags(1, CLASS_NAMES=names))


def assert_all_right(classes, reference, **settings):
    scores = kmr.evaluate(classes, reference=reference, **settings)
    assert (scores["compared"], scores["overall_accuracy"], scores["labels"]) == (4, 1, ["crop", "forêt", "water"])
    return scores


@pytest.mark.parametrize("name", FORMS)
def test_points_in_any_form(tmp_path, classes, name):
    assert_all_right(classes, save(frame(SPOTS, name=list("abcd"), label=LABELS), tmp_path, name))


def test_waypoints_folders_and_frames(tmp_path, classes):
    features = frame(SPOTS, name=LABELS)
    features.to_file(tmp_path / "a.gpx", layer="waypoints")
    assert_all_right(classes, tmp_path / "a.gpx")
    for label, own in features.groupby("name"):
        own[["geometry"]].to_file(tmp_path / "a.kml", layer=label, driver="LIBKML", mode="a")
    assert_all_right(classes, tmp_path / "a.kml", field="folder")
    assert_all_right(classes, features)
    assert_all_right(
        classes, pandas.DataFrame({"lat": features.geometry.y, "lon": features.geometry.x, "cover": LABELS})
    )


def test_the_layer_with_labels_is_the_reference(tmp_path, classes):
    frame([WEST], owner=["a"], year=[1]).to_file(tmp_path / "a.gpkg", layer="boundary")
    frame(SPOTS, label=LABELS).to_file(tmp_path / "a.gpkg", layer="plots")
    assert_all_right(classes, tmp_path / "a.gpkg")


def test_a_spreadsheet(tmp_path, classes):
    book, places = openpyxl.Workbook(), frame(SPOTS).get_coordinates().values
    book.active.append(["Notes on the survey"])
    sheet = book.create_sheet("Plots")
    rows = [[None, n, y, x, label] for n, ((x, y), label) in enumerate(zip(places, LABELS, strict=True))]
    heading = [None, "Plot", "Latitude (°)", "Longitude (°)", "Class"]
    for row in (["Survey"], [], heading, *rows[:2], [], *rows[2:], [None, 9, None, None, "crop"], ["Total", 5]):
        sheet.append(row)
    book.save(tmp_path / "a.xlsx")
    assert assert_all_right(classes, tmp_path / "a.xlsx")["unlocated"] == 1


@pytest.mark.parametrize(
    ("heading", "row", "more"),
    [
        ("OBJECTID,POINT_X,POINT_Y,class", "{n},{x},{y},{label}", ""),
        ('class,y,x,""', "{label},{y},{x},{n}", ""),
        ("X,Y,id,class", "{lon},{lat},{n},{label}", ""),
        ("plot,xcoord,ycoord,class", "#{n},{x},{y},{label}", "# checked, twice\nTotal,,,4"),
        ("x,y,class,note", "{x},{y},{label},dry; flat; level", ""),
        ("x,y,note,class", '{x},{y},5" deep,{label}', "x,y,note,class"),
        ('"","lon","lat","class"', '"{n}",{lon},{lat},"{label}"', '"8",15.001,36.14,NA\n"9",NA,NA,"crop"'),
        ("decimalLatitude|decimalLongitude|class", "{lat}|{lon}|{label}", "36.14|15.001|#N/A"),
        ("  x   y   class", "  {x}   {y}  {label} ", ""),
        ("Plots in x and y\nsep=;\nWKT;class", "POINT Z ({x} {y} 7);{label}", ";crop"),
        ("system:index,class,.geo", '{n},{label},"{{""type"":""Point"",""coordinates"":[{lon},{lat}]}}"', ""),
        ("x,y,class", "{x},{y},{label}", "500100,3999900,-9999999"),
    ],
)
def test_tables_as_people_and_programs_write_them(tmp_path, classes, heading, row, more):
    places = zip(*(frame(SPOTS, crs).get_coordinates().values for crs in (32633, 4326)), LABELS, strict=True)
    rows = [
        row.format(n=n, x=x, y=y, lon=lon, lat=lat, label=label) for n, ((x, y), (lon, lat), label) in enumerate(places)
    ]
    (tmp_path / "a.csv").write_text("\n".join([heading, *rows, more]), encoding="utf-8")
    assert_all_right(classes, tmp_path / "a.csv", unlabelled=-9999999)


def test_a_quote_that_is_never_closed_swallows_no_rows(tmp_path, classes):
    (tmp_path / "a.csv").write_text('x,y,class\n500100,3999900,crop\n500100,3999900,"crop\n500100,3999900,crop\n')
    assert_refused(invoke("evaluate", classes, "--reference", tmp_path / "a.csv"), 1, "quote")


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "mac_roman"])
def test_text_in_another_encoding_is_never_misread(tmp_path, classes, encoding):
    features = frame(SPOTS, label=LABELS)
    features.to_csv(tmp_path / "a.csv", encoding=encoding)
    assert_refused(invoke("evaluate", classes, "--reference", tmp_path / "a.csv"), 1, "UTF-8")


def test_the_encodings_of_shapefiles_and_geojson(tmp_path, classes):
    features = frame(SPOTS, label=LABELS)
    for name, encoding in (("new", "utf-8"), ("old", "cp1252")):
        features.to_file(tmp_path / f"{name}.shp", encoding=encoding)
        assert_all_right(classes, tmp_path / f"{name}.shp")
        (tmp_path / f"{name}.cpg").unlink()
    assert_all_right(classes, tmp_path / "new.shp")
    assert_refused(invoke("evaluate", classes, "--reference", tmp_path / "old.shp"), 1, "UTF-8", ".cpg")
    (tmp_path / "a.geojson").write_bytes(features.to_json(ensure_ascii=False).encode("cp1252"))
    assert_refused(invoke("evaluate", classes, "--reference", tmp_path / "a.geojson"), 1, "UTF-8")


def test_points_far_from_the_maps_projection_are_outside(classes):
    features = pandas.concat([frame(SPOTS, label=LABELS), frame(SPOTS[:1], label=["crop"])], ignore_index=True)
    features.loc[4, "geometry"] = shapely.Point(103.8, 1.35)
    assert assert_all_right(classes, features)["outside"] == 1


def test_too_many_features_for_the_memory_limit_are_refused_up_front(tmp_path, classes, scene):
    (tmp_path / "a.csv").write_text("x,y,class\n" + "500100,3999900,crop\n" * 1_000_000)
    assert_refused(invoke("evaluate", classes, "--reference", tmp_path / "a.csv", "--memory", "400MB"), 2, "a.csv")
    area = save(frame([WEST.segmentize(5e-5)], GRID["crs"]), tmp_path, "a.fgb")
    assert_refused(invoke("info", scene, "--aoi", area, "--memory", "500MB"), 2, "a.fgb", "--memory")


@pytest.mark.parametrize("kind", ["arcgis", "gdal"])
def test_a_label_rasters_attribute_table(tmp_path, classes, kind):
    with kmr.files.gdal.open_dataset(classes) as dataset:
        cover = write_raster(tmp_path / "cover.tif", dataset.read(1) * 10)
    table = pandas.DataFrame(
        {"Value": [30, 10, 20], "Count": 1, "Color": "#abcdef", "Cover": ["crop", "forêt", "water"]}
    )
    if kind == "arcgis":
        pyogrio.write_dataframe(table, tmp_path / "table.dbf", driver="ESRI Shapefile")
        for suffix in ("dbf", "cpg"):
            shutil.move(tmp_path / f"table.{suffix}", f"{cover}.vat.{suffix}")
    else:
        fields = (
            f'<FieldDefn index="{n}"><Name>{name}</Name><Type>{2 * (n > 1)}</Type><Usage>0</Usage></FieldDefn>'
            for n, name in enumerate(table)
        )
        rows = (f'<Row index="{n}">{"".join(f"<F>{cell}</F>" for cell in row)}</Row>' for n, row in table.iterrows())
        (tmp_path / "cover.tif.aux.xml").write_text(
            '<PAMDataset><PAMRasterBand band="1"><GDALRasterAttributeTable>'
            f"{''.join([*fields, *rows])}</GDALRasterAttributeTable></PAMRasterBand></PAMDataset>",
            encoding="utf-8",
        )
    scores = kmr.evaluate(classes, reference=cover)
    assert (scores["overall_accuracy"], scores["labels"]) == (1, ["crop", "forêt", "water"])
