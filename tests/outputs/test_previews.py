"""What a preview shows, read from the figure as it is saved."""

import re
from unittest import mock

import numpy as np
import pytest
from matplotlib.figure import Figure
from products import landsat, landsat_cube
from rasterio import Affine
from rasterio.enums import ColorInterp
from support import SAMPLES, assert_refused, invoke, make_cube, write_raster

import kmr


def preview(scene, out, **settings):
    """The result, and the panels: composite, classes, boundaries and spectra."""
    with mock.patch.object(Figure, "savefig", autospec=True, side_effect=Figure.savefig) as save:
        result = kmr.segment(scene, out, preview=True, overwrite=True, **settings)
    return result, save.call_args[0][0].axes


def picture(axes):
    return np.asarray(axes.images[0].get_array())


@pytest.mark.parametrize(
    ("settings", "title"),
    [
        ({}, "True colour: 655 nm, 554 nm, 487 nm"),
        ({"bands": "800nm..2400nm"}, "True colour: 655 nm, 554 nm, 487 nm"),
        ({"rgb": "nir,red,1"}, "False colour: 856 nm, 655 nm, 420 nm"),
        ({"rgb": ["2200nm", 14, 14]}, "False colour: 2199 nm, 856 nm, 856 nm"),
    ],
)
def test_the_bands_that_are_shown(out, settings, title):
    assert preview(SAMPLES / "farm_cube.hdr", out, **settings)[1][0].get_title() == title


def test_a_files_own_colour_tags_count(tmp_path, cube, out):
    def tag(file):
        file.colorinterp = [ColorInterp.blue, ColorInterp.green, ColorInterp.red, *[ColorInterp.undefined] * 3]

    assert preview(write_raster(tmp_path / "a.tif", cube, tag), out)[1][0].get_title().endswith("3, band 2, band 1")


def test_a_product_is_in_true_colour_whatever_is_clustered(tmp_path, out, many_blocks):
    usual, other = (picture(preview(landsat(tmp_path), out, bands=bands)[1][0]) for bands in (None, "nir,swir1"))
    np.testing.assert_array_equal(usual, other)
    assert np.corrcoef(usual[5:, :, 0].ravel(), landsat_cube()[2, 5:].ravel())[0, 1] > 0.97


def test_it_is_cropped_to_the_valid_pixels(scene, out):
    mask = np.zeros((40, 50), bool)
    mask[10:22, 30:45] = True
    result, panels = preview(scene, out, mask=mask)
    np.testing.assert_array_equal(picture(panels[1]), result.model.legend.rgba[result.classes[10:22, 30:45]])
    assert len(panels[1].get_legend().get_texts()) == len(np.unique(result.classes[mask]))


def test_the_count_is_of_the_regions_in_view(tmp_path, out):
    result, panels = preview(write_raster(tmp_path / "a.tif", make_cube(3, 300, 400)), out)
    left, top, width, height = (int(side + 0.5) for side in panels[0].patches[0].get_bbox().bounds)
    shown = len(np.unique(result.regions[top : top + height, left : left + width]))
    assert panels[2].get_title() == f"In the red box: {shown:,} of {result.summary['regions']:,} regions"


def test_boundaries_stand_out_from_any_ground(tmp_path, out):
    cube = np.tile(np.array([10, 30, 225, 250], "uint8").repeat(10), (3, 40, 1))
    row = picture(preview(write_raster(tmp_path / "a.tif", cube), out, k=4, nodata="none")[1][2])[300, :, :3] @ [
        0.3,
        0.6,
        0.1,
    ]
    assert row[149] - row[140] > 120 and row[440] - row[449] > 120


@pytest.mark.parametrize(
    ("where", "label", "share"),
    [
        ({}, "200 m", 200 / 1500),
        ({"crs": "EPSG:3857", "transform": Affine(400, 0, 0, 0, -400, 8.4e6)}, "2 km", 0.2),
        ({"crs": None}, "10 pixels", 0.2),
    ],
)
def test_the_scale_bar_is_true_on_the_ground(tmp_path, cube, out, where, label, share):
    (bar,) = preview(write_raster(tmp_path / "a.tif", cube, **where), out)[1][1].artists
    assert bar.txt_label.get_text() == label
    assert bar.size_bar.get_children()[0].get_width() == pytest.approx(share, rel=0.01)


@pytest.mark.parametrize(("rgb", "status"), [("1,2", 2), ("1,2,9", 1), ("red,1,2", 1), ("650nm,1,2", 1)])
def test_wrong_bands(scene, out, rgb, status):
    assert_refused(result := invoke("segment", scene, "-o", out, "--rgb", rgb), status)
    assert re.search("band|wavelength", result.stderr) and not out.exists()
