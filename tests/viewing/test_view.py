"""What `kmr view` writes, as far as that can be told without a browser."""

import base64
import json
import re
import shlex
import shutil
import zlib
from pathlib import Path
from unittest import mock

import landscape
import numpy as np
import products
import pytest
import seasons
from rasterio.io import MemoryFile
from support import SAMPLES, assert_refused, invoke, make_cube, read_json, read_map, write_area, write_raster

import kmr
from kmr.viewing import chips, imagery

STORED = Path(__file__).parent.parent / "stored"


def data_of(result, **settings):
    page = Path(kmr.view(result, overwrite=True, **settings)["page"]).read_text("utf-8")
    return json.loads(re.search(r'<script id="data".*?>(.*?)</script>', page)[1])


def unpacked(array):
    return np.frombuffer(zlib.decompress(base64.b64decode(array["bytes"])), f"<u{array['size']}")


def picture(url):
    with MemoryFile(base64.b64decode(url.partition(",")[2])) as file, file.open() as dataset:
        return dataset.read()


def assert_shows(url, cube, valid=...):
    """Each channel rises with its band."""
    for channel, band in zip(picture(url), cube, strict=True):
        assert np.corrcoef(channel[valid].ravel(), band[valid].ravel())[0, 1] > 0.95


@pytest.mark.parametrize("most", [1 << 24, 200])
def test_the_page_holds_the_map_its_areas_and_chips_from_where_they_say(scene, cube, out, most):
    result = kmr.segment(scene, out, k=6, band_names="blue,green,red,nir,swir1,swir2")
    with mock.patch.object(imagery, "_MOST_PIXELS", most), mock.patch.object(chips, "AREA_SIDE", 25):
        data = data_of(result)
    step, side = data["step"], data["chipSide"]
    assert step == (4 if most == 200 else 1)
    np.testing.assert_array_equal(unpacked(data["values"]), result.classes[::step, ::step].ravel())
    counts = np.bincount(result.classes.ravel())[1:7]
    assert np.allclose([each["area"] for each in data["classes"]], counts * 0.09)
    assert np.allclose([each["share"] for each in data["classes"]], counts / cube[0].size)
    values, wanted = unpacked(data["chipValues"]).reshape(-1, side, side), {}
    for value, each in enumerate(data["classes"], 1):
        assert each["chips"]
        for chip in each["chips"]:
            row, col = int(chip["row"] * step), int(chip["col"] * step)
            top, left = (np.clip(at - side // 2, 0, size - side) for at, size in ((row, 40), (col, 50)))
            assert result.classes[row, col] == value
            np.testing.assert_array_equal(values[chip["number"]], result.classes[top : top + side, left : left + side])
            wanted[chip["number"]] = cube[2::-1, top : top + side, left : left + side]
    assert_shows(data["chipImages"][0], np.concatenate([wanted[n] for n in range(len(values))], axis=1))


def test_a_class_that_the_overview_misses_has_a_chip(tmp_path, cube, out):
    cube[:, 13, 17] = 5000
    result = kmr.segment(write_raster(tmp_path / "a.tif", cube), out, centers=[[30] * 6, [80] * 6, [5000] * 6])
    with mock.patch.object(imagery, "_MOST_PIXELS", 200):
        assert [(chip["row"], chip["col"]) for chip in data_of(result)["classes"][2]["chips"]] == [(13 / 4, 17 / 4)]


def test_objects_bring_their_borders(scene, out):
    result = kmr.segment(scene, out, merge="auto", format="ENVI")
    borders, ids = unpacked(data_of(out)["borders"]).reshape(40, 50), result.regions
    np.testing.assert_array_equal(borders[:, :-1] & 1, ids[:, 1:] != ids[:, :-1])
    np.testing.assert_array_equal(borders[:-1] >> 1, ids[1:] != ids[:-1])


@pytest.mark.parametrize("most", [1 << 24, 500])
def test_a_product_is_shown_in_true_colour(tmp_path, out, most):
    result = kmr.segment(products.sentinel2(tmp_path), out, bands="nir,swir1,red")
    with mock.patch.object(imagery, "_MOST_PIXELS", most):
        data = data_of(result)
    planes, step = products.s2_planes(), data["step"]
    means = [
        planes[name].reshape(-1, step, planes[name].shape[1] // step, step).mean(axis=(1, 3))
        for name in ("B04", "B03", "B02")
    ]
    for channel, band in zip(picture(data["images"][0]), means, strict=True):
        assert np.corrcoef(channel.ravel(), band.ravel())[0, 1] > (0.95 if step == 1 else 0.5)


def test_the_imagery_follows_an_area_whose_file_is_gone(tmp_path, scene, cube, out):
    area = write_area(tmp_path / "area.json", [(10, 5), (40, 5), (40, 30), (10, 30)])
    kmr.segment(scene, out, aoi=area)
    area.unlink()
    assert_shows(data_of(out, rgb="6,1,1")["images"][0], cube[[5, 0, 0], 5:30, 10:40])


def layouts(folder, cube):
    bands = [write_raster(folder / f"x_b{n}.tif", plane) for n, plane in enumerate(cube, 1)]
    scene, area = (
        write_raster(folder / "it's a scene.tif", cube),
        write_area(folder / "a.json", [(9, 5), (40, 5), (30, 30)]),
    )
    mask = write_raster(folder / "keep.tif", (cube[0] % 3).astype("uint8"))
    return {
        "stack": ["--stack", *bands, "-b", "1,3,4", "--standardize", "--co", "ZLEVEL=1", "--connectivity", "8"],
        "area": [scene, "--aoi", area, "--mask", f"{mask}:1,2", "--min-size", "0.5ha", "--table", "--nodata", "0"],
        "bounds": [scene, "--bounds", "500300 3999100 501200 3999900", "--res", "60", "--levels", "0.5,1"],
        "series": ["--series", seasons.write_season(folder / "year", *seasons.season()), "--mask", seasons.MASK],
        "guided": [SAMPLES / "farm.tif", "--reference", SAMPLES / "farm_points.csv", "--field", "cover"],
    }


@pytest.mark.parametrize("layout", ["stack", "area", "bounds", "series", "guided"])
def test_the_command_gives_the_same_map_from_any_folder(tmp_path, cube, out, monkeypatch, layout):
    monkeypatch.chdir(tmp_path)
    assert invoke("segment", *layouts(Path("in"), cube)[layout], "-o", out).exit_code == 0
    (tmp_path / "downloads").mkdir()
    monkeypatch.chdir(tmp_path / "downloads")
    data = data_of(out)
    entries = [{"name": each["name"], "clusters": each["clusters"]} for each in data["classes"]]
    Path(data["legendName"]).write_text(json.dumps(entries).join(data["model"]))
    applied = invoke(*shlex.split(data["command"])[1:])
    assert applied.exit_code == 0, applied.stderr
    (first,), (second,) = out.glob("*_classes.tif"), Path().glob("*/*_classes.tif")
    np.testing.assert_array_equal(read_map(second), read_map(first))
    assert {file.name for file in second.parent.iterdir()} == {file.name for file in out.iterdir()} - {
        next(out.glob("*.html")).name
    }
    assert data_of(second.parent)["images"] == data["images"]


def test_a_season_has_its_courses(out):
    data = data_of(kmr.segment(SAMPLES / "season", out, series=True))
    assert "NDVI" in data["chart"]["title"] and len(data["chart"]["ticks"]) == len(data["chart"]["lines"][0][0]) > 3


def test_a_moved_scene_is_asked_for(tmp_path, scene, cube, out):
    before = data_of(kmr.segment(scene, out))
    moved = scene.rename(tmp_path / "elsewhere.tif")
    assert_refused(invoke("view", out, "--overwrite"), 1, "has moved", "scene.tif", "--scene")
    assert_refused(
        invoke("view", out, "--overwrite", "--scene", write_raster(tmp_path / "b.tif", cube[:, :9])), 1, "cover"
    )
    after = data_of(out, scene=moved)
    assert after["images"] == before["images"] and "elsewhere.tif" in after["command"]
    write_raster(scene, cube, compress="lzw")
    assert "changed after the map was made" in data_of(out)["notes"][0]


def test_an_array_must_be_given_again(cube, out):
    result = kmr.segment(cube, out)
    with pytest.raises(kmr.InputError, match="--scene"):
        kmr.view(result)
    assert "SCENE" in data_of(result, scene=cube)["command"]
    with pytest.raises(kmr.UsageError, match="out_dir"):
        kmr.view(kmr.segment(cube))


def test_the_first_releases_result_opens(out):
    options = read_json(STORED / "farm_summary.json")
    kmr.apply(STORED / "farm_model.json", SAMPLES / "farm.tif", out)
    for name in ("farm_summary.json", "farm_model.json"):
        shutil.copy(STORED / name, out)
    assert len(data_of(out, scene=SAMPLES / "farm.tif")["classes"]) == options["k"]


def test_a_change_has_both_dates(tmp_path, out):
    cubes = landscape.seen(landscape.ground()), landscape.seen(landscape.cleared(landscape.ground()), is_later=True)
    files = [write_raster(tmp_path / f"{year}.tif", cube) for year, cube in zip((2020, 2023), cubes, strict=True)]
    kmr.change(*files, out)
    for url, cube in zip(data_of(out, rgb="1,2,4")["images"], cubes, strict=True):
        assert_shows(url, cube[[0, 1, 3]])
    assert_refused(invoke("view", out, "--scene", files[0]), 2, "BEFORE")


def test_the_command_line(tmp_path, scene, out):
    assert_refused(invoke("view", tmp_path), 1, "no result")
    assert_refused(invoke("view", scene), 1, "no result")
    kmr.segment(scene, out)
    report = json.loads(invoke("view", out, "--json").stdout)
    assert report["page"] == str(out / "scene_view.html") and report["bytes"] == Path(report["page"]).stat().st_size
    assert_refused(invoke("view", out), 1, "--overwrite")
    for precious in (scene, out / "scene_model.json"):
        assert_refused(invoke("view", out, "-o", precious, "--overwrite"), 1, "is an input")
    assert_refused(invoke("view", out, "--overwrite", "--memory", "50MB"), 2, "--memory")
    kmr.segment(write_raster(tmp_path / "other.tif", make_cube(1)), out)
    assert_refused(invoke("view", out), 2, "other_summary.json")
    assert invoke("view", out / "other_summary.json", "-q", "-o", tmp_path / "page.html").stderr == ""


def test_a_signed_url_stays_out_of_the_page(server, cube, out):
    write_raster(server.folder / "a.tif", cube)
    kmr.segment(url := f"{server.url}/a.tif?sig=SECRET", out)
    assert "SECRET" not in (out / "a_summary.json").read_text("utf-8") + json.dumps(data_of(out, scene=url))
