"""How masks are read, and how they are widened."""

import numpy as np
import oracle
import pytest
import rioxarray
from hypothesis import given
from hypothesis import strategies as st
from products import S2_CLEAR, repeated, s2_cube, scl, sentinel2
from rasterio.transform import from_origin
from support import assert_classifies, assert_refused, invoke, write_raster

import kmr

pytestmark = pytest.mark.usefixtures("many_blocks")
CLOUD = np.zeros((40, 50), bool)
CLOUD[12:16, 20:26] = CLOUD[0, 0] = True
WATER = np.indices(CLOUD.shape)[0] > 30


def valid_under(scene, mask, **settings):
    return kmr.segment(scene, mask=mask, **settings).classes > 0


@pytest.mark.parametrize("name", ["QA_PIXEL", "SCL", "Fmask", "QA60", "cloud_mask"])
def test_zeros_and_ones_are_never_bits_or_classes(tmp_path, scene, cube, name):
    path = write_raster(tmp_path / f"x_{name}.tif", (~CLOUD).astype("uint8"))
    assert "not 0" in assert_classifies(scene, cube, ~CLOUD, mask=path).summary["notes"][0]
    with rioxarray.open_rasterio(path) as array:
        assert_classifies(scene, cube, ~CLOUD, mask=array.rename(name))


@pytest.mark.parametrize(
    ("land", "water", "cloud", "nodata"),
    [(0, 1, 4, 255), (0, 1, 2, 255), (1, 5, 2, 0), (1, 5, 3, None), (64, 96, 66, 255)],
)
def test_fmask_as_classes_and_as_bits(tmp_path, scene, cube, land, water, cloud, nodata):
    layer = np.select([CLOUD, WATER], [cloud, water], land).astype("uint8")
    assert_classifies(scene, cube, ~CLOUD, mask=write_raster(tmp_path / "x_Fmask.tif", layer, nodata=nodata))


def test_udm2_and_a_quality_band_within_the_scene(tmp_path, scene, cube):
    udm2 = np.zeros((8, *CLOUD.shape), "uint8")
    udm2[0], udm2[5], udm2[6] = ~CLOUD, CLOUD, 90
    clear = ~oracle.widened(CLOUD, 2)
    assert_classifies(scene, cube, clear, mask=write_raster(tmp_path / "x_udm2.tif", udm2))
    layers = np.concatenate([cube, np.where(CLOUD, 9, 4)[None].astype("uint16")])
    export = write_raster(tmp_path / "export.tif", layers, lambda file: file.set_band_description(7, "SCL"))
    for mask in (export, "SCL"):
        assert_classifies(export, cube, clear, mask=mask)


@given(st.floats(0, 12))
def test_the_buffer_is_a_disc(scene, tmp_path, radius):
    radius = round(radius * 2) / 2
    keep = write_raster(tmp_path / "keep.tif", (~CLOUD).astype("uint8"))
    expected = ~oracle.widened(CLOUD, radius * 1.01)
    for distance in (radius * 30, f"{radius}px"):
        np.testing.assert_array_equal(valid_under(scene, keep, cloud_buffer=distance), expected)


def test_the_default_buffer_allows_for_what_a_layer_has(tmp_path, scene):
    bits = write_raster(tmp_path / "x_QA_PIXEL.tif", np.where(CLOUD, 8, 64).astype("uint16"))
    np.testing.assert_array_equal(valid_under(scene, bits), ~CLOUD)
    np.testing.assert_array_equal(valid_under(scene, bits, cloud_buffer="90 m"), ~oracle.widened(CLOUD, 3))


def test_a_cloud_beyond_the_crop_still_reaches_into_it(tmp_path, scene):
    classes = write_raster(tmp_path / "x_SCL.tif", np.where(CLOUD, 9, 4).astype("uint8"))
    valid = valid_under(scene, classes, bounds=(500000, 3998800, 501500, 4000000 - 16 * 30))
    np.testing.assert_array_equal(valid, ~oracle.widened(CLOUD, 2)[16:])


def test_only_a_cloud_with_no_fringe_is_spared_the_default(tmp_path, cube):
    classes = write_raster(tmp_path / "x_SCL.tif", np.where(CLOUD, 9, 4).astype("uint8"))
    sharp = np.where(CLOUD, 900, cube)
    np.testing.assert_array_equal(valid_under(write_raster(tmp_path / "a.tif", sharp), classes), ~CLOUD)
    fringed = write_raster(tmp_path / "b.tif", np.where(oracle.widened(CLOUD, 1), sharp + 150, sharp))
    np.testing.assert_array_equal(valid_under(fringed, classes), ~oracle.widened(CLOUD, 2))


def test_a_buffer_in_degrees_and_without_a_place(tmp_path, cube):
    place = {"crs": "EPSG:4326", "transform": from_origin(10, 60, 3e-4, 3e-4)}  # 33 m tall and 17 m wide.
    keep = write_raster(tmp_path / "keep.tif", (~CLOUD).astype("uint8"), **place)
    valid = valid_under(write_raster(tmp_path / "a.tif", cube, **place), keep, cloud_buffer=70)
    assert ((~valid[5:, 22]).sum(), (~valid[14]).sum()) == (4 + 2 * 2, 6 + 2 * 4)
    np.testing.assert_array_equal(valid_under(cube, ~CLOUD, cloud_buffer="2px"), ~oracle.widened(CLOUD, 2))
    with pytest.raises(kmr.InputError, match="in pixels"):
        valid_under(cube, ~CLOUD, cloud_buffer=60)
    assert_refused(invoke("info", keep, "--cloud-buffer", "wide"), 2, "6px")


def test_a_products_buffer(tmp_path):
    safe = sentinel2(tmp_path)
    assert_classifies(safe, s2_cube(), S2_CLEAR, cloud_buffer="6px")
    assert_classifies(safe, s2_cube(), repeated(np.isin(scl(), [2, 4, 5, 6, 7, 11])), cloud_buffer=0)
