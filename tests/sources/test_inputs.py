"""Files as people have them give the clean file's maps, or one clear line."""

import gzip
import json
import zipfile
from unittest import mock

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from rasterio.io import MemoryFile
from rasterio.vrt import WarpedVRT
from support import (
    GRID,
    SAMPLES,
    assert_refused,
    assert_same_maps,
    invoke,
    make_cube,
    small_blocks,
    write_envi,
    write_raster,
)

import kmr


@pytest.fixture
def expected(cube):
    return kmr.segment(cube)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize(("big_endian", "offset"), [(False, 0), (True, 0), (False, 13)])
def test_envi_layouts(tmp_path, cube, expected, interleave, big_endian, offset):
    header = write_envi(tmp_path / "a.img", cube, interleave, big_endian, offset)
    with small_blocks():
        assert_same_maps(kmr.segment(header), expected)


@pytest.mark.parametrize(
    ("data", "header", "stem"),
    [
        ("a", "a.hdr", "a"),
        ("a.bip", "a.bip.hdr", "a"),
        ("a.DAT", "a.HDR", "a"),
        ("v1.2_rfl", "v1.2_rfl.hdr", "v1.2_rfl"),
        ("a b [1].odd", "a b [1].hdr", "a b [1]"),
    ],
)
def test_envi_by_either_name(tmp_path, cube, expected, out, data, header, stem):
    write_envi(tmp_path / data, cube, "bip", header=tmp_path / header)
    (tmp_path / f"{stem}.txt").write_text("field notes")
    for name in (data, header):
        result = kmr.segment(tmp_path / name, out, overwrite=True)
        assert_same_maps(result, expected)
        assert out / f"{stem}_classes.tif" in result.files


@pytest.mark.parametrize(
    "change",
    [
        str.upper,
        str.lower,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: "\ufeff" + text,
        lambda text: "\n" + text.replace("\n", " \n\n  "),
        lambda text: text.replace(" = ", "\t=").replace("byte order", "byte  order"),
        lambda text: text + "; byte order = 0\ndescription = {one\nbands = 3}",
    ],
)
def test_envi_headers_as_typed(tmp_path, cube, change):
    header = write_envi(tmp_path / "a.img", cube, "bil", True, extra="data ignore value = 50\nbbl = {1,1,\n0,1,1,1}\n")
    clean = kmr.segment(header)
    header.write_bytes(change(header.read_text("utf-8")).encode())
    result = kmr.segment(tmp_path / "a.img")
    assert_same_maps(result, clean)
    assert (result.crs.to_epsg(), result.transform) == (32633, GRID["transform"])


def test_gzipped_and_zipped_envi(tmp_path, cube, expected, out):
    data = tmp_path / "a.img"
    header = write_envi(data, cube)
    for name, content in (("whole", data.read_bytes()), ("short", data.read_bytes()[:-100])):
        with zipfile.ZipFile(tmp_path / f"{name}.zip", "w") as archive:
            archive.writestr("a.img", content)
            archive.write(header, "a.hdr")
    assert_same_maps(kmr.segment(f"/vsizip/{tmp_path}/whole.zip/a.hdr"), expected)
    assert_refused(invoke("segment", f"/vsizip/{tmp_path}/short.zip/a.img", "-o", out), 1, "truncated")

    write_envi(data, cube, extra="file compression = 1\n")
    data.write_bytes(gzip.compress(data.read_bytes()))
    assert_same_maps(kmr.segment(header), expected)
    data.write_bytes(data.read_bytes()[:-300])
    assert_refused(invoke("segment", header, "-o", out), 1, "truncated")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("lines = 40", "lines = 41", "truncated"),
        ("lines = 40", "lines = 2000000000", "at most"),
        ("bands = 6", "bands = 999999999", "at most"),
        ("lines = 40", "lines = -4", "'lines'"),
        ("interleave = bsq", "", "'interleave'"),
        ("data type = 12", "data type = 7", "data type"),
        ("data type = 12", "data type = 6", "complex"),
        ("ENVI Standard", "ENVI Spectral Library", "spectral library"),
        ("WGS-84}", "WGS", "cut short"),
    ],
)
def test_bad_envi_headers(tmp_path, cube, out, old, new, cause):
    header = write_envi(tmp_path / "a.img", cube)
    header.write_text(header.read_text("utf-8").replace(old, new))
    assert_refused(invoke("segment", header, "-o", out), 1, cause)
    assert not out.exists()


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("a.tif", {"interleave": "band", "blockysize": 3}),
        ("a.tif", {"endianness": "big", "bigtiff": "yes"}),
        ("a.tif", {"tiled": True, "blockxsize": 16, "blockysize": 16}),
        ("a.tif", {"compress": "lzw", "predictor": 2, "interleave": "band"}),
        ("a.tif", {"nbits": 12}),
        ("a.cog", {"driver": "COG"}),
        ("a.jp2", {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100}),
        ("a.png", {"driver": "PNG"}),
        ("a.img", {"driver": "HFA"}),
        ("a.bil", {"driver": "EHdr"}),
    ],
)
def test_other_formats_and_their_truncation(tmp_path, out, name, profile):
    cube = make_cube(3, 90, 80)
    path = write_raster(tmp_path / name, cube, **profile)
    assert_same_maps(kmr.segment(path), kmr.segment(cube))
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    assert_refused(invoke("segment", path, "-o", out), 1, name)


def test_truncated_jpeg(tmp_path, out):
    path = write_raster(tmp_path / "a.jpg", make_cube(3, 200, 200, "uint8"))
    assert kmr.segment(path).summary["valid_pixels"] == 40_000
    path.write_bytes(path.read_bytes()[:-2000])
    assert_refused(invoke("segment", path, "-o", out), 1, "truncated or damaged")


def test_vrt_and_a_short_envi_behind_it(tmp_path, cube, expected, out):
    data = tmp_path / "a.img"
    write_envi(data, cube)
    rasterio.shutil.copy(data, tmp_path / "v.vrt", driver="VRT")
    assert_same_maps(kmr.segment(tmp_path / "v.vrt"), expected)
    data.write_bytes(data.read_bytes()[:-50])
    assert_refused(invoke("segment", tmp_path / "v.vrt", "-o", out), 1, "truncated")


def test_the_planes_of_a_container_are_one_scene_and_can_be_named_alone(tmp_path, cube, scene, out):
    rasterio.shutil.copy(scene, tmp_path / "a.nc", driver="netCDF", format="NC4")
    assert_same_maps(kmr.segment(tmp_path / "a.nc"), kmr.segment(cube))
    names = json.loads(invoke("info", tmp_path / "a.nc", "--json").stdout)["subdatasets"]
    assert_same_maps(kmr.segment(names), kmr.segment(cube))
    assert out / "a_Band1_classes.tif" in kmr.segment(names[0], out).files


def test_refusals_by_name(tmp_path, cube, out):
    (tmp_path / "text.tif").write_text("not a raster")
    (tmp_path / "empty.tif").touch()
    write_envi(tmp_path / "lone.img", cube)
    (tmp_path / "lone.img").unlink()
    write_raster(tmp_path / "complex.tif", cube.astype("complex64"))
    write_raster(tmp_path / "void.tif", cube * 0)
    write_raster(
        tmp_path / "palette.tif", cube[0], lambda file: file.write_colormap(1, {0: (1, 2, 3)}), photometric="palette"
    )
    causes = {"missing.tif": "cannot read", "text.tif": "not recognized", "empty.tif": "empty", ".": "kmr batch"}
    causes |= {
        "lone.hdr": "no data file",
        "complex.tif": "complex",
        "void.tif": "no valid pixel",
        "palette.tif": "palette",
    }
    for name, cause in causes.items():
        assert_refused(invoke("segment", tmp_path / name, "-o", out), 1, cause)
    assert not list(out.iterdir())


def test_stack_of_mixed_types_and_nodata(tmp_path, cube, out):
    cube = cube[:3]
    bands = [cube[0].astype("uint8"), cube[1].astype("int16"), cube[2].astype("float32")]
    bands[0][0, 0], bands[1][1, 1], bands[2][2, 2] = 255, -9999, -0.1
    paths = [write_raster(tmp_path / f"LC08_SR_B{n}.tif", bands[n], nodata=v) for n, v in enumerate([255, -9999, -0.1])]
    result = kmr.segment(paths, out)
    assert_same_maps(result, kmr.segment(cube, mask=~np.pad(np.eye(3, dtype=bool), ((0, 37), (0, 47)))))
    assert out / "LC08_SR_classes.tif" in result.files
    assert_refused(invoke("segment", *paths), 2, "--stack", "kmr batch")


def test_stack_refuses_layers_that_share_no_ground(tmp_path, cube, scene, out):
    other = write_raster(tmp_path / "other.tif", cube, crs="EPSG:32634")
    assert_refused(invoke("segment", "--stack", scene, other, "-o", out), 1, "other.tif shares no ground")


def test_open_datasets(scene, expected):
    with rasterio.open(scene) as dataset, WarpedVRT(dataset) as warped, MemoryFile(scene.read_bytes()) as memory:
        for source in (dataset, warped, memory.open(encoding="utf-8")):
            assert_same_maps(kmr.segment(source), expected)
            assert not source.closed


CENTERS = [[20.5, 21, 22, 23, 24, 25], [60, 61.25, 62, 63, 64, 65], [90, 91, 92, 93, 94, 95]]
PLAIN = "".join(",".join(map(str, row)) + "\n" for row in CENTERS)


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.strip(),
        PLAIN.replace("\n", ",checked\n"),
        "".join(" ".join(f"{value:.18e}" for value in row) + "\n" for row in CENTERS),
        "\ufeff" + PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", ",,\r"),
        PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "  "),
        '"' + PLAIN.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
        "Centers, May 2020\n\n,,,\nb1,b2,b3,b4,b5,b6\n" + PLAIN + "\n# done\n",
        "name,450,550,650,750,850,950\n" + "".join(f"class {n},{line}\n" for n, line in enumerate(PLAIN.split())),
    ],
)
def test_centers_as_spreadsheets_save_them(tmp_path, cube, text):
    (tmp_path / "c.csv").write_bytes(text.encode())
    assert kmr.segment(cube, centers=tmp_path / "c.csv").summary["initial_centers"] == CENTERS


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN.replace(",92", "").encode(), "line 3"),
        (PLAIN.replace("92", "").encode(), "line 3"),
        (PLAIN.replace("21", "n/a").encode(), "line 1"),
        (PLAIN.replace("20.5", "2O.5").encode(), "line 1"),
        (PLAIN.replace(",", ";").replace("92", "1,234").encode(), "decimal mark"),
        (b"1,2,3,4,5,6\n" + PLAIN.encode(), "heading"),
        (PLAIN.replace("20.5", "#DIV/0!").encode(), "line 1"),
        (b"1,2\n" * 6, "per column"),
        (PLAIN.encode("utf-16"), "UTF-8"),
        (b"\n", "rows"),
    ],
)
def test_unclear_centers_are_refused(tmp_path, scene, out, content, cause):
    (tmp_path / "c.csv").write_bytes(content)
    assert_refused(invoke("segment", scene, "--centers", tmp_path / "c.csv", "-o", out), 1, cause)


@pytest.mark.parametrize("interleave", ["pixel", "band"])
@pytest.mark.parametrize("shape", [{"tiled": True, "blockxsize": 208, "blockysize": 160}, {"blockysize": 110}])
@pytest.mark.parametrize(
    ("dtype", "packing"),
    [
        ("int16", {}),
        ("int16", {"compress": "deflate"}),
        ("int16", {"compress": "deflate", "predictor": 2}),
        ("float32", {"compress": "deflate", "predictor": 2}),
        ("float32", {"compress": "deflate", "predictor": 3}),
    ],
)
def test_large_tiff_chunks(tmp_path, interleave, shape, dtype, packing):
    cube = make_cube(5, 250, 310, dtype) - 60
    path = write_raster(tmp_path / "a.tif", cube, interleave=interleave, **shape, **packing)
    for bands, window in [(None, 10**8), ([4, 2], 10**5)]:
        with mock.patch("kmr.sources.readers.reader.WINDOW_BYTES", window):
            assert kmr.fit(path, bands=bands).digest() == kmr.fit(cube, bands=bands).digest()
    if packing:
        content = bytearray(path.read_bytes())
        content[len(content) // 3] ^= 0x55
        path.write_bytes(content)
        with pytest.raises(kmr.InputError, match="damaged"):
            kmr.fit(path)


def test_named_columns_of_centers_follow_the_band_names(tmp_path):
    (tmp_path / "c.csv").write_text("id,NIR,Red\n1,4000,300\n2,100,200\n")
    result = kmr.segment(SAMPLES / "farm.tif", bands="3,4", centers=tmp_path / "c.csv")
    assert result.summary["initial_centers"] == [[300, 4000], [200, 100]]


def test_a_row_of_totals_is_no_center(tmp_path, cube):
    rows, path = "name,a,b\nsoil,20,30\ncrop,70,85\n", tmp_path / "c.csv"
    path.write_text(rows + "Total,90,115\n")
    assert kmr.segment(cube[:2], centers=path).summary["initial_centers"] == [[20, 30], [70, 85]]
    path.write_text(rows + ",90,115\n")
    with pytest.raises(kmr.InputError, match="line 4, is the sum"):
        kmr.segment(cube[:2], centers=path)
