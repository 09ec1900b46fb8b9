"""Amazon's, Google's and Azure's stores, on a loopback server that answers as they do."""

import numpy as np
import pytest
from products import LANDSAT_CLEAR, S2_CLEAR, landsat, landsat_cube, s2_cube, stac_item
from support import assert_classifies, assert_refused, batch, invoke, write_envi, write_raster

import kmr


@pytest.fixture(params=[(store, missing) for store in ("s3", "gs", "az") for missing in (404, 403)], ids=str)
def bucket(request, server, monkeypatch, tmp_path):
    """Its URL. Every store is given keys and the server's address, so that GDAL asks no other host for any."""
    store, missing = request.param
    server.configure(store=store, missing=missing)
    settings = {
        "AWS_S3_ENDPOINT": server.url.removeprefix("http://"),
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_ACCESS_KEY_ID": "id",
        "AWS_SECRET_ACCESS_KEY": "key",
        "CPL_GS_ENDPOINT": f"{server.url}/",
        "CPL_GCE_SKIP": "YES",
        "GS_ACCESS_KEY_ID": "id",
        "GS_SECRET_ACCESS_KEY": "key",
        "AZURE_STORAGE_CONNECTION_STRING": f"AccountName=a;AccountKey=a2V5;BlobEndpoint={server.url}",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("kmr.files.remote.PAUSES", (0,) * 5)
    monkeypatch.setenv("GDAL_HTTP_RETRY_DELAY", "0.001")
    name = tmp_path.name.replace("_", "-")
    server.bucket = server.folder / name
    server.bucket.mkdir()
    return f"{store}://{name}"


@pytest.mark.parametrize("name", ["a.tif", "lzw.tif", "a.jp2", "a.hdr", "a.img", "a.png"])
def test_a_raster(server, bucket, cube, name):
    cube = cube[:3]
    write_raster(server.bucket / "d/a.tif", cube)
    write_raster(server.bucket / "d/lzw.tif", cube, compress="lzw")
    write_raster(server.bucket / "d/a.jp2", cube, driver="JP2OpenJPEG", reversible=True, quality=100)
    write_raster(server.bucket / "d/a.png", cube, driver="PNG")
    write_envi(server.bucket / "d/a.img", cube)
    assert assert_classifies(f"{bucket}/d/{name}", cube).crs.to_epsg() == 32633


def test_products(server, bucket):
    stac_item(server.bucket / "item")
    assert_classifies(f"{bucket}/item/item.json", s2_cube(), S2_CLEAR)
    assert_classifies(f"{bucket}/{landsat(server.bucket).name}", landsat_cube(), LANDSAT_CLEAR)


def test_a_missing_or_forbidden_key_is_named_at_once(server, bucket, cube, out):
    write_raster(server.bucket / "private.tif", cube)
    server.fail(403, name="private")
    for name in ("absent.tif", "private.tif"):
        result = invoke("segment", f"{bucket}/{name}", "-o", out)
        assert_refused(result, 1, name, "HTTP 40")
        assert "tries" not in result.stderr


def test_a_busy_store_is_not_taken_to_lack_a_sidecar(server, bucket, cube):
    cube[:, :9] = 999
    write_raster(server.bucket / "a.tif", cube, nodata=999, profile="baseline")
    server.fail(503, name="aux.xml", times=3)
    assert_classifies(f"{bucket}/a.tif", cube, cube[0] != 999)
    server.fail(503, name="aux.xml")
    with pytest.raises(kmr.InputError, match=r"aux\.xml .*over the network"):
        kmr.segment(f"{bucket}/a.tif")


def test_a_batch_redoes_a_key_when_it_changes(server, bucket, cube, out):
    write_raster(server.bucket / "a.tif", cube)
    assert [batch(f"{bucket}/a.tif", "-o", out)["a.tif"] for _ in range(2)] == ["done", "skipped"]
    write_raster(server.bucket / "a.tif", np.flip(cube)).touch()
    assert batch(f"{bucket}/a.tif", "-o", out) == {"a.tif": "done"}


@pytest.mark.parametrize("bucket", [("s3", 404)], indirect=True)
def test_a_wrong_key_is_named_at_once(server, bucket, out):
    server.configure(store="s3", needs_signature=True)
    result = invoke("segment", f"{bucket}/a.tif", "-o", out)
    assert_refused(result, 1, "signature")
    assert "tries" not in result.stderr
