"""The manual's walk-through, run as it is written."""

import csv
import re
import shlex

from support import SAMPLES, invoke, read_json


def test_from_a_scene_to_a_named_map_its_accuracy_and_its_areas(tmp_path, monkeypatch):
    (tmp_path / "sample_data").symlink_to(SAMPLES)
    monkeypatch.chdir(tmp_path)
    script = re.search(r"```sh\n(.*?)```", (SAMPLES.parent / "docs/naming.md").read_text(), re.DOTALL)[1]
    results = [invoke(*shlex.split(line)[1:]) for line in script.splitlines()]
    assert [result.exit_code for result in results] == [0] * 5, [result.stderr for result in results]
    assert float(re.search(r"overall accuracy: (.*)", results[3].stdout)[1]) > 0.95
    for table in ("out/maps/farm_classes.csv", "out/report/report.csv"):
        hectares = {row["name"]: float(row["hectares"]) for row in csv.DictReader((tmp_path / table).open())}
        assert hectares.keys() >= {"water", "forest", "crop", "bare soil", "stubble", "road", "reject"}
        assert round(sum(hectares.values()), 2) == 163.84 and 10 < hectares["water"] < 13


def test_from_a_season_to_a_named_crop_map(tmp_path, monkeypatch):
    (tmp_path / "sample_data").symlink_to(SAMPLES)
    monkeypatch.chdir(tmp_path)
    script = re.search(r"```sh\n(.*?)```", (SAMPLES.parent / "docs/series.md").read_text(), re.DOTALL)[1]
    results = [invoke(*shlex.split(line)[1:]) for line in script.splitlines()]
    assert [result.exit_code for result in results] == [0] * 4, [result.stderr for result in results]
    names = {each["name"] for each in read_json("out/crops/season_summary.json")["classes"]}
    assert names >= {"water", "forest", "wheat", "maize", "grass"}
    checked = invoke("evaluate", "out/crops/season_classes.tif", "--reference", "sample_data/season_points.csv")
    assert float(re.search(r"overall accuracy: (\S*)", checked.stdout)[1]) > 0.85
