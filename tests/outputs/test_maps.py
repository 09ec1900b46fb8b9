"""The maps lie on the input, and other programs read them."""

import json
import shutil
import subprocess
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from xml.etree import ElementTree

import numpy as np
import pytest
import rasterio
import spectral
import tifffile
from rasterio import Affine
from rasterio.control import GroundControlPoint
from rasterio.rpc import RPC
from rio_cogeo import cog_validate
from support import assert_refused, assert_same_maps, invoke, make_cube, small_blocks, write_raster

import kmr
from kmr.model.palette import distinct_colours
from kmr.outputs import blank_maps, packing

COEFFICIENTS = [1.0] + [0.0] * 19
PLACES = {
    "north-up": {},
    "rotated": {"transform": Affine(26, 10, 500000, 15, -17, 4000000)},
    "south-up": {"transform": Affine(30, 0, 500000, 0, 30, 4000000)},
    "geographic": {"crs": "EPSG:4326", "transform": Affine(0.001, 0, 13, 0, -0.001, 52)},
    "equal earth": {"crs": "+proj=eqearth +lon_0=11"},
    "point": {"edit": lambda file: file.update_tags(AREA_OR_POINT="Point")},
    "gcps": {
        "transform": None,
        "gcps": [GroundControlPoint(r, c, 5e5 + c, 4e6 - r) for r, c in [(0, 0), (0, 9), (9, 0)]],
    },
    "rpcs": {
        "transform": None,
        "crs": None,
        "rpcs": RPC(0, 1, 52, 1, *[COEFFICIENTS] * 2, 20, 20, 13, 1, *[COEFFICIENTS] * 2, 25, 25),
    },
    "nowhere": {"transform": None, "crs": None},
}


def place_of(path):
    with rasterio.open(path) as file:
        points = [(point.row, point.col, point.x, point.y) for point in file.gcps[0]]
        rpcs = file.rpcs and (file.rpcs.lat_off, file.rpcs.samp_scale, file.rpcs.line_num_coeff)
        return (
            file.shape,
            file.transform,
            file.crs,
            points,
            file.gcps[1],
            rpcs,
            file.tags().get("AREA_OR_POINT") == "Point",
        )


@pytest.mark.parametrize("format", ["GTiff", "COG"])
@pytest.mark.parametrize("place", PLACES)
def test_georeferencing_is_kept(tmp_path, cube, out, place, format):
    scene = write_raster(tmp_path / "a.tif", cube, **PLACES[place])
    kmr.segment(scene, out, format=format)
    assert place_of(out / "a_classes.tif") == place_of(out / "a_regions.tif") == place_of(scene)


@pytest.mark.parametrize("place", PLACES)
def test_envi_keeps_the_place_or_refuses(tmp_path, cube, out, place):
    scene = write_raster(tmp_path / "a.tif", cube, **PLACES[place])
    result = invoke("segment", scene, "-o", out, "--format", "ENVI")
    if place == "rotated":
        assert_refused(result, 1, "ENVI cannot hold")
        assert not list(out.iterdir())
        return
    assert result.exit_code == 0, result.stderr
    written, wanted = place_of(out / "a_regions.img"), place_of(scene)
    assert written[1].almost_equals(wanted[1]) and written[3:6] == wanted[3:6]
    assert (written[2] and written[2].to_dict()) == (wanted[2] and wanted[2].to_dict())


def test_types_nodata_colours_and_names(scene, out):
    kmr.segment(scene, out)
    with rasterio.open(out / "scene_classes.tif") as classes, rasterio.open(out / "scene_regions.tif") as regions:
        assert (classes.dtypes, classes.nodata, regions.dtypes, regions.nodata) == (("uint8",), 0, ("uint32",), 0)
        colours = [classes.colormap(1)[value] for value in range(7)]
    assert len({colour[:3] for colour in colours}) == 7 and colours[0][3] == 0
    names = [name.text for name in ElementTree.parse(out / "scene_classes.tif.aux.xml").iter("Category")]
    assert names == ["nodata", "class 1", "class 2", "class 3", "class 4", "class 5", "reject"]


@pytest.mark.skipif(not shutil.which("gdalinfo"), reason="needs GDAL's programs")
def test_gdalinfo_sees_the_names(scene, out):
    kmr.segment(scene, out)
    band = json.loads(subprocess.check_output(["gdalinfo", "-json", out / "scene_classes.tif"]))["bands"][0]
    assert band["categories"][6] == "reject" and band["colorInterpretation"] == "Palette"


@pytest.mark.parametrize(("k", "dtype"), [(254, "uint8"), (255, "uint16")])
def test_the_smallest_type_that_fits(scene, out, k, dtype):
    result = kmr.segment(scene, out, k=k, reject_sigma=1.2)
    assert (result.classes.dtype, result.classes.max()) == (dtype, k + 1)


def test_colours_stay_distinct():
    assert len({*distinct_colours(10_000), (0, 0, 0), (255, 0, 255)}) == 10_002


def test_cog_is_valid_and_its_overviews_invent_nothing(tmp_path, out):
    scene = write_raster(tmp_path / "a.tif", make_cube(2, 1100, 1200))
    assert_same_maps(result := kmr.segment(scene, out, format="COG"), kmr.segment(scene))
    assert cog_validate(out / "a_classes.tif", strict=True)[0] and cog_validate(out / "a_regions.tif", strict=True)[0]
    with rasterio.open(out / "a_regions.tif", overview_level=0) as file:
        overview = file.read(1)
    assert (result.regions.reshape(550, 2, 600, 2) == overview[:, None, :, None]).any(axis=(1, 3)).all()


def test_envi_is_a_true_classification(scene, out):
    kmr.segment(scene, out, format="ENVI")
    image = spectral.open_image(str(out / "scene_classes.hdr"))
    assert (image.metadata["file type"], image.metadata["classes"]) == ("ENVI Classification", "7")
    assert image.metadata["class names"][-1] == "reject" and len(image.metadata["class lookup"]) == 21
    np.testing.assert_array_equal(image.read_band(0), kmr.segment(scene).classes)
    assert ".kmr" not in "".join(path.read_text("utf-8") for path in out.iterdir() if path.suffix in (".hdr", ".xml"))


def test_creation_options(scene, out):
    assert invoke("segment", scene, "-o", out, "--co", "compress=lzw", "--co", "TILED=YES").exit_code == 0
    with rasterio.open(out / "scene_regions.tif") as file:
        assert (file.profile["compress"], file.block_shapes) == ("lzw", [(256, 256)])
        np.testing.assert_array_equal(file.read(1), kmr.segment(scene).regions)


@pytest.mark.parametrize("option", ["COMPRESS=JPEG", "NBITS=2", "RESAMPLING=CUBIC", "NO_SUCH=1", "TILED"])
def test_harmful_or_unknown_creation_options_are_refused(scene, out, option):
    assert_refused(invoke("segment", scene, "-o", out, "--co", option), 2, "--co")


@pytest.mark.parametrize("shape", [(1, 1), (3, 700), (700, 3), (300, 300), (513, 768), (600, 530)])
@pytest.mark.parametrize("pixels", [9000, 1 << 19])
def test_packed_maps_equal_those_that_gdal_writes(tmp_path, shape, pixels):
    scene = write_raster(tmp_path / "a.tif", make_cube(2, *shape))
    with small_blocks(pixels):
        ours, gdals = (kmr.segment(scene, tmp_path / str(len(co)), co=co) for co in ({}, {"ZLEVEL": 1}))
    for first, second in zip(
        *([path for path in each.files if path.suffix == ".tif"] for each in (ours, gdals)), strict=True
    ):
        with rasterio.open(first) as one, rasterio.open(second) as other:
            assert (one.profile, one.tags()) == (other.profile, other.tags())
            np.testing.assert_array_equal(tifffile.imread(first).reshape(shape), other.read(1))
            np.testing.assert_array_equal(one.read(), other.read())


def test_a_chunk_is_packed_into_the_same_bytes_on_every_thread():
    starts = np.random.default_rng(0).integers(0, 1 << 24, (3000, 2), np.uint32)
    chunks = list(starts[:, np.arange(512) // 7 % 2].copy())
    all_alive = threading.Barrier(12)

    def pack(_):
        all_alive.wait()
        return tuple(map(packing._deflate, chunks))

    with ThreadPoolExecutor(all_alive.parties) as pool:
        (packed,) = set(pool.map(pack, range(all_alive.parties)))
    assert [zlib.decompress(each) for each in packed] == [chunk.tobytes() for chunk in chunks]


@pytest.mark.parametrize("crs", ["EPSG:2263", "EPSG:2229", "EPSG:2222", "EPSG:32633"])
@pytest.mark.parametrize("side", [1, 9])
def test_envi_maps_open_at_any_size_and_in_feet(tmp_path, cube, out, crs, side):
    result = kmr.segment(write_raster(tmp_path / "a.tif", cube[:, :side, :side], crs=crs), out, format="ENVI")
    for name, values in (("classes", result.classes), ("regions", result.regions)):
        with rasterio.open(out / f"a_{name}.img") as dataset:
            assert dataset.crs.to_epsg() == int(crs[5:]) and dataset.transform == result.transform
        np.testing.assert_array_equal(values, getattr(kmr.segment(cube[:, :side, :side]), name))


@pytest.mark.parametrize("turn", [0, 5])
@pytest.mark.parametrize("settings", [{}, {"k": 300}, {"format": "COG"}])
def test_a_map_is_the_same_file_whichever_was_written_before(tmp_path, turn, settings):
    def files(seed, west, folder):
        place = rasterio.Affine(30, turn, west, 0, -30, west * 8)
        scene = write_raster(tmp_path / "a.tif", make_cube(seed=seed), transform=place)
        return [
            path.read_bytes()
            for path in kmr.segment(scene, tmp_path / folder, **settings).files
            if path.suffix == ".tif"
        ]

    blank_maps._made.clear()
    alone = files(1, 5e5, "alone")
    for earlier in (4e5, 0):
        blank_maps._made.clear()
        files(2, earlier, f"earlier{earlier}")
        assert files(1, 5e5, f"after{earlier}") == alone
