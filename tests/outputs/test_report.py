"""`kmr report`."""

import csv
import json
import re
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from landscape import cleared, ground, seen
from products import S2_CLEAR, scl, sentinel2
from rasterio.transform import from_origin
from support import SAMPLES, assert_refused, batch, invoke, make_cube, read_json, read_map, write_raster

import kmr
from kmr.sources.dates import date_in, dates_in


def table(path):
    return list(csv.DictReader(path.open(encoding="utf-8")))


def crossed(rows):
    return {(int(row["from_class"]), int(row["to_class"])): int(row["pixels"]) for row in rows}


def expected_crossing(first, second):
    pairs, counts = np.unique(np.array([first, second])[:, (first > 0) & (second > 0)], axis=1, return_counts=True)
    return dict(zip(map(tuple, pairs.T.tolist()), counts.tolist(), strict=True))


@pytest.fixture
def legend(tmp_path, cube):
    kmr.legend(kmr.fit(cube, k=3), name={1: "<b>water</b>", 2: "=crop"}).save(tmp_path / "legend.json")
    return tmp_path / "legend.json"


@pytest.mark.parametrize("options", [[], ["--format", "ENVI"]])
def test_areas_and_transitions_follow_the_dates(tmp_path, legend, out, options):
    names = ["b_2021-03-04", "a_20220506", "c_2023_07"]
    for seed, name in enumerate(names):
        where = from_origin(500000 + 90 * (seed == 2), 4000000, 30, 30)
        write_raster(tmp_path / f"in/{name}.tif", make_cube(seed=0)[:, :, :: 1 - 2 * (seed % 2)], transform=where)
    write_raster(tmp_path / "in/far_2022.tif", make_cube(), transform=from_origin(501200, 4000000, 30, 30))
    batch(tmp_path / "in", "-o", out, "--model", legend, "--table", *options)
    with mock.patch("kmr.pipeline.map_reading._MOST_STRIP_PIXELS", 350):
        result = json.loads(invoke("report", out, "-o", tmp_path / "report", "--json").stdout)
    assert [scene["date"] for scene in result["scenes"]] == ["2021-03-04", "2022", "2022-05-06", "2023-07"]
    rows, maps = (
        table(tmp_path / "report/report.csv"),
        [read_map(next(out.glob(f"{name}_classes.[ti][im]?"))) for name in names],
    )
    for name in names:
        own = table(out / f"{name}_classes.csv")
        assert [{key: row[key] for key in own[0]} for row in rows if row["scene"] == name] == own
    rows = table(tmp_path / "report/report_transitions.csv")
    assert list(dict.fromkeys((row["from_scene"], row["to_scene"]) for row in rows)) == [
        tuple(names[:2]),
        tuple(names[1:]),
    ]
    assert crossed(row for row in rows if row["to_scene"] == names[1]) == expected_crossing(*maps[:2])
    assert crossed(row for row in rows if row["to_scene"] == names[2]) == expected_crossing(
        maps[1][:, 3:], maps[2][:, :-3]
    )
    assert all(float(row["area"]) == 900 * int(row["pixels"]) for row in rows) and "'=crop" in {
        row["to_name"] for row in rows
    }
    page = (tmp_path / "report/report.html").read_text("utf-8")
    assert "&lt;b&gt;water" in page and "<b>water" not in page and not re.search(r'(src|href)="(?!data:)', page)


def test_a_series_of_products_with_clouds(tmp_path, out):
    overcast = np.full_like(scl(), 9)
    products = [
        sentinel2(tmp_path / "in", day=day, clouds=clouds) for day, clouds in ((5, None), (6, overcast), (7, None))
    ]
    kmr.fit(products[0]).save(tmp_path / "m.json")
    batch(tmp_path / "in", "-o", out, "--model", tmp_path / "m.json")
    result = kmr.report(out, out)
    cover = 1 - S2_CLEAR.sum() / 4 / (scl() > 1).sum()
    assert [scene["cloud_cover"] for scene in result["scenes"]] == [pytest.approx(cover), 1, pytest.approx(cover)]
    areas = [
        [float(row[f"{part}_hectares"]) for part in ("mapped", "clouded", "unmapped")]
        for row in table(out / "report.csv")
    ]
    in_view, clear = (scl() > 1).sum() * 0.04, S2_CLEAR.sum() * 0.01
    assert areas[0] == pytest.approx([clear, in_view - clear, S2_CLEAR.size * 0.01 - clear])
    assert areas[6][:2] == pytest.approx([0, S2_CLEAR.size * 0.01])
    (change,) = result["transitions"]
    assert (change["from_date"][-2:], change["to_date"][-2:]) == ("05", "07")
    assert all(cell["from_class"] == cell["to_class"] for cell in change["cells"])


def test_different_legends_are_refused(tmp_path, out):
    scenes = [write_raster(tmp_path / f"in/s_202{seed}.tif", make_cube(seed=seed)) for seed in range(2)]
    batch(*scenes, "-o", out)
    assert_refused(invoke("report", out, "-o", tmp_path / "report"), 1, "s_2020", "s_2021", "different legends")
    assert not (tmp_path / "report").exists()
    kmr.apply(out / "s_2020_model.json", scenes[1], out, overwrite=True, max_reject=100)
    assert len(kmr.report(out, tmp_path / "report")["transitions"]) == 1


def test_a_summary_of_the_first_release(out, tmp_path):
    stored = Path(__file__).parents[1] / "stored"
    kmr.apply(stored / "farm_model.json", SAMPLES / "farm.tif", out)
    for name in ("farm_summary.json", "farm_model.json"):
        shutil.copy(stored / name, out)
    (scene,) = kmr.report(out, tmp_path / "report")["scenes"]
    assert [row["pixels"] for row in scene["classes"]] == read_json(stored / "farm_summary.json")["class_pixels"]


def test_what_is_missing_or_damaged_is_named(scene, out, tmp_path):
    assert_refused(invoke("report", tmp_path, "-o", out), 1, "no results")
    kmr.segment(scene, out)
    kmr.report(out, out)
    assert_refused(invoke("report", out, "-o", out), 1, "--overwrite")
    write_raster(out / "scene_classes.tif", np.full((40, 50), 9, "uint8"))
    assert_refused(invoke("report", out, "-o", out, "--overwrite"), 1, "scene_classes.tif")
    (out / "scene_summary.json").write_text(json.dumps(read_json(out / "scene_summary.json") | {"classes": 3}))
    assert_refused(invoke("report", out, "-o", out, "--overwrite"), 1, "damaged summary")


@pytest.mark.parametrize(
    ("text", "date"),
    [
        ("LC08_L2SP_008059_20191201_20200825_02_T1", "2019-12-01"),
        ("S2A_MSIL2A_20221005T115411_N0400", "2022-10-05"),
        ("ang20150422t163638", "2015-04-22"),
        ("tile_20231345_2019", "2019"),
        ("flair_1054617_6344294", None),
        ("2021-06-01/tile_2048", "2021-06-01"),
        ("2021/06/01/tile_2000", "2021-06-01"),
        ("run_2024-01-05/farm_2019-03-07", "2019-03-07"),
        ("tile_2048", None),
        ("farm_15.03.2023", "2023-03-15"),
        ("farm 03-15-2023", "2023-03-15"),
        ("farm_15032023", "2023-03-15"),
        ("farm_05-05-2023", "2023-05-05"),
        ("farm_2Sep2023", "2023-09-02"),
        ("farm March 5, 2023", "2023-03-05"),
        ("denmark_2023", "2023"),
        ("farm_june_2023", "2023-06"),
        ("HLS.L30.T33TWL.2022165T100000.v2.0", "2022-06-14"),
    ],
)
def test_dates_in_names(text, date):
    assert date_in(text) == date


def test_other_names_show_whether_the_day_comes_first(tmp_path, legend, out):
    assert dates_in(["a_02-09-2023", "a_03-15-2023"]) == ["2023-02-09", "2023-03-15"]
    kmr.apply(legend, write_raster(tmp_path / "farm_02-09-2023.tif", make_cube()), out)
    assert_refused(invoke("report", out, "-o", out), 1, "farm_02-09-2023", "2023-09-02 or 2023-02-09")
    kmr.apply(legend, write_raster(tmp_path / "farm_15-03-2023.tif", make_cube()), out)
    assert [scene["date"] for scene in kmr.report(out, out)["scenes"]] == ["2023-03-15", "2023-09-02"]


def report_on(tmp_path, out, *cubes, fitted=1):
    dates = [write_raster(tmp_path / f"in/a_{2020 + n}-05-01.tif", cube) for n, cube in enumerate(cubes)]
    kmr.fit(dates[:fitted], k=4, init="kmeans++", restarts=3, reject=False).save(tmp_path / "m.json")
    batch(*dates, "-o", out, "--model", tmp_path / "m.json")
    return kmr.report(out, out)


def test_classes_that_follow_the_date_are_not_change(tmp_path, out):
    cube = make_cube().astype("float32")
    result = report_on(tmp_path, out, cube, cube + 22)
    assert result["transitions"][0]["is_relabelled"] and not table(out / "report_transitions.csv")
    assert "kmr change" in result["notes"][0] and "changed class" not in (out / "report.html").read_text("utf-8")


def test_a_swap_of_crops_is_change_but_noise_between_alike_classes_is_uncertain(tmp_path, out):
    cover = ground()
    (change,) = report_on(tmp_path / "a", tmp_path / "a/out", seen(cover), seen(3 - cover))["transitions"]
    assert {cell["kind"] for cell in change["cells"]} == {"change"}
    random, slope = np.random.default_rng(0), np.linspace(100, 200, 50) * np.ones((3, 40, 1))
    (change,) = report_on(tmp_path, out, *(slope + random.normal(0, 6, (2, 3, 40, 50))))["transitions"]
    assert {cell["kind"] for cell in change["cells"]} == {"same", "uncertain"}
    assert "0.0% of 180.0 changed class" in (out / "report.html").read_text("utf-8")


def test_a_chosen_pair(tmp_path, out):
    report_on(tmp_path, out, seen(ground()), seen(ground(1)), seen(cleared(ground())))
    kmr.change(*sorted((tmp_path / "in").iterdir())[::2], out)
    run = invoke("report", out, "-o", out, "--overwrite", "--between", "2020", "a_2022-05-01", "--json")
    (change,) = json.loads(run.stdout)["transitions"]
    moved = sum(cell["pixels"] for cell in change["cells"] if cell["kind"] == "change")
    assert (change["from_date"], moved) == ("2020-05-01", np.count_nonzero(ground() != cleared(ground())))
    assert_refused(invoke("report", out, "-o", out, "--between", "2020", "2019"), 1, "2019", "2021-05-01")
