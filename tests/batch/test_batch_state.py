"""What a batch finds, where it puts it, and when it is already done."""

import json
import os
import shutil
import sqlite3
import struct
import time
from unittest import mock

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from support import batch, invoke, make_cube, posix_only, read_json, read_map, settled, write_envi, write_raster

import kmr


def scenes(*arguments):
    return json.loads(invoke("batch", *arguments, "--json").stdout)["scenes"]


def status(*arguments):
    (scene,) = scenes(*arguments, "--dry-run")
    return scene["status"]


@pytest.mark.parametrize("shard", ["1/1", "1/2", "2/2"])
def test_no_scene_of_a_batch_is_replaced(tmp_path, cube, shard):
    inbox = tmp_path / "in"
    write_raster(inbox / "farm.tif", cube)
    own = write_raster(inbox / "farm_regions.tif", cube[:2]).read_bytes()
    for arguments in (["--shard", shard], []):
        statuses = batch(inbox, "-o", inbox, "--overwrite", "--threads", 1, *arguments)
    assert statuses == {"farm.tif": "done", "farm_regions.tif": "done"}
    assert (inbox / "farm_regions.tif").read_bytes() == own
    np.testing.assert_array_equal(read_map(inbox / "farm_tif_classes.tif"), kmr.segment(cube).classes)


def test_no_source_of_another_scenes_vrt_is_replaced(tmp_path, cube, scene, out):
    source = write_raster(out / "scene_regions.tif", cube[:2])
    rasterio.shutil.copy(source, tmp_path / "v.vrt", driver="VRT")
    before = source.read_bytes()
    assert set(batch(scene, settled(tmp_path / "v.vrt"), "-o", out, "--overwrite").values()) == {"done"}
    assert source.read_bytes() == before


def test_a_users_file_beside_a_model_or_a_summary_is_kept(tmp_path, scene, cube, out):
    out.mkdir()
    kmr.fit(scene).save(out / "scene_model.json")
    truth = write_raster(out / "scene_classes.tif", cube[0]).read_bytes()
    assert batch(scene, "-o", out, status=1) == {"scene.tif": "failed"}
    assert (out / "scene_classes.tif").read_bytes() == truth
    batch(scene, "-o", tmp_path / "other")
    (tmp_path / "other/scene_regions.csv").write_text("field notes")
    assert batch(scene, "-o", tmp_path / "other", "--table", status=1) == {"scene.tif": "failed"}


def test_a_redone_scene_keeps_its_further_outputs(scene, out):
    batch(scene, "-o", out, "--table", "--polygons")
    write_raster(scene, make_cube(seed=5))
    assert batch(scene, "-o", out) == {"scene.tif": "done"}
    assert (
        len((out / "scene_regions.csv").read_text("utf-8").splitlines())
        == read_map(out / "scene_regions.tif").max() + 1
    )
    assert "scene_regions.gpkg" in read_json(out / "scene_summary.json")["outputs"]


@pytest.mark.parametrize("damage", [lambda old: b"", lambda old: old[: len(old) // 2], lambda old: bytes(len(old))])
@pytest.mark.parametrize("has_checks", [True, False])
def test_a_damaged_output_is_noticed(scene, out, damage, has_checks):
    *files, summary = kmr.segment(scene, out, table=has_checks, polygons=has_checks).files
    if not has_checks:
        summary.write_text(json.dumps({key: value for key, value in read_json(summary).items() if "check" not in key}))
    for file in files:
        assert status(scene, "-o", out) == "skipped"
        whole = file.read_bytes()
        file.write_bytes(damage(whole))
        assert status(scene, "-o", out) == "pending", file
        file.write_bytes(whole)


def rename_a_class(out):
    path = out / "scene_classes.csv"
    path.write_text(path.read_text("utf-8").replace("class 1", "wheat"))
    return path


def change_one_digit(out):
    """Where a checksum of the start, the middle and the end does not look."""
    path = out / "scene_regions.csv"
    content = bytearray(path.read_bytes())
    assert len(content) > 100_000
    content[content.index(b"1", len(content) // 4)] = ord("2")
    path.write_bytes(content)
    return path


def add_a_column(out):
    with sqlite3.connect(out / "scene_regions.gpkg") as database:
        database.execute("ALTER TABLE regions ADD COLUMN crop TEXT")
    database.close()
    return out / "scene_regions.gpkg"


def compact_the_model(out):
    (out / "scene_model.json").write_text(json.dumps(read_json(out / "scene_model.json"), separators=",:"))
    return out / "scene_model.json"


@pytest.mark.parametrize("edit", [rename_a_class, change_one_digit, add_a_column, compact_the_model])
@pytest.mark.parametrize("summary", ["current", "without crc32", "gone"])
def test_an_edited_output_stays_until_a_rerun_sets_it_aside(tmp_path, out, edit, summary):
    scene = write_raster(tmp_path / "scene.tif", make_cube(rows=150, cols=150))
    kmr.segment(scene, out, table=True, polygons=True)
    if summary == "without crc32":
        stored = read_json(out / "scene_summary.json")
        for check in stored["output_checks"].values():
            del check["crc32"]
        (out / "scene_summary.json").write_text(json.dumps(stored))
    time.sleep(0.02)
    path = edit(out)
    edited = path.read_bytes()
    assert status(scene, "-o", out) == "skipped"
    if summary == "gone":
        (out / "scene_summary.json").unlink()
    (redone,) = scenes(scene, "-o", out, "--table", "--polygons", "--confidence")
    assert f"{path.name} was changed after kmr wrote it, so it is now named {path.name}.old" in redone["notes"]
    assert path.with_name(f"{path.name}.old").read_bytes() == edited != path.read_bytes()
    # With no summary, a GeoPackage cannot be told from an edited one, since it holds the time of its writing.
    assert len(list(out.glob("*.old"))) == 1 + (summary == "gone" and edit is not add_a_column)


@posix_only
def test_edits_that_a_gis_has_yet_to_merge_stay_with_their_geopackage(scene, out):
    kmr.segment(scene, out, polygons=True)
    with sqlite3.connect(out / "scene_regions.gpkg") as open_in_a_gis:
        open_in_a_gis.executescript("PRAGMA journal_mode=WAL; ALTER TABLE regions ADD COLUMN crop TEXT")
    batch(scene, "-o", out, "--table")
    with sqlite3.connect(out / "scene_regions.gpkg.old") as database:
        assert database.execute("SELECT crop FROM regions").fetchone() == (None,)


def test_added_overviews_are_no_damage(scene, out):
    kmr.segment(scene, out)
    with rasterio.open(out / "scene_classes.tif", "r+") as dataset:
        dataset.build_overviews([2])
    assert status(scene, "-o", out) == "skipped"


def test_an_option_that_a_summary_predates_had_its_default(scene, out):
    summary = kmr.segment(scene, out).summary
    del summary["options"]["min_size"]
    (out / "scene_summary.json").write_text(json.dumps(summary))
    assert [status(scene, "-o", out, *more) for more in ([], ["--min-size", 9])] == ["skipped", "other-options"]


def test_a_change_behind_two_vrts_or_a_late_sidecar(tmp_path, scene, out):
    rasterio.shutil.copy(scene, tmp_path / "inner.vrt", driver="VRT")
    outer = tmp_path / "outer.vrt"
    outer.write_text((tmp_path / "inner.vrt").read_text("utf-8").replace("scene.tif", "inner.vrt"))
    changes = [
        (outer, lambda: os.utime(scene, (1, 1))),
        (outer, lambda: (tmp_path / "scene.tif.aux.xml").write_text("<PAMDataset/>")),
        (scene, lambda: (tmp_path / "scene.tfw").write_text("1\n0\n0\n-1\n0\n0\n")),
        (scene, lambda: (tmp_path / "scene.tfw").unlink()),
    ]
    for path, change in changes:
        kmr.segment(path, out, overwrite=True)
        assert status(path, "-o", out) == "skipped"
        change()
        assert status(path, "-o", out) == "pending"


@pytest.mark.parametrize("has_etags", [True, False])
def test_a_remote_scene_is_redone_when_it_changes_and_not_when_it_is_signed_again(server, cube, out, has_etags):
    server.configure(has_etags=has_etags, needs_signature=True)
    write_raster(server.folder / "a.tif", cube)
    url = f"{server.url}/a.tif?X-Amz-Date={{0}}&sig={{0}}".format
    assert [batch(url(number), "-o", out)["a.tif"] for number in (1, 2)] == ["done", "skipped"]
    write_raster(server.folder / "a.tif", cube[::-1] + 1).touch()
    assert [batch(url(number), "-o", out)["a.tif"] for number in (3, 4)] == ["done", "skipped"]
    assert len(os.listdir(out)) == 5


def test_urls_that_differ_in_their_query_are_different_scenes(server, out):
    cubes = [make_cube(seed=seed) for seed in range(3)]
    urls = [f"{server.url}/get.tif?id={write_raster(server.folder / f'{n}.tif', cubes[n]).name}" for n in range(3)]
    assert scenes(urls[0], "-o", out)[0]["status"] == "done"
    found = scenes(*urls, "-o", out)
    assert sorted(scene["status"] for scene in found) == ["done", "done", "skipped"]
    counts = {read_map(f"{scene['output']}_regions.tif").max() for scene in found}
    assert counts == {kmr.segment(cube).summary["regions"] for cube in cubes}


def test_shards_of_urls_depend_on_neither_folder_nor_signature(server, tmp_path, out, monkeypatch):
    found = []
    for index in (1, 2, 3):
        (tmp_path / str(index)).mkdir()
        monkeypatch.chdir(tmp_path / str(index))
        urls = [f"{server.url}/s{n}.tif?odd={index}" for n in range(20)]
        urls += [f"{server.url}/t{n}.img?sig={index}&se={index}" for n in range(20)]
        found += batch(*urls, "-o", out, "--dry-run", "--shard", f"{index}/3")
    assert len(found) == len(set(found)) == 40


def test_finished_scenes_stay_when_the_common_folder_moves(tmp_path, cube, out):
    first, second = (write_raster(tmp_path / f"in/{month}/a.tif", cube) for month in ("may", "june"))
    batch(first, "-o", out)
    found = scenes(first, second, "-o", out)
    assert [(scene["status"], scene["output"]) for scene in found] == [
        ("done", str(out / "june/a")),
        ("skipped", str(out / "a")),
    ]
    assert status(second, "-o", out) == "skipped"


@posix_only
def test_a_linked_band_keeps_its_place(tmp_path, cube, out):
    for band in range(3):
        write_raster(tmp_path / ("in" if band else "elsewhere") / f"s_B{band}.tif", cube[band])
    (tmp_path / "in/s_B0.tif").symlink_to(tmp_path / "elsewhere/s_B0.tif")
    batch(tmp_path / "in", "--stack", "-o", out)
    assert read_json(out / "s_model.json")["centers"] == kmr.fit(cube[:3]).centers.tolist()


@pytest.mark.parametrize("name", ["{}_red {}_green {}_red_edge", "red_{} NIR_{}", "{}_vv {}_vh"])
def test_stacks_of_named_bands(tmp_path, cube, out, name):
    for file in [each.format(site) for each in name.split() for site in ("sitex", "sitey")]:
        write_raster(tmp_path / f"in/{file}.tif", cube[0])
    found = scenes(tmp_path / "in", "--stack", "-o", out, "--dry-run")
    assert sorted(os.path.basename(scene["output"]) for scene in found) == ["sitex", "sitey"]


def test_a_batch_finds_what_segment_reads(tmp_path, out):
    inbox, cube = tmp_path / "in", make_cube(3, dtype="uint8")
    formats = {"b.ers": "ERS", "c.bmp": "BMP", "d.gpkg": "GPKG", "e": "GTiff", "f.zarr": "Zarr"}
    for name, driver in formats.items():
        write_raster(inbox / name, cube, driver=driver)
    header = struct.pack("<6s2h6x2i", b"HEAD74", 0, 3, 50, 40).ljust(128, b"\0")
    (inbox / "a.lan").write_bytes(header + cube.transpose(1, 0, 2).tobytes())
    (inbox / "points.dat").write_text("0 0 1\n1 0 2\n0 1 3\n1 1 4\n")
    (inbox / "notes").write_text("no scene")
    assert list(batch(inbox, "-o", out, "--dry-run")) == ["a.lan", *formats]


@posix_only
def test_a_search_cannot_hang(tmp_path, cube, out):
    inbox = write_raster(tmp_path / "in/deep/a.tif", cube).parent.parent
    for name in ("q.hdr", "r.tif", "s"):
        os.mkfifo(inbox / name)
    for name in ("one", "two", "deep/three"):
        (inbox / name).symlink_to(inbox)
    out.mkdir()
    os.mkfifo(out / "a_summary.json")
    for arguments in ([inbox, "-r"], [f"{inbox}/**/*.tif"], [f"{inbox}/**"]):
        assert batch(*arguments, "-o", out, "--dry-run") == {"a.tif": "pending"}
    assert batch(inbox / "q.hdr", "-o", out, status=1) == {"q.hdr": "failed"}


def test_a_header_is_compared_only_with_its_namesakes(tmp_path, cube, out):
    header = write_envi(tmp_path / "0.img", cube[:1, :2, :2])
    for number in range(1, 50):
        shutil.copy(header, tmp_path / f"{number}.hdr"), shutil.copy(tmp_path / "0.img", tmp_path / f"{number}.img")
    with mock.patch(
        "kmr.sources.formats.envi._likely_data", side_effect=kmr.sources.formats.envi._likely_data
    ) as search:
        assert len(batch(tmp_path, "-o", out, "--dry-run")) == 50
    assert [len(call.args[1]) for call in search.call_args_list] == [2] * 50
