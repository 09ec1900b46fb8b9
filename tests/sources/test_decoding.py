"""Pixels are decoded as the file's own format says, or the file is refused."""

import os
import struct
import zipfile

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from hypothesis import given
from hypothesis import strategies as st
from support import GRID, assert_refused, assert_same_maps, invoke, make_cube, posix_only, write_envi, write_raster

import kmr
from kmr.sources.opening import open_raster
from kmr.sources.readers.reader import Window


def set_tiff_tag(path, old, tag, value):
    """Turn one SHORT tag of a little-endian TIFF into another."""
    content = bytearray(path.read_bytes())
    at = content.index(struct.pack("<HHI", old, 3, 1))
    content[at : at + 10] = struct.pack("<HHIH", tag, 3, 1, value)
    path.write_bytes(content)


@pytest.mark.parametrize("profile", [{}, {"tiled": True}, {"compress": "deflate"}])
def test_a_sidecar_cannot_change_how_a_tiff_is_stored(tmp_path, profile):
    cube = make_cube(4, 300, 300)
    path = write_raster(tmp_path / "a.tif", cube, interleave="band", **profile)
    items = '<MDI key="INTERLEAVE">PIXEL</MDI><MDI key="PREDICTOR">2</MDI>'
    (tmp_path / "a.tif.aux.xml").write_text(
        f'<PAMDataset><Metadata domain="IMAGE_STRUCTURE">{items}</Metadata></PAMDataset>'
    )
    assert_same_maps(kmr.segment(path), kmr.segment(cube))


def test_reversed_bits(tmp_path, cube):
    path = write_raster(tmp_path / "a.tif", cube[0])
    set_tiff_tag(path, 284, 266, 2)
    with rasterio.open(path) as dataset:
        reversed_values = dataset.read()
    assert (reversed_values != cube[0]).any()
    assert kmr.fit(path).digest() == kmr.fit(reversed_values).digest()


@given(
    dtype=st.sampled_from(["uint8", "int16", "float32", "float64"]),
    predictor=st.integers(1, 3),
    chunks=st.sampled_from([{"blockysize": 1}, {"blockysize": 7}, {"tiled": True, "blockxsize": 32, "blockysize": 16}]),
    interleave=st.sampled_from(["band", "pixel"]),
    order=st.sampled_from(["little", "big"]),
    place=st.floats(0.4, 0.95),
)
def test_deflate_is_exact_and_checked(tmp_path_factory, dtype, predictor, chunks, interleave, order, place):
    cube = make_cube(3, 64, 96, dtype)
    predictor = min(predictor, 3 if dtype.startswith("float") and order == "little" else 2)
    profile = {"compress": "deflate", "predictor": predictor, "interleave": interleave, "endianness": order, **chunks}
    path = write_raster(tmp_path_factory.mktemp("tiff") / "a.tif", cube, **profile)
    expected = kmr.fit(cube).digest()
    assert kmr.fit(path).digest() == expected
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 0x55
    path.write_bytes(content)
    try:
        assert kmr.fit(path).digest() == expected  # A few bits of a stream are padding.
    except kmr.InputError as error:
        assert "damaged" in str(error)


@given(
    profile=st.sampled_from([{}, {"compress": "deflate", "predictor": 2}, {"compress": "deflate", "predictor": 3}]),
    interleave=st.sampled_from(["band", "pixel"]),
    rows=st.lists(st.integers(0, 40), min_size=2, max_size=2, unique=True).map(sorted),
    cols=st.lists(st.integers(0, 90), min_size=2, max_size=2, unique=True).map(sorted),
)
def test_any_window_of_a_tiled_tiff(tmp_path_factory, profile, interleave, rows, cols):
    cube, tiles = make_cube(3, 40, 90, "float32"), {"tiled": True, "blockxsize": 16, "blockysize": 16}
    path = write_raster(tmp_path_factory.mktemp("tiff") / "a.tif", cube, interleave=interleave, **tiles, **profile)
    window = Window((0, 2), range(*rows), range(*cols))
    np.testing.assert_array_equal(open_raster(path).reader.read_once(window), cube[::2, *window.area])


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
@pytest.mark.parametrize("member", ["a.img", "a.hdr", "a.tif"])
def test_a_damaged_zip(tmp_path, cube, out, method, member):
    write_envi(tmp_path / "a.img", cube), write_raster(tmp_path / "a.tif", cube)
    path = tmp_path / "all.zip"
    with zipfile.ZipFile(path, "w", method) as archive:
        for name in ["a.tif"] if member == "a.tif" else ["a.img", "a.hdr"]:
            archive.write(tmp_path / name, name)
    assert_same_maps(kmr.segment(f"/vsizip/{path}/{member}"), kmr.segment(cube))
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0x10
    path.write_bytes(content)
    assert_refused(invoke("segment", f"/vsizip/{path}/{member}", "-o", out), 1, "damaged")


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace("map info", "description = {" + "step, " * 4000 + "}\nmap info"),
        lambda text: text.replace("map info", "description = " + "x" * 20_000 + " {\nmap info"),
        lambda text: text.replace("\n", "\n\t"),
        lambda text: text.replace("map info", "; old = {1, 2,\nmap info"),
        lambda text: text.replace("map info = ", "map info =\n "),
        lambda text: text.replace("= 999", "= {999}"),
        lambda text: text + "band names = {" + ", ".join(["R\xe9flectance"] * 6) + "}\n",
    ],
)
def test_every_header_keeps_its_place_and_nodata(tmp_path, cube, change):
    cube[:, :9] = 999
    header = write_envi(tmp_path / "a.img", cube, extra="data ignore value = 999\n")
    header.write_bytes(change(header.read_text("utf-8")).encode("latin-1"))
    result = kmr.segment(header)
    assert_same_maps(result, kmr.segment(cube, nodata=999))
    assert (result.crs.to_epsg(), result.transform) == (32633, GRID["transform"])


def test_gdal_reads_the_header_of_a_map_with_many_classes(tmp_path, out):
    kmr.segment(write_raster(tmp_path / "a.tif", make_cube(3, 60, 60)), out, k=1000, max_iter=1, format="ENVI")
    with rasterio.open(out / "a_classes.img") as dataset:
        assert dataset.nodata == 0 and dataset.crs and dataset.colormap(1)[1001][:3] == (255, 0, 255)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
@pytest.mark.parametrize(("major", "minor"), [((64, 3), (0, 0)), ((0, 0), (5, 0)), ((1, 2), (3, 4))])
def test_frame_offsets(tmp_path, cube, interleave, major, minor):
    fields = "major frame offsets = {{{}, {}}}\nminor frame offsets = {{{}, {}}}\n".format(*major, *minor)
    header = write_envi(tmp_path / "a.img", cube, interleave, extra=fields)
    stored = cube.transpose({"bsq": (0, 1, 2), "bil": (1, 0, 2), "bip": (1, 2, 0)}[interleave])

    def padded(content, sizes):
        return b"\xff" * sizes[0] + content + b"\xff" * sizes[1]

    frames = (padded(b"".join(padded(line.tobytes(), minor) for line in frame), major) for frame in stored)
    (tmp_path / "a.img").write_bytes(b"".join(frames))
    assert_same_maps(kmr.segment(header), kmr.segment(cube))
    assert_same_maps(kmr.segment(header, bands=[5, 2]), kmr.segment(cube, bands=[5, 2]))


@pytest.mark.parametrize("start", [b"\xff\xd8\xff\xe0", struct.pack("<4d3i", 10, 10, 1, 1, 20, 30, 1)])
def test_envi_data_that_starts_like_another_format(tmp_path, cube, start):
    cube.reshape(-1).view(np.uint8)[: len(start)] = list(start)
    header = write_envi(tmp_path / "a.img", cube, extra="major frame offsets = {0, 0}\n")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        archive.write(header, "a.hdr"), archive.write(tmp_path / "a.img", "a.img")
    for name in (header, tmp_path / "a.img", *(f"/vsizip/{tmp_path}/all.zip/a.{end}" for end in ("hdr", "img"))):
        assert_same_maps(kmr.segment(name), kmr.segment(cube))


def test_a_header_that_describes_too_little(tmp_path, cube, out):
    header = write_envi(tmp_path / "a.img", cube, "bil")
    text = header.read_text("utf-8")
    for old, new in [("bands = 6", "bands = 5"), ("samples = 50", "samples = 45"), ("type = 12", "type = 1")]:
        header.write_text(text.replace(old, new))
        assert_refused(invoke("segment", header, "-o", out), 1, "longer", "correct the header")
    header.write_text(text.replace("lines = 40", "lines = 39"))
    assert_same_maps(kmr.segment(header), kmr.segment(cube[:, :39]))


def test_an_envi_scene_with_a_mask_file(tmp_path, cube):
    mask = np.tri(40, 50, dtype=bool)
    path = write_raster(tmp_path / "a.img", cube, lambda file: file.write_mask(mask), driver="ENVI")
    assert_same_maps(kmr.segment(path), kmr.segment(cube, mask=mask))


@pytest.mark.parametrize("line", ["datatype R32", "pixeltype float\nbandrowbytes 208"])
def test_esri_keywords_that_gdal_ignores(tmp_path, cube, out, line):
    (tmp_path / "a.bil").write_bytes(cube[0].astype("<f4").tobytes() + bytes(400))
    (tmp_path / "a.hdr").write_text(f"byteorder I\nlayout bil\nnrows 40\nncols 50\nnbands 1\nnbits 32\n{line}\n")
    assert_refused(invoke("segment", tmp_path / "a.bil", "-o", out), 1, line.split()[-2], "misread")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.pix", {"driver": "PCIDSK"}),
        ("a.pix", {"driver": "PCIDSK", "interleaving": "pixel"}),
        ("a.pix", {"driver": "PCIDSK", "interleaving": "tiled", "tilesize": 64}),
        ("a.map", {"driver": "PCRaster"}),
        ("a.nc", {"driver": "netCDF", "format": "NC"}),
        ("a.nc", {"driver": "netCDF", "format": "NC2"}),
    ],
)
def test_formats_that_gdal_pads_with_zeros(tmp_path, out, name, options):
    cube, path = make_cube(1, 300, 280, "float32"), tmp_path / name
    rasterio.shutil.copy(write_raster(tmp_path / "source.tif", cube), path, **options)
    rasterio.shutil.copy(path, tmp_path / "a.vrt", driver="VRT")
    assert_same_maps(kmr.segment(path), kmr.segment(cube))
    path.write_bytes(path.read_bytes()[: -2000 if name != "a.pix" else path.stat().st_size // 2])
    assert_refused(invoke("segment", path, "-o", out), 1, name)
    assert_refused(invoke("segment", tmp_path / "a.vrt", "-o", out), 1)


def test_a_short_file_behind_two_vrts(tmp_path, cube, out):
    write_envi(tmp_path / "a.img", cube)
    rasterio.shutil.copy(tmp_path / "a.img", tmp_path / "inner.vrt", driver="VRT")
    (tmp_path / "outer.vrt").write_text((tmp_path / "inner.vrt").read_text("utf-8").replace("a.img", "inner.vrt"))
    assert_same_maps(kmr.segment(tmp_path / "outer.vrt"), kmr.segment(cube))
    (tmp_path / "a.img").write_bytes(cube.tobytes()[:-10])
    assert_refused(invoke("segment", tmp_path / "outer.vrt", "-o", out), 1, "truncated")


def test_names_and_units_that_are_not_utf8(tmp_path, cube):
    header = write_envi(tmp_path / "a.img", cube, extra="wavelength = {.4, .5, .6, .7, .8, .9}\n")
    header.write_bytes(header.read_bytes() + b"wavelength units = \xb5m\n")
    assert kmr.info(header)["wavelengths"] == [400, 500, 600, 700, 800, 900]
    path = write_raster(tmp_path / "b.tif", cube, lambda file: file.set_band_description(1, "R_flectance"))
    path.write_bytes(path.read_bytes().replace(b"R_f", b"R\xe9f"))
    assert_same_maps(kmr.segment(path), kmr.segment(cube))


@pytest.mark.parametrize("name", [b"caf\xe9.tif", b"caf\xe9/a.tif", b"caf\xe9/caf\xe9.hdr"])
@posix_only
def test_file_names_that_are_not_utf8(tmp_path, cube, name):
    cube[:, :9] = 999
    path = tmp_path / os.fsdecode(name)
    path.parent.mkdir(exist_ok=True)
    if path.suffix == ".hdr":
        write_envi(path.with_suffix(".img"), cube, extra="data ignore value = 999\n")
    else:
        write_raster(tmp_path / "plain.tif", cube, compress="lzw", nodata=999, profile="baseline").rename(path)
        (tmp_path / "plain.tif.aux.xml").rename(f"{path}.aux.xml")
    result = kmr.segment(path)
    assert_same_maps(result, kmr.segment(cube, nodata=999))
    assert result.transform == GRID["transform"] and all(os.path.exists(s["path"]) for s in result.summary["inputs"])


@posix_only
def test_a_pipe_as_a_sidecar(scene, out):
    os.mkfifo(f"{scene}.aux.xml")
    assert_refused(invoke("segment", scene, "-o", out), 1, "aux.xml is a pipe")


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_nodata_matches_as_it_does_for_gdal(tmp_path, dtype):
    cube = make_cube(dtype=dtype)
    cube[:, :9], cube[:, 9] = np.float32(1e22), 1.0001e22
    path = write_raster(tmp_path / "a.tif", cube, nodata=1e22)
    with rasterio.open(path) as dataset:
        assert kmr.info(path)["valid_pixels"] == np.count_nonzero(dataset.read_masks(1)) == 31 * 50


@pytest.mark.parametrize("profile", [{}, {"compress": "deflate"}])
def test_half_precision(tmp_path, profile):
    cube = make_cube(dtype="float16").astype("float32")
    assert_same_maps(kmr.segment(write_raster(tmp_path / "a.tif", cube, nbits=16, **profile)), kmr.segment(cube))


def test_geolocation_arrays_open_from_any_folder(tmp_path, cube, out, monkeypatch):
    write_raster(tmp_path / "lon.tif", cube[0]), write_raster(tmp_path / "lat.tif", cube[1])
    tags = {"X_DATASET": "lon.tif", "Y_DATASET": "GTIFF_DIR:1:lat.tif", "X_BAND": "1", "Y_BAND": "1"}
    write_raster(tmp_path / "a.tif", cube, lambda file: file.update_tags(ns="GEOLOCATION", **tags))
    monkeypatch.chdir(tmp_path)
    kmr.segment("a.tif", out)
    monkeypatch.chdir(out)
    with rasterio.open("a_classes.tif") as dataset:
        for band, key in enumerate(["X_DATASET", "Y_DATASET"]):
            with rasterio.open(dataset.tags(ns="GEOLOCATION")[key]) as array:
                np.testing.assert_array_equal(array.read(1), cube[band])


@pytest.mark.parametrize(
    ("name", "profile"),
    [
        ("a.jp2", {"driver": "JP2OpenJPEG"}),
        ("tiled.jp2", {"driver": "JP2OpenJPEG", "blockxsize": 64, "blockysize": 64}),
        ("bare.j2k", {"driver": "JP2OpenJPEG", "codec": "J2K"}),
        ("boxes_last.jp2", {"driver": "JP2OpenJPEG", "geoboxes_after_jp2c": True}),
        ("jpeg.tif", {"compress": "jpeg"}),
    ],
)
@pytest.mark.parametrize("share", [0.3, 0.98])
def test_a_stalled_download_that_ends_in_zeros(tmp_path, name, profile, share):
    path = write_raster(tmp_path / name, make_cube(3, 300, 300, "uint8"), **profile)
    assert kmr.info(path)["valid_pixels"] == 90_000
    content = path.read_bytes()
    arrived = int(content.rindex(b"\xff\xd9") * share)
    path.write_bytes(content[:arrived].ljust(len(content), b"\0"))
    with pytest.raises(kmr.InputError, match=name):
        kmr.info(path)
