"""A fit brings uncalibrated dates of one place to one radiometry, and its model does so again."""

from pathlib import Path

import numpy as np
import pytest
from landscape import cleared, ground, seen
from rasterio.transform import from_origin
from support import SAMPLES, assert_refused, invoke, read_json, small_blocks, write_raster

import kmr

SETTINGS = {"k": 4, "init": "kmeans++", "restarts": 3, "reject": False}


@pytest.fixture
def dates(tmp_path):
    before = write_raster(tmp_path / "in/a_2020.tif", seen(ground()))
    return before, write_raster(tmp_path / "in/a_2023.tif", seen(cleared(ground()), is_later=True))


@pytest.fixture
def model(dates, tmp_path):
    with small_blocks(2000):
        kmr.fit(dates, **SETTINGS).save(tmp_path / "m.json")
    return tmp_path / "m.json"


def test_classes_follow_the_ground_on_fitted_and_on_new_dates(dates, model, tmp_path):
    first, second = (kmr.apply(model, each).classes for each in dates)
    np.testing.assert_array_equal(first != second, ground() != cleared(ground()))
    third = (seen(ground(), 5)[:, 16:, 8:] * 1.5 + 900).astype("uint16")
    path = write_raster(tmp_path / "b.tif", third, transform=from_origin(500240, 3999520, 30, 30))
    result = kmr.apply(model, path)
    np.testing.assert_array_equal(result.classes, first[16:, 8:])
    means = [third[:, result.classes == value].mean(axis=1) for value in range(1, 5)]
    np.testing.assert_allclose([each["mean"] for each in result.summary["classes"]], means)


def test_the_model_gives_the_classes_of_its_fit(dates, model, tmp_path):
    report = invoke("fit", *dates, "-o", tmp_path / "n.json", "--json").stdout
    counts = sum(np.array(kmr.apply(tmp_path / "n.json", each).summary["class_pixels"]) for each in dates)
    assert f'"class_pixels": {counts.tolist()}' in report


def test_each_place_has_its_own_anchors_and_like_dates_need_none(dates, tmp_path):
    east, far = ({"transform": from_origin(x, 4000000, 30, 30)} for x in (600000, 700000))
    cubes = seen(ground(1)), seen(ground(1), is_later=True), seen(ground(2)), seen(ground(2), 3)
    others = [write_raster(tmp_path / f"{n}.tif", cube, **(east, far)[n // 2]) for n, cube in enumerate(cubes)]
    model = kmr.fit([*dates, *others], **SETTINGS)
    assert len(model.anchors) == 2
    np.testing.assert_array_equal(*(kmr.apply(model, each).classes for each in others[:2]))
    assert "too little of their ground" in kmr.apply(model, others[2]).summary["notes"][0]
    for alike in (others[2:], [seen(ground(1)), seen(ground(2), is_later=True)]):
        assert kmr.fit(alike).to_dict()["format_version"] == 2


def test_a_crop_too_small_to_match_is_refused(dates, model, out):
    crop = "--model", model, "--bounds", "500300 3999400 500540 3999640", "-o", out
    assert_refused(invoke("segment", dates[1], *crop), 1, "a_2023.tif", "radiometry", "--max-reject 100")
    assert invoke("segment", dates[0], *crop).exit_code == 0
    assert invoke("segment", dates[1], *crop, "--max-reject", 100).exit_code == 0


def test_change_under_such_a_model(dates, model):
    assert kmr.change(*dates, model=model, min_size=4).summary["k"] == 3


def test_format_6_models_still_open(tmp_path):
    """As first written, from the sample dates. Never regenerate it."""
    stored = Path(__file__).parents[1] / "stored/dates_model_6.json"
    model = kmr.Model.load(stored)
    assert model.to_dict() == read_json(stored) | {"kmr_version": kmr.__version__}
    first, second = (kmr.apply(model, each).classes for each in sorted((SAMPLES / "dates").iterdir()))
    assert (first == second).mean() > 0.85
    (tmp_path / "m.json").write_text(stored.read_text("utf-8").replace("PROJCS", "?"))
    with pytest.raises(kmr.InputError, match="damaged model"):
        kmr.Model.load(tmp_path / "m.json")
