"""Remote scenes give the right maps or a failure that names its cause, and no secret gets out."""

import json
import re
import traceback
import zipfile
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
import pytest
import rasterio.shutil
from products import S2_CLEAR, archive, s2_cube, sentinel2, stac_item
from support import (
    GRID,
    assert_classifies,
    assert_refused,
    assert_same_maps,
    invoke,
    make_cube,
    settled,
    write_envi,
    write_raster,
)

import kmr
from kmr.redaction import without_secrets

SECRET = "s3c.r3t/t0k.en"
FORMATS = {
    "strips.tif": {},
    "tiles.tif": {"tiled": True},
    "small_tiles.tif": {"tiled": True, "blockxsize": 32, "blockysize": 32},
    "lzw.tif": {"compress": "lzw", "interleave": "band"},
    "cog.tif": {"driver": "COG", "blocksize": 128},
    "deflate_cog.tif": {"driver": "COG", "compress": "deflate", "blocksize": 128},
    "a.jp2": {"driver": "JP2OpenJPEG", "reversible": True, "quality": 100},
    "a.pix": {"driver": "PCIDSK"},
    "a.bsq": None,
    "a.bil": None,
    "a.bip": None,
}


@pytest.fixture(scope="module")
def large():
    cube = make_cube(6, 300, 400)
    cube[:, :30] = 999
    return cube, kmr.segment(cube, nodata=999)


@pytest.fixture(autouse=True)
def no_pauses(monkeypatch):
    monkeypatch.setattr("kmr.files.remote.PAUSES", (0,) * 5)
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.001")
    monkeypatch.setattr("kmr.sources.readers.reader.WINDOW_BYTES", 300_000)


def publish(server, name, cube):
    if FORMATS[name] is None:
        write_envi(server.folder / name, cube, name[-3:], extra="data ignore value = 999\n")
    else:
        write_raster(server.folder / name, cube, nodata=999, **FORMATS[name])
    return f"{server.url}/{name}"


@pytest.mark.parametrize("name", FORMATS)
def test_random_faults_end_in_the_right_maps_or_a_clean_failure(server, large, name):
    url, successes = publish(server, name, large[0]), 0
    for seed, rate in enumerate([0.03, 0.1, 0.1, 0.2, 0.3, 0.6]):
        server.fail(500, 503, 429, "drop", "cut", "short", rate=rate, seed=f"{name} {seed}")
        try:
            result = kmr.segment(url, threads=2)
        except kmr.InputError as error:
            assert "over the network" in str(error)
        else:
            assert_same_maps(result, large[1])
            assert result.transform == GRID["transform"]
            successes += 1
    assert successes >= 2


@pytest.mark.parametrize("name", FORMATS)
def test_a_file_is_fetched_about_once_and_an_outage_is_named(server, large, name, out):
    url = publish(server, name, large[0])
    assert_same_maps(kmr.segment(url, threads=2), large[1])
    assert server.sent(name) < 1.25 * (server.folder / name).stat().st_size

    server.fail(503, beyond=10_000)
    if name != "a.pix":  # That one is copied in a single request.
        assert_refused(invoke("segment", url, "-o", out), 1, name, "HTTP 503")
    server.fail()
    (server.folder / name).write_bytes((server.folder / name).read_bytes()[:200_000])
    assert_refused(invoke("segment", url, "-o", out), 1, name)
    assert not list(out.glob("*"))


@pytest.mark.parametrize("query", ["", f"?sig={SECRET}"])
@pytest.mark.parametrize("named", ["a.hdr", "a.bil"])
def test_a_remote_envi_pair_by_either_name(server, large, out, named, query):
    publish(server, "a.bil", large[0])
    server.configure(needs_signature=bool(query))
    result = kmr.segment(f"{server.url}/{named}{query}", out)
    assert_same_maps(result, large[1])
    assert out / "a_classes.tif" in result.files and result.summary["scene"] == f"{server.url}/a.bil"


@pytest.mark.parametrize("query", ["", f"?sig={SECRET}"])
@pytest.mark.parametrize("kind", [503, "drop", "cut"])
def test_a_sidecar_is_never_passed_over(server, large, kind, query):
    write_raster(server.folder / "a.tif", large[0], nodata=999, profile="baseline")
    url = f"{server.url}/a.tif{query}"
    server.fail(kind, name="aux.xml", times=3)
    assert_same_maps(kmr.segment(url), large[1])
    server.fail(kind, name="aux.xml")
    with pytest.raises(kmr.InputError, match=r"a\.tif\.aux\.xml .*over the network"):
        kmr.segment(url)


def test_remote_files_behind_a_vrt(server, large, tmp_path):
    for name, vrt in [("tiles.tif", tmp_path / "a.vrt"), ("a.bil", tmp_path / "b.vrt")]:
        url = publish(server, name, large[0])
        rasterio.shutil.copy(server.folder / name, vrt, driver="VRT")
        vrt.write_text(re.sub(rf'"\d">[^<]*{name}', f'"0">/vsicurl/{url}', vrt.read_text("utf-8")))
    server.fail("cut", beyond=100_000, times=4)
    assert_same_maps(kmr.segment(tmp_path / "a.vrt"), large[1])
    with pytest.raises(kmr.InputError, match="through a VRT"):
        kmr.segment(tmp_path / "b.vrt")


def test_a_remote_archive_is_fetched_once_and_checked(server, large):
    publish(server, "a.bip", large[0])
    with zipfile.ZipFile(server.folder / "all.zip", "w") as archive:
        for name in ("a.bip", "a.hdr"):
            archive.write(server.folder / name, name)
    name = f"/vsizip//vsicurl/{server.url}/all.zip/a.hdr"
    assert_same_maps(kmr.segment(name), large[1])
    content = bytearray((server.folder / "all.zip").read_bytes())
    assert server.sent("all.zip") < 1.1 * len(content)
    content[500_000] ^= 1
    (server.folder / "all.zip").write_bytes(content)
    with pytest.raises(kmr.InputError, match="damaged"):
        kmr.segment(name)


def test_a_remote_file_that_changes_meanwhile(server, large):
    url = publish(server, "strips.tif", large[0])
    with pytest.raises(kmr.InputError, match="changed while"):
        kmr.segment(url, progress=lambda *_: (server.folder / "strips.tif").touch())


def assert_no_secret(*texts):
    for text in texts:
        assert not any(part in text for part in ("s3c", "r3t", "t0k", "hunter2")), text


@pytest.mark.parametrize("file", ["a.nc", "a.h5"])
def test_no_secret_gets_out_of_a_container(server, cube, scene, out, file):
    rasterio.shutil.copy(scene, server.folder / "a.nc", driver="netCDF", format="NC4")
    (server.folder / "a.nc").rename(server.folder / file)
    url = f"{server.url}/{file}?token={SECRET}"
    server.configure(needs_signature=True)
    listing = invoke("info", url, "--json")
    assert len(json.loads(listing.stdout)["subdatasets"]) == 6
    name = f'NETCDF:"/vsicurl/{url}":Band2' if file == "a.nc" else f'HDF5:"/vsicurl/{url}"://Band2'
    result = invoke("segment", name, "-o", out, "--json")
    assert result.exit_code == 0, result.stderr
    assert (out / "a_Band2_classes.tif").exists()
    written = [path.name + path.read_bytes().decode("latin-1") for path in out.iterdir()]
    assert_no_secret(listing.output, invoke("info", url).output, result.output, *written)


@pytest.mark.parametrize("kind", ["raster", "envi", "vrt", "item", "signed assets", "archive", "options"])
def test_no_secret_gets_out_of_a_success(server, cube, tmp_path, out, kind):
    def signed(path):
        return f"{server.url}/{path.name}?sv=2024&sig={SECRET}"

    server.configure(needs_signature=True)
    name = signed(write_raster(server.folder / "a.tif", cube))
    if kind == "envi":
        name = signed(write_envi(server.folder / "b.img", cube))
    elif kind == "vrt":
        rasterio.shutil.copy(server.folder / "a.tif", vrt := tmp_path / "a.vrt", driver="VRT")
        vrt.write_text(vrt.read_text("utf-8").replace('"1">served/a.tif', f'"0">/vsicurl/{name.replace("&", "&amp;")}'))
        name = settled(vrt)
    elif kind == "item":
        name = signed(stac_item(server.folder))
    elif kind == "signed assets":
        text = re.sub(
            r"\./(\w+\.tif)", lambda match: signed(Path(match[1])), stac_item(server.folder).read_text("utf-8")
        )
        (name := tmp_path / "item.json").write_text(text)
        settled(name)
    elif kind == "archive":
        name = signed(archive(sentinel2(tmp_path), server.folder))
    elif kind == "options":
        name = "/vsicurl?" + urlencode({"header.Authorization": "hunter2", "url": name})
    results = [
        invoke("info", name, "--json"),
        invoke("info", name, "-v"),
        invoke("segment", name, "-o", out, "--json", "--table"),
        invoke("batch", name, "-o", out / "batch", "--json"),
        invoke("fit", name, "-o", out / "model.json", "--json"),
        invoke("report", out / "batch", "-o", out, "--json"),
    ]
    assert [result.exit_code for result in results] == [0] * 6, [result.stderr for result in results]
    written = [path.name + path.read_bytes().decode("latin-1") for path in out.rglob("*.*") if path.suffix != ".html"]
    assert_no_secret(*(result.output for result in results), *written, repr(kmr.info(name)), repr(kmr.segment(name)))


def test_no_secret_gets_out_of_a_failure(server, large, scene, out):
    content = bytearray(write_raster(server.folder / "a.tif", large[0], compress="lzw").read_bytes())
    content[100_000:200_000] = b"\xff" * 100_000
    (server.folder / "a.tif").write_bytes(content)
    (server.folder / "b.tif").write_text("no raster")
    for name in ("a.tif", "b.tif", "absent.tif"):
        url = f"{server.url.replace('//', '//me:hunter2@')}/{name}?token={SECRET}"
        with pytest.raises(kmr.InputError) as caught:
            kmr.segment(url)
        assert_no_secret("".join(traceback.format_exception(caught.value)))
    for arguments in (["segment", scene, "--model", url], ["segment", scene, "--mask", url], ["evaluate", scene, url]):
        result = invoke(*arguments)
        assert result.exit_code and "absent.tif" in result.stderr
        assert_no_secret(result.output)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("cannot read https://me:p@w@host/a.tif?sig=abc now", "cannot read https://host/a.tif now"),
        ("https://host/a.tif?sig=a'b.c: gone", "https://host/a.tif: gone"),
        ('NETCDF:"/vsicurl/http://host/a.nc?t=a.b":x', 'NETCDF:"/vsicurl/http://host/a.nc":x'),
        ("/data/what?.tif", "/data/what?.tif"),
    ],
)
def test_credentials_are_cut_from_text(text, expected):
    assert without_secrets(text) == expected


def test_a_remote_mask(server, cube):
    mask = np.tri(40, 50, dtype="uint8")
    write_raster(server.folder / "mask.tif", mask, compress="deflate")
    assert_same_maps(kmr.segment(cube, mask=f"{server.url}/mask.tif"), kmr.segment(cube, mask=mask))


def test_an_asset_is_not_taken_for_a_namesake_beside_its_item(server, tmp_path):
    text = stac_item(server.folder / "june").read_text("utf-8").replace("./", f"{server.url}/june/")
    july = stac_item(tmp_path / "items", {band: np.ones((48, 60), "uint16") for band in ("B02", "B03", "B04")})
    july.with_name("june.json").write_text(text)
    assert_classifies(july.with_name("june.json"), s2_cube(), S2_CLEAR)


@pytest.mark.parametrize("named", ["files", "folder"])
def test_a_download_whose_names_show_its_item_needs_no_server(server, tmp_path, named):
    item_id = "S2B_33SWV_20230102_0_L2A"
    item = stac_item(tmp_path / (item_id if named == "folder" else "any"))
    prefix = "T33SWV_20230102T030405_" if named == "files" else ""
    for file in item.parent.glob("*.tif"):
        file.rename(file.with_name(prefix + file.name))
    item.write_text(item.read_text("utf-8").replace("./", f"{server.url}/{item_id}/{prefix}"))
    assert_classifies(item, s2_cube(), S2_CLEAR)
