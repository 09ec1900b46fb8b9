"""The manual's walk-through, run as it is written."""

import csv
import re
import shlex
import shutil

import pytest
from support import SAMPLES, invoke, read_json


@pytest.fixture(autouse=True)
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)


def follow(page, recipe=0):
    script = re.findall(r"```sh\n(.*?)```", (SAMPLES.parent / "docs" / page).read_text("utf-8"), re.DOTALL)[recipe]
    results = [invoke(*shlex.split(line)[1:]) for line in script.splitlines()]
    assert {result.exit_code for result in results} == {0}, [result.stderr for result in results]
    return results


def test_from_a_scene_to_a_named_map_its_accuracy_and_its_areas(tmp_path):
    results = follow("naming.md", 1)
    assert float(re.search(r"overall accuracy: (.*)", results[3].stdout)[1]) > 0.95
    for table in ("out/maps/farm_classes.csv", "out/report/report.csv"):
        hectares = {row["name"]: float(row["hectares"]) for row in csv.DictReader((tmp_path / table).open())}
        assert hectares.keys() >= {"water", "forest", "crop", "bare soil", "stubble", "road", "reject"}
        assert round(sum(hectares.values()), 2) == 163.84 and 10 < hectares["water"] < 13


def test_from_a_season_to_a_named_crop_map():
    follow("series.md")
    names = {each["name"] for each in read_json("out/crops/season_summary.json")["classes"]}
    assert names >= {"water", "forest", "wheat", "maize", "grass"}
    checked = invoke("evaluate", "out/crops/season_classes.tif", "--reference", "sample_data/season_points.csv")
    assert float(re.search(r"overall accuracy: (\S*)", checked.stdout)[1]) > 0.85


def test_from_two_dates_to_hectares_of_change(tmp_path):
    follow("change.md")
    rows = csv.DictReader((tmp_path / "out/change/farm_2020_to_2023_classes.csv").open())
    hectares = {row["name"]: float(row["hectares"]) for row in rows}
    assert hectares.pop("forest to bare soil") == pytest.approx(8.37, abs=0.2)
    assert sum(area for name, area in hectares.items() if "to water" in name) == pytest.approx(3.05, abs=0.2)
    assert hectares["unchanged"] > 152


def test_from_a_map_to_hectares_with_intervals():
    printed = follow("accuracy.md")[-1].stdout
    low, high = map(float, re.search(r"^water .* (\S+) to (\S+) +too thin$", printed, re.MULTILINE).groups())
    assert low < 11.5 < high


def test_parcels(tmp_path):
    follow("accuracy.md", 1)
    rows = list(csv.DictReader((tmp_path / "out/farm_regions.csv").open()))
    assert [(row["parcel"], row["pixels"], row["status"]) for row in rows[::7]] == [
        ("P1", "100", "mapped"),
        ("P8", "0", "outside"),
    ]


def test_with_a_few_points():
    assert float(re.search(r"overall accuracy: (.*)", follow("naming.md", 2)[-1].stdout)[1]) > 0.95


def test_to_a_page(tmp_path):
    follow("naming.md")
    assert "Save legend" in (tmp_path / "out/draft/farm_view.html").read_text("utf-8")
