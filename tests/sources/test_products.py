"""Sentinel-2, Landsat and STAC items, against the same preparation in NumPy."""

import csv
import json
import os
import shutil
from unittest import mock

import numpy as np
import oracle
import pytest
from products import (
    LANDSAT_CLEAR,
    S2_CLEAR,
    S2_DEFAULTS,
    archive,
    landsat,
    landsat_cube,
    qa_pixel,
    repeated,
    s2_cube,
    scl,
    sentinel2,
    stac_item,
)
from support import (
    assert_classifies,
    assert_refused,
    assert_same_maps,
    batch,
    invoke,
    read_json,
    room_for,
    write_raster,
)

import kmr
from kmr.scene.scene import Scene
from kmr.sources.readers.gdal import GdalReader

pytestmark = pytest.mark.usefixtures("many_blocks")
OUTPUTS = "--table", "--simplify", 20, "--preview", "--levels", "1,2"


def assert_reports(result, physical):
    means = [physical[:, result.classes == number].mean(axis=1) for number in range(1, 6)]
    np.testing.assert_allclose([entry["mean"] for entry in result.summary["classes"]], means, atol=1e-9)
    np.testing.assert_allclose(result.model.centers, means, atol=0.03)
    assert result.summary["units"] == "reflectance"


@pytest.mark.parametrize("form", ["folder", "zip", "metadata", "renamed"])
def test_sentinel2_l2a(tmp_path, out, form):
    safe = sentinel2(tmp_path / "in")
    name = {"folder": f"{safe}/", "zip": archive(safe, tmp_path), "metadata": safe / "MTD_MSIL2A.xml"}.get(form)
    result = assert_classifies(name or safe.rename(tmp_path / "mine"), s2_cube(), S2_CLEAR, out_dir=out)
    assert_reports(result, s2_cube() / 1e4)
    assert result.summary["band_names"] == S2_DEFAULTS and result.summary["wavelengths"][0] == 492
    assert result.summary["product"]["date"] == "2022-10-05T11:54:11Z" and result.transform.a == 10
    assert (out / f"{safe.stem}_classes.tif").exists()


def test_clouds_may_be_kept_but_defects_never_are(tmp_path):
    assert_classifies(sentinel2(tmp_path), s2_cube(), repeated(scl() > 1), clouds="keep")


def test_l1c_clouds_as_a_raster_and_as_outlines(tmp_path):
    layers = np.zeros((3, 8, 10), "uint8")
    layers[0, 0, :2] = layers[1, 1, :2] = layers[2, 5] = 1  # Snow is no cloud.
    clear = ~repeated(layers[:2].any(axis=0))
    assert_classifies(sentinel2(tmp_path / "new", "1C", clouds=layers), s2_cube(), clear, cloud_buffer=0)
    ring = "500000 4000000 500120 4000000 500120 3999880 500000 3999880 500000 4000000"
    outlines = f'<Mask xmlns:gml="urn:gml"><gml:Polygon><gml:posList>{ring}</gml:posList></gml:Polygon></Mask>'
    assert_classifies(sentinel2(tmp_path / "old", "1C", offset=0, clouds=outlines), s2_cube(), clear, cloud_buffer=0)


def test_the_grid_is_that_of_the_finest_used_band(tmp_path):
    safe = sentinel2(tmp_path)
    coarse = s2_cube(bands=["B12", "B8A", "B05"])[:, ::2, ::2]
    for bands in ("swir2,b8a,B5", "2000nm..2400nm,B8A,700nm..710nm"):
        assert assert_classifies(safe, coarse, S2_CLEAR[::2, ::2], bands=bands).transform.a == 20
    averaged = s2_cube().reshape(10, 24, 2, 30, 2).mean(axis=(2, 4))
    assert_classifies(safe, averaged, S2_CLEAR[::2, ::2], res=20)
    assert_refused(invoke("info", safe, "-b", "B13"), 1, "B13")


@pytest.mark.parametrize(("satellite", "level"), [(5, 2), (8, 2), (9, 1)])
@pytest.mark.parametrize("form", ["folder", "tar", "txt", "xml", "json"])
def test_landsat(tmp_path, satellite, level, form):
    folder = landsat(tmp_path / "in", satellite, level)
    name = {"folder": folder, "tar": archive(folder, tmp_path)}.get(form, folder / f"{folder.name}_MTL.{form}")
    result = assert_classifies(name, landsat_cube(), LANDSAT_CLEAR)
    assert_reports(result, landsat_cube() * 2.75e-5 - 0.2 if level == 2 else (landsat_cube() * 2e-5 - 0.1) / 0.5)


def test_a_stac_item_here_and_on_a_server(server):
    item = stac_item(server.folder)
    for name in (item, f"{server.url}/item.json"):
        result = assert_classifies(name, s2_cube(), S2_CLEAR)
        assert_reports(result, s2_cube() / 1e4)
    item.write_text(item.read_text("utf-8").replace("./B02.tif", (server.folder / "B02.tif").as_posix()))
    assert_refused(invoke("info", f"{server.url}/item.json"), 1, "names the local file")


def test_an_area_of_a_remote_item_is_fetched_in_proportion(server):
    random = np.random.default_rng(0)
    planes = {band: random.integers(1000, 9000, (2560, 2560), "uint16") for band in ("B02", "B03", "B04")}
    stac_item(server.folder, planes, tiled=True, blockxsize=128, blockysize=128, compress="deflate")
    result = kmr.segment(f"{server.url}/item.json", bounds=(505000, 3990000, 507560, 3992560))
    np.testing.assert_array_equal(result.classes, oracle.class_map(np.array([*planes.values()])[:, 744:1000, 500:756]))
    assert server.sent() < 0.05 * sum(file.stat().st_size for file in server.folder.iterdir())


def test_a_remote_archive(server, tmp_path):
    packed = archive(sentinel2(tmp_path), server.folder)
    assert_classifies(f"{server.url}/{packed.name}", s2_cube(), S2_CLEAR)
    assert_classifies(f"{server.url}/{packed.name}", s2_cube()[:, :, :30], S2_CLEAR[:, :30], bounds="0 0 500300 5e6")


def test_streaming_changes_nothing(tmp_path):
    with room_for(9000):
        result = assert_classifies(sentinel2(tmp_path), s2_cube(), S2_CLEAR)
    assert result.summary["resources"]["storage"] == "scratch"


def test_a_missing_piece_is_named(tmp_path, out):
    safe, folder = sentinel2(tmp_path), landsat(tmp_path)
    packed = archive(safe, tmp_path)
    os.truncate(packed, packed.stat().st_size // 2)
    assert_refused(invoke("segment", packed, "-o", out), 1, "truncated")
    next(safe.rglob("*B11*")).unlink()
    assert_refused(invoke("segment", safe, "-o", out), 1, "lacks T_B11_20m.jp2")
    assert kmr.info(safe, bands="red,green")["valid_pixels"] == S2_CLEAR.sum()
    (safe / "MTD_MSIL2A.xml").unlink()
    assert_refused(invoke("segment", safe, "-o", out), 1, "lacks MTD_MSIL2A.xml")
    next(folder.glob("*QA_PIXEL*")).unlink()
    assert_refused(invoke("segment", folder, "-o", out), 1, "QA_PIXEL.TIF", "--clouds keep")
    assert_classifies(folder, landsat_cube(), clouds="keep")
    assert not out.exists() or not list(out.iterdir())


def test_a_batch_takes_each_product_as_one_scene(tmp_path, out):
    downloads = tmp_path / "in"
    clear, clouded = sentinel2(downloads), sentinel2(downloads, day=6, clouds=np.full((24, 30), 9, "uint8"))
    packed, folder = archive(sentinel2(tmp_path, day=7), downloads), landsat(downloads)
    expected = {clear.name: "done", clouded.name: "clouded", packed.name: "done", folder.name: "done"}
    assert batch(downloads, "--recursive", "-o", out, *OUTPUTS) == expected
    assert set(batch(downloads, "-o", out, *OUTPUTS).values()) <= {"skipped", "clouded"}
    assert not invoke("batch", downloads, "-o", out, "-q", *OUTPUTS).output
    summary = read_json(out / f"{clouded.stem}_summary.json")
    assert (summary["status"], summary["valid_pixels"]) == ("clouded", 0)


def test_a_batch_waits_for_a_product_that_is_arriving(tmp_path, out):
    safe = sentinel2(tmp_path / "in")
    late = next(safe.rglob("*B11*"))
    shutil.move(late, tmp_path / "held")
    assert batch(tmp_path / "in", "-o", out) == {safe.name: "incomplete"}
    for path in (safe, *safe.rglob("*")):
        os.utime(path, (0, 0))
    assert batch(tmp_path / "in", "-o", out, status=1) == {safe.name: "failed"}
    shutil.move(tmp_path / "held", late)
    assert batch(tmp_path / "in", "-o", out) == {safe.name: "done"}


def test_one_model_serves_both_satellites_and_baselines(tmp_path):
    new, old = sentinel2(tmp_path / "in"), sentinel2(tmp_path / "in", offset=0, satellite="B", day=6)
    for distance in ("euclidean", "angle"):
        fitted = kmr.segment(new, distance=distance)
        fitted.model.save(tmp_path / "m.json", overwrite=True)
        for scene in (new, old):
            assert_same_maps(kmr.apply(tmp_path / "m.json", scene), fitted)
    sentinel2(tmp_path / "in", day=7, clouds=np.full((24, 30), 8, "uint8"))
    assert invoke("fit", tmp_path / "in", "-o", tmp_path / "all.json").exit_code == 0
    np.testing.assert_allclose(read_json(tmp_path / "all.json")["centers"], kmr.fit([new, new]).centers, atol=1e-9)


def test_one_model_serves_landsat_5_to_9(tmp_path):
    old, new = landsat(tmp_path, 5), landsat(tmp_path, 9)
    assert_same_maps(kmr.apply(kmr.fit(old), new), kmr.segment(old))
    np.testing.assert_allclose(kmr.fit([old, new]).centers, kmr.fit([old, old]).centers)


def test_centers_are_given_as_they_are_reported(tmp_path):
    safe = sentinel2(tmp_path)
    summary = kmr.segment(safe).summary
    assert kmr.segment(safe, centers=summary["initial_centers"]).summary["class_pixels"] == summary["class_pixels"]


def test_loose_band_files_keep_their_names_and_quality_layers_stay_out(tmp_path, out):
    files = sorted(landsat(tmp_path).glob("*.TIF"))
    bands, quality = [file for file in files if "_SR_" in file.name][1:], files[0]
    result = assert_classifies(
        [*bands, quality], landsat_cube(), LANDSAT_CLEAR, mask=quality, out_dir=out, band_stats=True
    )
    with next(out.glob("*_regions.csv")).open(encoding="utf-8") as file:
        assert "mean_SR_B2" in next(csv.reader(file))
    assert result.summary["bands_dropped"] == [{"band": 7, "reason": "a quality layer"}]


def test_info_shows_what_was_understood(tmp_path):
    safe = sentinel2(tmp_path)
    shown = invoke("info", safe).stdout
    assert all(words in shown for words in ("Sentinel-2 L2A", "2022-10-05", "B04 (red)", "0.0001", "SCL"))
    assert json.loads(invoke("info", safe, "--json").stdout)["valid_pixels"] == S2_CLEAR.sum()


def test_a_stacked_picture_is_left_out_by_its_name(tmp_path, cube):
    files = [write_raster(tmp_path / f"T_{name}.tif", part) for name, part in (("B02", cube[0]), ("TCI", cube[1:4]))]
    assert "left out bands 2-4 (TCI): a quality layer" in assert_classifies(files, cube[:1]).summary["notes"]


def test_clouds_are_counted_apart_from_fill_and_from_the_area(tmp_path):
    product = landsat(tmp_path)
    clouds = np.isin(qa_pixel(), [2, 4, 8, 16])
    assert kmr.segment(product).summary["cloud_pixels"] == clouds.sum() > 0
    half = np.indices(clouds.shape)[1] < np.argwhere(clouds)[:, 1].mean()
    assert kmr.segment(product, mask=half).summary["cloud_pixels"] == (clouds & half).sum()
    assert kmr.segment(product, clouds="keep").summary["cloud_pixels"] is None


@pytest.mark.parametrize("text", ["[]", "3", '{"LANDSAT_METADATA_FILE": []}', '{"LANDSAT_METADATA_FILE": {"A": 1}}'])
def test_json_that_is_no_mtl_file(tmp_path, text):
    path = next(landsat(tmp_path).glob("*_MTL.json"))
    path.write_text(text)
    assert_refused(invoke("info", path), 1, "no MTL file")


@pytest.mark.parametrize("blank", [{"value": 0, "nodata": 0}, {"value": np.nan}, {"value": 0}])
def test_a_date_that_came_with_all_its_clouds_blanked_is_finished(tmp_path, scene, out, blank):
    kmr.fit(scene).save(tmp_path / "m.json")
    empty = write_raster(tmp_path / "in/a.tif", np.full((6, 40, 50), blank.pop("value"), "float32"), **blank)
    statuses = [batch(empty, "-o", out, "--model", tmp_path / "m.json")["a.tif"] for _ in range(2)]
    assert statuses == ["clouded", "skipped"]


def test_a_band_with_no_data_is_not_taken_for_cloud(tmp_path, out):
    product = landsat(tmp_path)
    kmr.fit(product).save(tmp_path / "m.json")
    write_raster(next(product.glob("*SR_B4.TIF")), np.zeros((48, 60), "uint16"), driver="GTiff")
    assert batch(product, "-o", out, "--model", tmp_path / "m.json", status=1) == {product.name: "failed"}


def test_level_1_waits_for_its_cloud_mask(tmp_path, out):
    metadata = sentinel2(tmp_path / "in", "1C") / "MTD_MSIL1C.xml"
    metadata.write_text(
        metadata.read_text("utf-8").replace("<Granule", "<PROCESSING_BASELINE>05.00</PROCESSING_BASELINE><Granule")
    )
    assert set(batch(tmp_path / "in", "-o", out).values()) == {"incomplete"}
    for path in (metadata.parent, *metadata.parent.rglob("*")):
        os.utime(path, (4e9, 4e9))
    assert set(batch(tmp_path / "in", "-o", out, status=1).values()) == {"failed"}


def test_a_renamed_archive_and_a_damaged_item_are_not_passed_over(tmp_path, out):
    (tmp_path / "in").mkdir()
    archive(safe := sentinel2(tmp_path), tmp_path).rename(tmp_path / "in/download (1).zip")
    (tmp_path / "in/item.json").write_text('{"type": "Feature", "stac_version": "1.0.0", "id": "a", "ass')
    os.utime(tmp_path / "in/item.json", (0, 0))
    assert batch(tmp_path / "in", "-o", out, status=1) == {"download (1).zip": "done", "item.json": "failed"}
    assert (out / f"{safe.stem}_classes.tif").exists()


@pytest.mark.parametrize("room", [10**9, 0])
def test_chunks_under_cloud_are_not_decoded_and_change_nothing(tmp_path, room):
    clouds = scl()
    clouds[: len(clouds) * 2 // 3] = 9
    safe, decoded = sentinel2(tmp_path, clouds=clouds), []
    with mock.patch.object(Scene, "skips_hidden", False):
        whole = kmr.segment(safe, cloud_buffer=0)
    start, read = GdalReader.__init__, GdalReader.read

    def in_small_chunks(reader, *arguments):
        start(reader, *arguments)
        reader.chunk = 6, 6

    def counted(reader, window, *rest):
        decoded.extend(window.rows if "B04" in reader.opener.location.name else ())
        read(reader, window, *rest)

    with (
        mock.patch.multiple(GdalReader, __init__=in_small_chunks, read=counted),
        mock.patch("kmr.validity.skipping._LEAST_PIECE_BYTES", 1),
        room_for(room),
    ):
        skipping = kmr.segment(safe, cloud_buffer=0)
    assert_same_maps(skipping, whole)
    assert skipping.summary["cloud_pixels"] == whole.summary["cloud_pixels"]
    assert min(decoded) >= len(whole.classes) // 2
