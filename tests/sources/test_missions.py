"""What particular missions mean by their bands and their values."""

import json

import numpy as np
import pytest
import rioxarray
from products import S2_CLEAR, landsat, s2_cube, s2_planes, scl, sentinel2, stac_item
from rasterio import Affine
from support import assert_classifies, assert_same_maps, make_cube, read_json, write_raster

import kmr


@pytest.mark.parametrize("form", ["named", "unnamed", "xarray"])
def test_alphaearth_is_dequantised(tmp_path, form):
    vectors = make_cube(64, dtype="float64") - 55
    vectors /= np.linalg.norm(vectors, axis=0)
    stored = np.round(np.sign(vectors) * np.sqrt(abs(vectors)) * 127.5).astype("int8")
    stored[:, :3] = -128
    names = tuple(None if form == "unnamed" else f"A{n:02}" for n in range(64))
    bottom_up = Affine(10, 0, 500000, 0, 10, 4000000)
    path = write_raster(
        tmp_path / "a.tif", stored, lambda f: setattr(f, "descriptions", names), nodata=-128, transform=bottom_up
    )
    values = (np.sign(stored) * (stored / 127.5) ** 2).astype("float32")
    result = assert_classifies(rioxarray.open_rasterio(path) if form == "xarray" else path, values, stored[0] != -128)
    np.testing.assert_allclose(
        result.summary["classes"][0]["mean"], values[:, result.classes == 1].mean(axis=1), atol=1e-5
    )


def test_other_signed_bytes_are_left_as_they_are(tmp_path):
    cube = make_cube(64, dtype="int8")
    assert_classifies(write_raster(tmp_path / "a.tif", cube), cube)


def hls(folder, kind, cube):
    """Its other bands hold noise."""
    harmonised = ["B02", "B03", "B04", *(["B05", "B06", "B07"] if kind == "L30" else ["B8A", "B11", "B12"])]
    others = ["B01", "B09", "B10", *(["B11"] if kind == "L30" else ["B05", "B06", "B07", "B08"])]
    name, noise = f"HLS.{kind}.T33TWL.2022165T100000.v2.0", make_cube(len(others), dtype="int16", seed=5)
    planes = dict(zip(harmonised + others, [*cube, *noise], strict=True)) | {"Fmask": np.full((40, 50), 64, "uint8")}
    assets = {band: {"href": write_raster(folder / f"{name}.{band}.tif", planes[band]).name} for band in sorted(planes)}
    (folder / f"{kind}.json").write_text(json.dumps({"type": "Feature", "id": name, "assets": assets}))
    return folder / f"{kind}.json"


@pytest.mark.parametrize("order", [1, -1])
def test_hls_bands_meet_by_colour(tmp_path, order):
    cube = make_cube(dtype="int16")
    items = [hls(tmp_path, kind, cube) for kind in ("L30", "S30")][::order]
    model = kmr.fit(items)
    assert_same_maps(kmr.apply(model, items[0]), kmr.apply(model, items[1]))
    assert_classifies(items[0], cube)


@pytest.mark.parametrize("order", [1, -1])
def test_a_fit_on_landsat_and_sentinel2_takes_the_colours_of_both(tmp_path, order):
    products = [landsat(tmp_path), sentinel2(tmp_path)][::order]
    model = kmr.fit(products)
    names = {tuple(kmr.apply(model, each).summary["band_names"]) for each in products}
    assert names == {("B02", "B03", "B04", "B08", "B11", "B12"), tuple(f"SR_B{n}" for n in range(2, 8))}


def test_an_offset_that_the_pixels_belie(tmp_path):
    item = stac_item(tmp_path, {band: plane // 3 for band, plane in s2_planes().items()} | {"SCL": scl()})
    result = assert_classifies(item, s2_cube() // 3, S2_CLEAR)
    assert result.summary["classes"][0]["mean"][0] == pytest.approx(
        (s2_cube()[0] // 3)[result.classes == 1].mean() / 1e4
    )


def test_saturated_pixels_are_nodata(tmp_path):
    planes, valid = {band: plane + 1000 for band, plane in s2_planes().items()}, np.ones((48, 60), bool)
    planes["B04"][30:34], valid[30:34] = 65535, False
    assert_classifies(stac_item(tmp_path, planes), s2_cube(), valid)


def test_a_collection_of_one_item_and_a_product_within_a_folder_of_its_name(tmp_path):
    item = stac_item(tmp_path)
    item.write_text(json.dumps({"type": "FeatureCollection", "features": [read_json(item)]}))
    assert_classifies(item, s2_cube(), S2_CLEAR)
    name = sentinel2(tmp_path / "outer").name
    assert_classifies((tmp_path / "outer").rename(tmp_path / name), s2_cube(), S2_CLEAR)
