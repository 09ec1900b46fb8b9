"""Check that another system's Python makes this one's maps, and takes this one's batch as finished.

Usage: python same_maps.py OTHER_PYTHON
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import rasterio

RUNS = {
    "paper": "segment in/farm_cube.hdr -k 7 --confidence",
    "angle": "segment in/farm.tif --distance angle --init kmeans++ --min-size 20 --format COG",
    "objects": "segment in/farm.tif --method spatial --merge auto",
    "guided": "segment in/farm.tif --reference in/farm_points.csv",
    "season": "segment --series in/season --composite",
    "change": "change in/dates/farm_2020.tif in/dates/farm_2023.tif",
}
BATCH = (
    "batch in/dates --model here/angle/farm_model.json --max-reject 100 --aoi in/farm_parcels.geojson -o batch --json"
)


def kmr(python, command):
    done = subprocess.run([python, "-m", "kmr", *command.split(), "-q"], capture_output=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        sys.exit(f"{python} failed at kmr {command}: {done.stderr.decode(errors='replace')}")
    return done.stdout


def pixels(path):
    with rasterio.open(path) as file:
        return file.read().tobytes()


def main(other):
    shutil.copytree(Path(__file__).parents[2] / "sample_data", "in")
    for name, command in RUNS.items():
        kmr(sys.executable, f"{command} -o here/{name}")
        kmr(other, f"{command} -o there/{name}")
    maps = sorted(path.relative_to("here") for path in Path("here").rglob("*.tif"))
    if differing := [str(path) for path in maps if pixels("here" / path) != pixels("there" / path)]:
        sys.exit(f"these differ: {', '.join(differing)}")
    kmr(sys.executable, BATCH)
    if (counts := json.loads(kmr(other, BATCH))["counts"]).keys() != {"skipped"}:
        sys.exit(f"a finished batch was not seen as such: {counts}")
    reports = [json.loads(kmr(python, "report batch --overwrite --json")) for python in (sys.executable, other)]
    if reports[0] != reports[1]:
        sys.exit("the reports differ")
    print(f"{len(maps)} maps have the same pixels, and a batch is finished and reported alike")


if __name__ == "__main__":
    python = os.path.abspath(sys.argv[1])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main(python)
