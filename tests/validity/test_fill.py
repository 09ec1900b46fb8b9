"""Undeclared fill goes, and real pixels that look like it stay."""

import numpy as np
import pytest
from scipy import ndimage
from support import assert_classifies, make_cube, write_raster

import kmr

pytestmark = pytest.mark.usefixtures("many_blocks")
ROWS, COLS = np.mgrid[:40, :50]
INSIDE = (COLS > 12 - ROWS / 4) & (COLS < 48 - ROWS / 4) & (ROWS > COLS / 8)


@pytest.mark.parametrize("bands", [1, 2, 6])
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("uint16", 65535), ("int16", 32767), ("int16", -9999), ("float32", 9.96921e36), ("float32", -3.4028235e38)],
)
def test_markers_with_any_number_of_bands(bands, dtype, fill):
    cube = make_cube(bands, dtype=dtype)
    cube[:, ~INSIDE] = fill
    assert_classifies(cube, cube, INSIDE)


def test_a_single_marker_is_found():
    cube = make_cube(2, dtype="float32")
    cube[:, 17, 23] = -9999
    assert_classifies(cube, cube, cube[0] > 0)


def test_fill_beside_constant_bands_and_after_scaling():
    cube = make_cube(dtype="float32")
    cube[:, ~INSIDE] = -np.arange(300, 306)[:, None]
    cube[0] = 0
    result = assert_classifies(cube, cube[1:], INSIDE)
    assert result.summary["bands_dropped"] == [{"band": 1, "reason": "dead, with one value everywhere"}]


@pytest.mark.parametrize("colour", [0, 255])
def test_a_collar_goes_and_a_roof_of_its_colour_stays(tmp_path, colour):
    cube = (make_cube(3, dtype="float64") * 1.5 + 45).astype("uint8")
    cube[:, ~INSIDE] = cube[:, 20:24, 20:24] = colour
    path = write_raster(tmp_path / "a.tif", cube)
    assert_classifies(path, cube, INSIDE)
    assert kmr.info(path, nodata="none")["valid_pixels"] == 2000
    assert kmr.info(cube)["valid_pixels"] == 2000  # With no georeferencing, it may be a photograph's sky.


def test_a_collar_blurred_by_jpeg(tmp_path):
    cube, inside = (make_cube(3, dtype="uint8") + 90).repeat(4, 1).repeat(4, 2), INSIDE.repeat(4, 0).repeat(4, 1)
    kept = kmr.segment(write_raster(tmp_path / "a.tif", cube * inside, compress="jpeg")).classes > 0
    assert kept[inside].all() and kept[~inside].mean() < 0.05


@pytest.mark.parametrize("sign", [1, -1])
def test_saturated_cloud_and_black_water_at_the_edge_stay(tmp_path, sign):
    glare = ndimage.gaussian_filter((~INSIDE).astype(float), 3) * 500
    cube = (make_cube(3, dtype="float64") + 70 + sign * glare).clip(0, 255).astype("uint8")
    assert np.ptp(cube[:, [0, -1], [0, -1]]) == 0
    assert kmr.info(write_raster(tmp_path / "a.tif", cube))["valid_pixels"] == 2000


def test_a_ragged_white_area_stays(tmp_path):
    cube = make_cube(3, dtype="uint8")
    cube[:, np.random.default_rng(0).integers(3, 20, (40, 1)) > COLS] = 255
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("kmr.engine.blocks.BLOCK_PIXELS", 1000)
        assert kmr.info(write_raster(tmp_path / "a.tif", cube))["valid_pixels"] == 2000


def test_real_extremes_stay():
    decibels = (make_cube(1, dtype="float32") / 4 - 31).repeat(3, axis=0)
    saturated = make_cube() * 500
    saturated[:, 5:9, 5:9] = 65535
    for cube in (decibels, saturated):
        assert_classifies(cube, cube)


def test_a_quality_band_in_an_export_is_no_spectrum(tmp_path, cube):
    cube[5] = 1024 * (ROWS > 20)
    path = write_raster(tmp_path / "a.tif", cube, lambda file: file.set_band_description(6, "QA60"))
    assert_classifies(path, cube[:5])
    assert kmr.segment(path, bands="1,qa60").summary["bands_used"] == [1, 6]
