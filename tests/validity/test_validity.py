"""Which bands and pixels count."""

import numpy as np
import pytest
import rasterio
from rasterio.enums import ColorInterp
from support import assert_classifies, invoke, make_cube, write_envi, write_raster

import kmr

HOLE = np.s_[3:9, 10:31]
VALID = np.ones((40, 50), bool)
VALID[HOLE] = False


pytestmark = pytest.mark.usefixtures("many_blocks")


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize(
    ("dtype", "stored", "declared"),
    [
        ("uint8", 255, 255),
        ("int16", -9999, -9999),
        ("float32", -0.1, -0.1),
        ("float32", np.nan, None),
        ("float64", np.inf, None),
        ("float32", -np.inf, -9999),
        ("float32", np.finfo("float32").min, -3.40282e38),
    ],
)
def test_one_missing_band_masks_the_pixel(tmp_path, dtype, stored, declared, interleave):
    cube = make_cube(dtype=dtype)
    cube[(4, *HOLE)] = stored
    summary = assert_classifies(
        write_raster(tmp_path / "a.tif", cube, nodata=declared, interleave=interleave), cube, VALID
    ).summary
    assert summary["valid_pixels"] == VALID.sum()
    assert any("gaps in band 5 cost 6.3%" in note for note in summary["notes"])


@pytest.mark.parametrize(
    ("bands", "dtype", "value", "is_fill"),
    [
        (3, "uint16", 0, True),
        (6, "float32", -0.005, True),
        (2, "uint16", 0, True),
        (6, "uint8", 0, False),
        (6, "int16", 1, False),
    ],
)
def test_undeclared_fill(bands, dtype, value, is_fill):
    cube = make_cube(bands, dtype=dtype)
    cube[(slice(None), *HOLE)] = value
    cube[0, 20, 20] = 0
    assert_classifies(cube, cube, VALID if is_fill else None)


def test_nodata_option_replaces_the_declared_value_and_the_fill_rule(tmp_path, cube):
    cube[:, 20], cube[1, 30], cube[(2, *HOLE)] = 0, 125, 130
    path = write_raster(tmp_path / "a.tif", cube, nodata=125)
    assert_classifies(path, cube, VALID, nodata=130)
    assert_classifies(path, cube, nodata="none")


def test_a_dead_band_is_dropped_before_pixels_are_masked():
    cube = make_cube(dtype="float32")
    cube[1, 15:], cube[(slice(None), *HOLE)] = np.nan, np.nan
    summary = assert_classifies(cube, np.delete(cube, 1, axis=0), VALID).summary
    assert summary["bands_dropped"] == [{"band": 2, "reason": "missing at most pixels"}]
    assert kmr.segment(cube, bands="1-6").summary["valid_pixels"] == VALID[:15].sum()


def test_a_band_missing_at_exactly_half_of_the_data_stays():
    cube = make_cube(dtype="float32")
    cube[:, 20:], cube[0, :10] = np.nan, np.nan
    assert kmr.segment(cube).summary["valid_pixels"] == 500


def test_bad_band_lists(tmp_path, cube):
    good = cube[[0, 2, 3, 5]]
    header = write_envi(tmp_path / "a.img", cube, extra="bbl = {1.0, 0.0,\n 1, 1, 0, 1}\n")
    assert assert_classifies(header, good).summary["notes"] == ["left out bands 2,5: in the bad-band list"]
    assert_classifies(header, cube, bands="1..6")
    tagged = write_raster(tmp_path / "b.tif", cube, lambda file: [file.update_tags(band, bbl="0") for band in (2, 5)])
    assert_classifies(tagged, good)
    with pytest.raises(kmr.InputError, match="bbl"):
        kmr.segment(write_envi(tmp_path / "c.img", cube, extra="bbl = {1, 0}\n"))


@pytest.mark.parametrize("is_data", [False, True])
def test_alpha_masks_and_may_be_data(tmp_path, is_data):
    cube = make_cube(4, dtype="uint8")
    cube[3] = VALID * (cube[3] if is_data else 255)

    def tag(file):
        file.colorinterp = [ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.alpha]

    path = write_raster(tmp_path / "a.tif", cube, tag, photometric="rgb")
    assert_classifies(path, cube[: 3 + is_data], None if is_data else VALID)


@pytest.mark.parametrize("internal", [True, False])
def test_mask_bands(tmp_path, cube, internal):
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        path = write_raster(tmp_path / "a.tif", cube, lambda file: file.write_mask(VALID))
    assert_classifies(path, cube, VALID)
    assert_classifies([path, write_raster(tmp_path / "b.tif", cube)], np.concatenate([cube, cube]), VALID)


def test_mask_option(tmp_path, cube, scene):
    assert_classifies(scene, cube, VALID, mask=write_raster(tmp_path / "m.tif", np.where(VALID, 7, np.nan)))
    assert_classifies(cube, cube, VALID, mask=VALID)
    with pytest.raises(kmr.InputError, match="not on the grid"):
        kmr.segment(scene, mask=VALID[1:])


def test_masked_arrays_follow_the_same_rules(cube):
    masked = np.ma.masked_array(cube)
    masked[0], masked[(3, *HOLE)] = np.ma.masked, np.ma.masked
    assert_classifies(masked, cube[1:], VALID)


def test_info_says_what_would_be_left_out(tmp_path, cube):
    cube[(slice(None), *HOLE)] = 0
    extra = "bbl = {0,1,1,1,1,1}\nwavelength units = Micrometers\nwavelength = {0.4,0.5,0.6,0.7,0.8,0.9}\n"
    header = write_envi(tmp_path / "a.img", cube, extra=extra)
    found = kmr.info(header)
    assert (found["valid_pixels"], found["bands_used"], found["crs"]) == (VALID.sum(), [2, 3, 4, 5, 6], "EPSG:32633")
    text = invoke("info", header).stdout
    assert "400 to 900 nm" in text and "band 1: in the bad-band list" in text and "126 of 2,000 pixels" in text
