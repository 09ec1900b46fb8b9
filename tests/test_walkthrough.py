"""The README's and the guides' commands, run as they are written."""

import csv
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import SAMPLES, invoke, read_json

ROOT = SAMPLES.parent


@pytest.fixture(autouse=True)
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES, tmp_path / "sample_data")
    monkeypatch.chdir(tmp_path)


def follow(page, blocks=slice(None)):
    """What each command printed."""
    scripts = re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)[blocks]
    lines = [line.partition("  # ")[0] for script in scripts for line in script.splitlines() if line.startswith("kmr ")]
    results = [invoke(*shlex.split(line)[1:]) for line in lines]
    assert {result.exit_code for result in results} == {0}, [result.stderr for result in results]
    return [result.stdout + result.stderr for result in results]


def table(path):
    return list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


def hectares(path):
    return {row["name"]: float(row["hectares"]) for row in table(path)}


def accuracy(classes, points):
    return float(re.search(r"overall accuracy: (\S*)", invoke("evaluate", classes, "--reference", points).stdout)[1])


def test_the_readmes_first_screen():
    follow("README.md", slice(1))
    assert "Save legend" in Path("out/farm_view.html").read_text("utf-8")


def test_a_first_map():
    follow("docs/guides/first-map.md")
    assert Path("out/first/farm_preview.png").exists() and Path("out/fields/farm_regions.gpkg").exists()
    assert min(float(row["area"]) for row in table("out/fields/farm_regions.csv")) >= 2000


def test_naming():
    follow("docs/guides/naming.md")
    for folder in ("out/guided", "out/named"):
        assert accuracy(f"{folder}/farm_classes.tif", "sample_data/farm_checks.csv") > 0.95
        areas = hectares(f"{folder}/farm_classes.csv")
        assert areas.keys() >= {"water", "forest", "crop", "bare soil", "stubble", "road", "reject"}
        assert round(sum(areas.values()), 2) == 163.84 and 10 < areas["water"] < 13


def test_a_season():
    follow("docs/guides/season.md")
    assert hectares("out/crops/season_classes.csv").keys() >= {"water", "forest", "wheat", "maize", "grass"}
    assert accuracy("out/crops/season_classes.tif", "sample_data/season_points.csv") > 0.85


def test_change_and_accuracy():
    printed = follow("docs/guides/change-and-accuracy.md")
    areas = hectares("out/change/farm_2020_to_2023_classes.csv")
    assert areas["forest to bare soil"] == pytest.approx(8.37, abs=0.2) and areas["unchanged"] > 152
    assert sum(area for name, area in areas.items() if "to water" in name) == pytest.approx(3.05, abs=0.2)
    low, high = map(float, re.search(r"^water .* (\S+) to (\S+) +too thin$", printed[-2], re.MULTILINE).groups())
    assert low < 11.5 < high
    parcels = [(row["parcel"], row["pixels"], row["status"]) for row in table("out/parcels/farm_regions.csv")]
    assert parcels[::7] == [("P1", "100", "mapped"), ("P8", "0", "outside")]


def test_cron_and_arrays():
    printed = follow("docs/guides/cron-and-arrays.md")
    assert printed[3] == "" and len({row["date"] for row in table("out/report/report.csv")}) == 2
    for name in ("farm_2020_summary.json", "farm_2023_summary.json"):
        assert read_json(f"out/array/{name}")["class_pixels"] == read_json(f"out/maps/{name}")["class_pixels"]


def test_every_link_leads_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*/*.md")]:
        for name, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text("utf-8")):
            target = page.parent / name if name else page
            assert target.exists(), (page.name, name)
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings], (
                page.name,
                anchor,
            )
