"""Check that every scene in a folder gives right maps or a clear refusal. Needs the test extra.

Usage: python scripts/check_folder.py FOLDER...

Pixels are read again through plain rasterio, and the maps are compared with the tests' float64 oracle. Refusals are
printed for a person to judge. The exit status is 1 if any map is wrong or any refusal is not one clear line.
"""

import json
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import rasterio
from rasterio.enums import ColorInterp, MaskFlags

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import oracle

from kmr.finding.discovery import find_scenes


def valid_pixels(file, bands, cube):
    valid = np.isfinite(cube).all(axis=0)
    for band in bands:
        if MaskFlags.alpha not in file.mask_flag_enums[band - 1]:
            valid &= file.read_masks(band) > 0
    for band, role in enumerate(file.colorinterp, 1):
        if role == ColorInterp.alpha:
            valid &= file.read(band) != 0
    if len(bands) >= 3 and cube.itemsize > 1:
        valid &= ~((cube == cube[0]).all(axis=0) & (cube[0] <= 0))
    return valid


def place(file):
    points = [(point.row, point.col, point.x, point.y) for point in file.gcps[0]]
    crs = file.gcps[1] if points else file.crs
    return (
        file.shape,
        file.transform,
        crs and crs.to_dict(),
        points,
        file.rpcs and np.float32(file.rpcs.line_num_coeff).tolist(),
    )


def verdict(scene, summary, folder):
    """(whether the maps are right, what was checked)"""
    with rasterio.open(scene) as file:
        cube = file.read(summary["bands_used"])
        valid, wanted = valid_pixels(file, summary["bands_used"], cube), place(file)
    maps = []
    for kind in ("classes", "regions"):
        with rasterio.open(next(folder.glob(f"*_{kind}.tif"))) as file:
            maps.append(file.read(1))
            if place(file) != wanted:
                return False, f"the {kind} lie elsewhere"
    if ((maps[0] > 0) != valid).any() or (maps[1] != oracle.regions(maps[0])).any():
        return False, "other valid pixels or regions"
    try:
        expected = oracle.classify(oracle.spectra(cube, valid), np.array(summary["initial_centers"])).classes
    except oracle.EmptyClass:
        return True, "mask, regions and place agree; a class was repaired, which the oracle cannot follow"
    energies = [np.mean(entry["mean"]) for entry in summary["classes"]]
    if np.isclose(energies[1:], energies[:-1], rtol=1e-12, atol=0).any():
        is_same = len(set(zip(maps[0][valid], expected, strict=True))) == len(set(expected))
        return is_same, "classes of equal energy, so compared without their numbers"
    differing = np.count_nonzero(maps[0][valid] != expected)
    return not differing, f"{differing} pixels differ from the oracle"


def main(folders):
    scenes = [found.path for found in find_scenes(folders, recursive=True)]
    scenes += [str(library) for folder in folders for library in Path(folder).rglob("*.sli")]
    wrong = 0
    for scene in scenes:
        with tempfile.TemporaryDirectory() as folder:
            command = [sys.executable, "-m", "kmr", "segment", scene, "-o", folder, "-q", "--json"]
            run = subprocess.run(command, capture_output=True, text=True)
            if run.returncode:
                is_right = run.returncode == 1 and run.stderr.count("\n") == 1 and "unexpected" not in run.stderr
                text = f"refused: {run.stderr.strip()}"
            else:
                is_right, text = verdict(scene, json.loads(run.stdout), Path(folder))
        print(f"{'ok' if is_right else 'WRONG'}: {scene}: {text}")
        wrong += not is_right
    print(f"{len(scenes)} scenes, {wrong} wrong")
    return int(wrong > 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
    sys.exit(main(sys.argv[1:]))
