import json

import numpy as np
import pytest
from support import SAMPLES, invoke, read_json, write_raster

import kmr
from kmr.model.cover import suggest_names

BANDS = "blue,green,red,nir,swir1,swir2"
COVERS = {
    "water": [0.05, 0.06, 0.04, 0.02, 0.01, 0.01],
    "dense vegetation": [0.03, 0.06, 0.03, 0.42, 0.17, 0.07],
    "vegetation": [0.05, 0.08, 0.09, 0.28, 0.22, 0.13],
    "sparse vegetation": [0.08, 0.11, 0.13, 0.27, 0.30, 0.21],
    "bare or built": [0.13, 0.18, 0.24, 0.31, 0.42, 0.36],
    "snow or cloud": [0.85, 0.84, 0.82, 0.72, 0.08, 0.06],
}


def suggested(spectra, **settings):
    """For each row, the suggestion of the class that it gets."""
    cube = np.array(spectra).T[:, :, None].repeat(4, axis=2)
    result = kmr.segment(cube, k=len(spectra), **settings)
    return [suggest_names(result.model)[value - 1] for value in result.classes[:, 0]]


def test_each_cover_gets_its_name():
    assert suggested(list(COVERS.values()), band_names=BANDS) == list(COVERS)


@pytest.mark.parametrize("bands", [None, "green,red,nir", "red,nir"])
@pytest.mark.parametrize("method", [{}, {"standardize": True}, {"scale": 1e-4}])
def test_scaled_values_and_fewer_bands_do_too(bands, method):
    spectra = 1e4 * np.array(list(COVERS.values())[:-1])
    assert suggested(spectra, band_names=BANDS, bands=bands, **method) == list(COVERS)[:-1]


def test_bright_roofs_in_landsat_counts_are_no_water():
    spectra = [[68, 50, 41, 16, 14, 12], [160, 152, 172, 100, 143, 105], [72, 60, 52, 102, 92, 48]]
    assert suggested(spectra, band_names=BANDS) == ["water", "bare or built", "dense vegetation"]


def test_grey_roofs_in_8_bit_counts_are_no_water():
    spectra = [[60, 70, 40, 12], [50, 70, 50, 130], [140, 149, 145, 69], [240, 243, 240, 190]]
    expected = ["water", "dense vegetation", "bare or built", "bare or built"]
    assert suggested(spectra, band_names="red,green,blue,nir") == expected


@pytest.mark.parametrize("settings", [{}, {"band_names": BANDS, "bands": "blue,green,red"}])
def test_unknown_bands_give_no_suggestion(settings):
    assert suggested(list(COVERS.values()), **settings) == [None] * len(COVERS)


def test_a_season_tells_crops_from_forest(tmp_path):
    for month, crop in enumerate([0.2, 0.5, 0.85, 0.3], 4):
        ndvi = np.array([-0.3, 0.8, 0.1, crop], "float32")[None, :, None].repeat(4, axis=2)
        write_raster(tmp_path / f"2023-0{month}-10.tif", ndvi)
    result = kmr.segment(tmp_path, series=True, k=4, band_names="ndvi")
    found = [suggest_names(result.model)[value - 1] for value in result.classes[:, 0]]
    assert found == ["water", "dense vegetation", "bare or built", "seasonal vegetation"]


def test_legend_lists_shares_and_suggestions(tmp_path):
    scene, model, new = SAMPLES / "farm.tif", tmp_path / "farm_model.json", tmp_path / "new.json"
    summary = kmr.segment(scene, tmp_path, k=6).summary
    shares = np.array(summary["class_pixels"][:-1]) / summary["valid_pixels"]
    first = invoke("legend", model).stdout.splitlines()[1]
    assert first.split()[-2:] == [f"{shares[0]:.1%}", "water?"]

    edits = "--join", "2,3=land", "--split", "6:2", "--scene", scene
    listed = json.loads(invoke("legend", model, "-o", new, *edits, "--json").stdout)["classes"]
    after = kmr.apply(new, scene).summary
    assert np.allclose([each["share"] for each in listed], np.divide(after["class_pixels"][:-1], after["valid_pixels"]))
    assert listed[1]["suggestion"] is None

    old = read_json(model)
    del old["shares"]
    model.write_text(json.dumps(old))
    assert invoke("legend", model).stdout.split("\n")[0].split() == ["class", "name", "colour", "was", "suggestion"]
