"""Roles, declared names, indices, and the say of unlike layers."""

import numpy as np
import oracle
import pytest
from products import S2_CLEAR, landsat, s2_cube, sentinel2
from rasterio.transform import from_origin
from rasterio.warp import transform_bounds
from support import GRID, assert_classifies, assert_refused, assert_same_maps, invoke, make_cube, write_raster

import kmr

pytestmark = pytest.mark.usefixtures("many_blocks")
COLOURS = "blue,green,red,nir,swir1,swir2"


def named(path, cube, names, **profile):
    return write_raster(path, cube, lambda file: setattr(file, "descriptions", tuple(names)), **profile)


def index(name, blue, green, red, nir, swir1, swir2):
    pairs = {"ndvi": (nir, red), "ndwi": (green, nir), "ndmi": (nir, swir1), "nbr": (nir, swir2)}
    if name == "evi":
        return 2.5 * (nir - red) / (nir + 6 * red - 7.5 * blue + 1)
    return np.subtract(*pairs[name]) / np.add(*pairs[name])


def evened(*layers, weights=(1, 1)):
    """Each role's share of the variance is its weight."""
    return np.concatenate(
        [each * np.sqrt(w / each.var(axis=(1, 2)).sum()) for each, w in zip(layers, weights, strict=True)]
    )


@pytest.mark.parametrize("idle", ["QA60", "MSK_CLDPRB", "pixel_qa", "ST_B10", "lwir11", "solar_zenith", "SCL_mode"])
def test_only_reflective_bands_are_clustered_by_default(tmp_path, cube, idle):
    names = [*(f"B{n}_median" for n in range(2, 8)), idle]
    path = named(tmp_path / "export.tif", np.concatenate([cube, cube[:1, ::-1] * 300]), names)
    assert_classifies(path, cube)
    assert_classifies(path, cube[2:4], bands="B4,b05")


@pytest.mark.parametrize(
    "names", [COLOURS, "480, 560, 655, 865, 1610, 2200", "0.48um 0.56um 0.655um 0.865um 1.61um 2.2um"]
)
@pytest.mark.parametrize("name", ["ndvi", "evi", "ndwi", "ndmi", "nbr"])
def test_indices_come_from_physical_values(scene, cube, name, names):
    result = kmr.segment(scene, bands=name.upper(), band_names=names, scale=0.001, offset=0.02, reject=False)
    expected = index(name, *(cube * 0.001 + 0.02))
    means = [expected[result.classes == number].mean() for number in range(1, 6)]
    np.testing.assert_allclose([entry["mean"][0] for entry in result.summary["classes"]], means, atol=1e-5)
    assert result.summary["band_names"] == [name]
    assert_same_maps(kmr.apply(result.model, scene, scale=0.001, offset=0.02), result)


def test_an_index_of_a_product_and_its_model_on_another_sensor(tmp_path):
    result = kmr.segment(sentinel2(tmp_path), bands="ndvi,ndmi", reject=False)
    np.testing.assert_array_equal(result.classes > 0, S2_CLEAR)
    expected = index("ndmi", *s2_cube(bands=["B02", "B03", "B04", "B08", "B11", "B12"]).astype(float))
    assert result.summary["classes"][0]["mean"][1] == pytest.approx(expected[result.classes == 1].mean(), abs=1e-5)
    assert kmr.apply(result.model, landsat(tmp_path)).summary["band_names"] == ["ndvi", "ndmi"]


def test_an_index_has_no_value_where_a_band_has_none(tmp_path, cube):
    cube[2, :3], cube[:, -2:] = 999, 0
    path = named(tmp_path / "a.tif", cube, COLOURS.split(","), nodata=999)
    assert kmr.info(path, bands="ndvi", offset=-0.1)["valid_pixels"] == 35 * 50


def test_what_cannot_be_declared_or_computed_is_refused(scene):
    assert_refused(invoke("info", scene, "-b", "ndvi"), 1, "nir", "--band-names")
    assert_refused(invoke("info", scene, "--band-names", "red,nir"), 1, "lists 2", "6 bands")
    assert_refused(invoke("info", scene, "-b", "evi", "--band-names", COLOURS), 1, "--scale")
    assert_refused(invoke("fit", scene, "--weights", "elevation=2", "-o", scene.parent / "m.json"), 1, "reflective")


@pytest.mark.parametrize("unit", [1e-3, 1, 1e4])
@pytest.mark.parametrize("layer", ["dem", "ndvi", "S1_VV"])
def test_each_role_has_an_equal_say_whatever_its_units(tmp_path, scene, cube, layer, unit):
    other = make_cube(1, dtype="float64", seed=1)
    files = [scene, write_raster(tmp_path / f"{layer}.tif", other * unit)]
    result = assert_classifies(files, evened(cube, other), out_dir=tmp_path / "out")
    assert_same_maps(kmr.apply(next((tmp_path / "out").glob("*model.json")), files), result)


@pytest.mark.parametrize("weights", ["elevation=3", "1,3", {"Elevation": 6, "reflective": 2}])
def test_weights(tmp_path, scene, cube, weights):
    heights = make_cube(1, dtype="float64", seed=1)
    files = [scene, write_raster(tmp_path / "layer.tif", heights)]
    assert_classifies(files, evened(cube, heights, weights=(1, 3)), weights=weights, band_names=",,,,,,elevation")
    assert_classifies(files, np.concatenate([cube, heights]))  # Of one role, as far as anything shows.


def test_one_file_is_weighed_only_if_a_role_would_have_no_say(tmp_path, cube):
    names, other = [*COLOURS.split(","), "NDVI"], make_cube(1, dtype="float64", seed=1)
    assert_classifies(named(tmp_path / "a.tif", whole := np.concatenate([cube, other]), names), whole)
    assert_classifies(named(tmp_path / "b.tif", np.concatenate([cube, other / 120]), names), evened(cube, other))


def test_a_stack_maps_the_ground_that_all_layers_cover(tmp_path, scene, cube):
    part = write_raster(tmp_path / "part.tif", cube[:1, 4::2, 10::2], transform=from_origin(500300, 3999880, 60, 60))
    expected = np.concatenate([cube[:, 4:, 10:], cube[:1, 4::2, 10::2].repeat(2, 1).repeat(2, 2)])
    assert assert_classifies([part, scene], np.roll(expected, 1, axis=0)).transform == GRID["transform"] * GRID[
        "transform"
    ].translation(10, 4)


def test_an_elevation_model_in_degrees_is_brought_to_the_scene(tmp_path, scene):
    west, _, _, north = transform_bounds(GRID["crs"], "EPSG:4326", 499000, 3998000, 502000, 4001000)
    heights = np.tile(np.arange(100, dtype="float32"), (100, 1))
    dem = write_raster(tmp_path / "dem.tif", heights, crs="EPSG:4326", transform=from_origin(west, north, 4e-4, 4e-4))
    result = kmr.segment([dem, scene], weights="reflective=0", k=2, reject=False, convergence=0)
    assert (result.crs, result.transform) == (GRID["crs"], GRID["transform"])
    assert (result.classes[:, :22] == 1).all() and (result.classes[:, 28:] == 2).all()


def test_a_mosaic_matches_bands_by_name_and_takes_the_first_valid_pixel(tmp_path, cube):
    names, west = COLOURS.split(","), cube[:, :, :30].copy()
    west[:, :, 25:] = 0
    east = named(tmp_path / "e.tif", cube[::-1, :, 20:], names[::-1], transform=from_origin(500600, 4000000, 30, 30))
    assert_classifies([named(tmp_path / "w.tif", west, names), east], cube, mosaic=True)
    other = named(tmp_path / "o.tif", cube, [*names[:5], "rededge1"])
    assert_refused(invoke("info", "--mosaic", east, other), 1, "swir2")


def test_a_mosaic_warps_to_the_first_grid(tmp_path, scene):
    west, _, _, north = transform_bounds(GRID["crs"], "EPSG:32634", 501500, 3998800, 503000, 4000000)
    tile = write_raster(
        tmp_path / "t.tif", make_cube(seed=1), crs="EPSG:32634", transform=from_origin(west, north, 30, 30)
    )
    result = kmr.segment([scene, tile], mosaic=True)
    assert result.crs == GRID["crs"] and result.summary["valid_pixels"] == pytest.approx(4000, rel=0.06)


@pytest.mark.parametrize(("bands", "fill"), [(2, 0), (6, 9999), (2, 9999)])
def test_fill_within_the_scene(tmp_path, bands, fill):
    cube, valid = make_cube(bands) * 70, np.ones((40, 50), bool)
    cube[:, 10:14, 10:30], valid[10:14, 10:30] = fill, False
    assert_classifies(write_raster(tmp_path / "a.tif", cube), cube, valid)
    np.testing.assert_array_equal(kmr.segment(cube, nodata="none").classes, oracle.class_map(cube))
