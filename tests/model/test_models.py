"""One legend for many scenes."""

import json
from pathlib import Path

import numpy as np
import oracle
import pytest
from products import LANDSAT_CLEAR, landsat, landsat_cube, sentinel2
from support import (
    SAMPLES,
    assert_refused,
    assert_same_maps,
    batch,
    invoke,
    make_cube,
    read_json,
    room_for,
    small_blocks,
    write_envi,
    write_raster,
)

import kmr


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"reject": False},
        {"k": 9, "init": "random", "nodata": 50},
        {"bands": "5,1-3", "blur_bands": 2, "standardize": True},
    ],
)
def test_a_model_reproduces_its_own_scene(scene, out, options):
    with small_blocks():
        fitted = kmr.segment(scene, out, **options)
        maps = fitted.classes, fitted.regions
        applied = kmr.apply(out / "scene_model.json", scene, out, overwrite=True)
    np.testing.assert_array_equal([applied.classes, applied.regions], maps)
    assert [entry["rejects"] for entry in applied.summary["classes"]] == [
        entry["rejects"] for entry in fitted.summary["classes"]
    ]
    assert (out / "scene_model.json").exists()


def test_a_fit_sees_every_pixel_of_every_scene(tmp_path, out):
    cubes = [make_cube(rows=30 + seed, cols=40 + seed, seed=seed) for seed in range(3)]
    paths = [
        write_raster(tmp_path / f"in/{n}.tif", cube, compress="deflate" if n else None) for n, cube in enumerate(cubes)
    ]
    with small_blocks(), room_for(9000):
        assert invoke("fit", tmp_path / "in", "-o", tmp_path / "m.json").exit_code == 0
    pixels = np.concatenate([oracle.spectra(cube) for cube in cubes])
    expected = oracle.classify(pixels, oracle.informed(pixels, 5)).classes
    found = np.concatenate([kmr.apply(tmp_path / "m.json", path).classes.ravel() for path in paths])
    np.testing.assert_array_equal(found, expected)

    write_raster(tmp_path / "in/drifted.tif", cubes[0] + 300)
    command = tmp_path / "in", "-o", out, "--model", tmp_path / "m.json"
    assert list(batch(*command, status=1).values()) == ["done", "done", "done", "failed"]
    assert_refused(invoke("segment", tmp_path / "in/drifted.tif", *command[1:]), 1, "rejects 100.0%", "--scale")
    assert list(batch(*command, "--max-reject", 100).values()) == ["skipped", "skipped", "skipped", "done"]


def test_a_fit_drops_a_band_that_is_dead_in_any_scene():
    first, second = make_cube(dtype="float32"), make_cube(dtype="float32", rows=10)
    second[2] = np.nan
    assert kmr.fit([first, second]).bands == (1, 2, 4, 5, 6)


@pytest.mark.parametrize(
    ("bands", "extra", "cause"),
    [
        (2, "", "has 2 bands"),
        (3, "wavelength = {450, 560, 650}", "band 2 has wavelength 560 nm"),
    ],
)
def test_scenes_that_do_not_match_are_refused(tmp_path, cube, out, bands, extra, cause):
    fitted = write_envi(tmp_path / "a.img", cube[:3], extra="wavelength = {450, 550, 650}")
    kmr.fit(fitted).save(tmp_path / "m.json")
    other = write_envi(tmp_path / "other.img", cube[:bands], extra=extra)
    assert_refused(invoke("segment", other, "--model", tmp_path / "m.json", "-o", out), 1, "other.img", cause)
    assert_refused(invoke("fit", fitted, other, "-o", tmp_path / "n.json"), 1, "other.img", cause)


@pytest.mark.parametrize(
    "damage",
    [
        {"format_version": 99},
        {"format": "kmr-summary"},
        {"centers": [[1, 2]]},
        {"centers": [["1"] * 6] * 5},
        {"reject_radii": [1, 1, 1, 1, float("nan")]},
        {"bands_used": [1, 2, 3, 4, 5, 7]},
        {"tie_order": [1, 1, 2, 3, 4]},
        {"means": [0] * 6},
        {"scales": None},
        {"distance": "manhattan"},
    ],
)
def test_models_are_checked_on_load(tmp_path, scene, out, damage):
    (tmp_path / "m.json").write_text(json.dumps(kmr.fit(scene).to_dict() | damage))
    assert_refused(invoke("segment", scene, "--model", tmp_path / "m.json", "-o", out), 1, "m.json")


def test_format_1_files_still_open(tmp_path):
    """Files as the first release wrote them. Never regenerate these."""
    stored = Path(__file__).parents[1] / "stored"
    model, summary = kmr.Model.load(stored / "farm_model.json"), read_json(stored / "farm_summary.json")
    assert model.to_dict()["centers"] == read_json(stored / "farm_model.json")["centers"]
    result = kmr.apply(model, SAMPLES / "farm.tif")
    assert (result.summary["class_pixels"], result.summary["regions"]) == (summary["class_pixels"], summary["regions"])

    from kmr.outputs.summary import stored_summary

    upgraded = stored_summary(stored, "farm").to_dict()
    assert [each.pop("name") for each in upgraded["classes"] if each.pop("color")] == [
        f"class {n}" for n in range(1, 6)
    ]
    assert {key: upgraded[key] for key in summary} == summary
    model.save(tmp_path / "again.json")
    assert_same_maps(kmr.apply(tmp_path / "again.json", SAMPLES / "farm.tif"), result)


def test_a_model_needs_its_bands_to_be_good_and_takes_arrays_on_trust(tmp_path, cube):
    model = kmr.fit(write_envi(tmp_path / "a.img", cube, extra="reflectance scale factor = 100"))
    assert_same_maps(kmr.apply(model, cube), kmr.segment(cube))
    marked = write_envi(tmp_path / "b.img", cube, extra="reflectance scale factor = 100\nbbl = {1,0,1,1,1,1}")
    with pytest.raises(kmr.InputError, match="band 2 has a mark in the bad-band list"):
        kmr.apply(model, marked)
    assert_same_maps(kmr.apply(kmr.fit(marked, bands="1-6"), marked), kmr.segment(cube))


def test_format_2_models_still_open(tmp_path):
    """As first written, from a small Landsat product. Never regenerate it."""
    stored = Path(__file__).parents[1] / "stored/landsat_model_2.json"
    assert kmr.Model.load(stored).to_dict()["centers"] == read_json(stored)["centers"]
    np.testing.assert_array_equal(
        kmr.apply(stored, landsat(tmp_path)).classes, oracle.class_map(landsat_cube(), LANDSAT_CLEAR)
    )


def test_bands_are_matched_by_name_in_any_order(tmp_path, cube):
    files = [
        write_raster(tmp_path / f"S_{name}.tif", plane)
        for name, plane in zip(["B02", "B8A", "B11"], cube, strict=False)
    ]
    model = kmr.fit([files])
    assert_same_maps(kmr.apply(model, sorted(files)), kmr.segment(files))
    with pytest.raises(kmr.InputError, match="no band B8A"):
        kmr.apply(model, [files[0], files[2], write_raster(tmp_path / "S_B12.tif", cube[3])])


def test_values_are_converted_to_the_models_units(tmp_path, cube):
    fitted = kmr.segment(write_envi(tmp_path / "a.img", cube, extra="reflectance scale factor = 128"))
    assert fitted.summary["units"] == "stored" and fitted.model.centers.min() > 1
    assert_same_maps(kmr.apply(fitted.model, write_raster(tmp_path / "b.tif", cube / 128)), fitted)
    assert_same_maps(kmr.apply(fitted.model, cube * 2 + 256, scale=1 / 256, offset=-1), fitted)


@pytest.mark.parametrize("options", [{}, {"distance": "angle"}, {"blur_bands": 3}, {"standardize": True}])
def test_distances_are_between_physical_values(tmp_path, cube, options):
    scales, offsets = np.array([1, 0.5, 2, 1, 0.25, 1]), np.array([-8, 0, 4, -8, -8, 16])

    def declare(file):
        file.scales, file.offsets = scales, offsets

    path = write_raster(tmp_path / "a.tif", cube, declare)
    result = kmr.segment(path, **options)
    assert_same_maps(result, kmr.segment(cube * scales[:, None, None] + offsets[:, None, None], **options))
    result.model.save(tmp_path / "m.json")
    assert_same_maps(kmr.apply(tmp_path / "m.json", path), result)


@pytest.mark.parametrize("options", [{}, {"distance": "angle"}, {"reject": False}, {"method": "spatial"}])
def test_unscaled_values_never_meet_a_model_in_silence(tmp_path, options):
    product = landsat(tmp_path)
    files = sorted(product.glob("*_SR_B[2-7].TIF"))
    fitted = kmr.segment(product, **options)
    with pytest.raises(kmr.InputError, match=r"states no scale.*2\.75e-05 and -0\.2"):
        kmr.apply(fitted.model, files, max_reject=100)
    assert_same_maps(kmr.apply(fitted.model, files, mask=LANDSAT_CLEAR, scale=2.75e-5, offset=-0.2), fitted)
    with pytest.raises(kmr.InputError, match="--scale 1 --offset 0"):
        kmr.apply(kmr.fit([files], **options), product)
    with pytest.raises(kmr.InputError, match="states no scale"):
        kmr.fit([product, files], **options)


def test_values_in_other_units_where_neither_side_states_any(cube):
    model = kmr.fit(cube, reject=False)
    with pytest.raises(kmr.InputError, match="the model's classes are from"):
        kmr.apply(model, cube / 255)
    with pytest.raises(kmr.InputError, match="other units"):
        kmr.fit([cube, cube / 1e4])
    assert kmr.apply(model, cube / 2).summary["valid_pixels"] == 2000
    assert_same_maps(kmr.apply(kmr.fit(cube, distance="angle"), cube / 256), kmr.segment(cube, distance="angle"))


def test_processing_levels_are_not_mixed(tmp_path):
    pairs = [(landsat(tmp_path), landsat(tmp_path, level=1)), (sentinel2(tmp_path), sentinel2(tmp_path, "1C"))]
    for second, first in pairs:
        for fitted, other in ((second, first), (first, second)):
            document = kmr.fit(fitted, distance="angle").to_dict()
            for stored in (document, {key: value for key, value in document.items() if key != "processing_level"}):
                (tmp_path / "m.json").write_text(json.dumps(stored))
                with pytest.raises(kmr.InputError, match="keep to one level"):
                    kmr.apply(tmp_path / "m.json", other)
        with pytest.raises(kmr.InputError, match="keep to one level"):
            kmr.fit([first, second])
