"""Where to look: boxes, polygons, pixel sizes, mosaics and masks."""

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rasterio.transform import from_origin
from rasterio.warp import transform, transform_bounds
from support import GRID, assert_classifies, assert_refused, batch, invoke, read_map, write_area, write_raster

import kmr

pytestmark = pytest.mark.usefixtures("many_blocks")
ROWS, COLS = np.mgrid[:40, :50] + 0.5
XS, YS = GRID["transform"] * (COLS, ROWS)


@given(st.integers(-99, 500), st.integers(-99, 400), st.integers(800, 1600), st.integers(700, 1300))
def test_bounds_keep_the_pixels_whose_centers_are_inside(scene, cube, west, top, east, bottom):
    box = 500000.5 + west, 3999999.5 - bottom, 500000.5 + east, 3999999.5 - top
    rows, cols = (YS[:, 0] > box[1]) & (YS[:, 0] < box[3]), (XS[0] > box[0]) & (XS[0] < box[2])
    result = kmr.segment(scene, bounds=box)
    np.testing.assert_array_equal(result.classes, kmr.segment(cube[:, rows][:, :, cols]).classes)
    assert result.transform * (0.5, 0.5) == (XS[0, cols][0], YS[rows, 0][0])


def test_an_area_with_a_hole_in_another_crs(tmp_path, scene, cube):
    area = write_area(tmp_path / "a.geojson", [(5, 4), (39.2, 4), (5, 38.2)], [(8, 8), (8, 12), (14, 12), (14, 8)])
    inside = (COLS > 5) & (ROWS > 4) & (ROWS + COLS < 43.2) & ~((abs(COLS - 11) < 3) & (abs(ROWS - 10) < 2))
    assert_classifies(scene, cube[:, 4:38, 5:39], inside[4:38, 5:39], aoi=area)


def test_an_area_elsewhere(tmp_path, scene, cube, out):
    area = write_area(tmp_path / "a.geojson", [(105, 4), (139, 4), (105, 38)])
    assert_refused(invoke("segment", scene, "--aoi", area, "-o", out), 1, "holds no pixel")
    write_raster(tmp_path / "east.tif", cube, transform=from_origin(503000, 4000000, 30, 30))
    assert batch(tmp_path, "--aoi", area, "-o", out) == {"east.tif": "done", "scene.tif": "outside"}
    assert_refused(invoke("segment", scene, "--bounds", "4 3 2 1", "-o", out), 2, "--bounds")


def test_res_averages_or_repeats(tmp_path, cube):
    cube[:, 7, 9] = 0
    scene, valid = write_raster(tmp_path / "a.tif", cube), cube[0] > 0
    assert_classifies(
        scene, cube.reshape(6, 20, 2, 25, 2).mean(axis=(2, 4)), valid.reshape(20, 2, 25, 2).all(axis=(1, 3)), res=60
    )
    assert_classifies(scene, cube.repeat(2, 1).repeat(2, 2), valid.repeat(2, 0).repeat(2, 1), res=15)


def test_regions_cross_the_seams_of_a_mosaic(tmp_path, cube, out):
    covered, tiles = np.zeros((40, 50), bool), []
    for row, col, rows, cols in [(20, 0, 20, 30), (0, 0, 20, 27), (0, 24, 33, 26)]:
        part, corner = np.s_[row : row + rows, col : col + cols], GRID["transform"] * (col, row)
        tiles.append(
            write_raster(tmp_path / f"t_{row}_{col}.tif", cube[:, *part], transform=from_origin(*corner, 30, 30))
        )
        covered[part] = True
    assert assert_classifies(tiles, cube, covered, mosaic=True).transform == GRID["transform"]
    assert_refused(invoke("segment", *tiles, "-o", out), 2, "--mosaic")


def test_a_pixel_must_pass_every_mask(tmp_path, scene, cube, out):
    cover = write_raster(tmp_path / "cover.tif", (COLS // 10).astype("uint8"))
    south = write_raster(tmp_path / "south.tif", (ROWS > 6).astype("uint8"))
    assert invoke("segment", scene, "--mask", f"{cover}:0,2,3", "--mask", south, "-o", out).exit_code == 0
    expected = oracle.class_map(cube, np.isin(COLS // 10, [0, 2, 3]) & (ROWS > 6))
    np.testing.assert_array_equal(read_map(out / "scene_classes.tif"), expected)


def test_masks_on_other_grids(tmp_path, scene, cube):
    fine = np.ones((126, 153), "uint8")
    fine[6 + 31, 3 + 62] = 0
    mask = write_raster(tmp_path / "fine.tif", fine, transform=from_origin(499970, 4000060, 10, 10))
    assert_classifies(scene, cube, (ROWS != 10.5) | (COLS != 20.5), mask=mask)
    layer = np.full((20, 25), 4, "uint8")
    layer[:3] = 9
    mask = write_raster(tmp_path / "T_SCL_20m.tif", layer, transform=from_origin(500000, 4000000, 60, 60))
    assert_classifies(scene, cube, ROWS > 8, mask=mask)
    assert_refused(invoke("info", scene, "--mask", write_raster(tmp_path / "part.tif", fine[:9])), 1, "not cover")


def test_a_mask_in_another_crs(tmp_path, scene):
    west, _, _, north = transform_bounds(GRID["crs"], "EPSG:4326", 499000, 3998000, 502000, 4001000)
    flags = np.ones((400, 400), "uint8")
    flags[:, :200] = 0
    mask = write_raster(tmp_path / "m.tif", flags, crs="EPSG:4326", transform=from_origin(west, north, 1e-4, 1e-4))
    beyond = np.reshape(transform(GRID["crs"], "EPSG:4326", XS.ravel(), YS.ravel())[0], XS.shape) - (west + 0.02)
    kept = kmr.segment(scene, mask=mask).classes > 0
    assert not kept[beyond < 1e-4].any() and kept[beyond > 2e-4].all() and 0.2 < kept.mean() < 0.8


def test_each_scene_has_its_own_mask(tmp_path, cube, out):
    for name, rows in (("a", 5), ("b", 9)):
        write_raster(tmp_path / f"in/{name}.tif", cube)
        write_raster(tmp_path / f"in/{name}_clear.tif", (rows < ROWS).astype("uint8"))
    command = tmp_path / "in", "-o", out, "--mask", "{dir}/{stem}_clear.tif"
    assert batch(*command) == {"a.tif": "done", "b.tif": "done"}
    np.testing.assert_array_equal(read_map(out / "b_classes.tif"), oracle.class_map(cube, ROWS > 9))
    write_raster(tmp_path / "in/b_clear.tif", np.ones((40, 50), "uint16"))
    assert batch(*command) == {"a.tif": "skipped", "b.tif": "done"}
