"""Disparity on hand-worked cases, and the sweep."""

import csv
import json
import re
from unittest import mock

import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SAMPLES, assert_refused, invoke, make_cube, read_map, write_area, write_raster

import kmr

HALVES = np.repeat([[1] * 4 + [2] * 6], 6, axis=0)


def line_at(col):
    edges = np.zeros((6, 10), "uint8")
    edges[:, col] = 255
    return edges


@pytest.mark.parametrize(("col", "tolerance", "expected"), [(3, 0, 0), (5, 2, 0), (6, 2, 1), (6, 3, 0), (4, 0.9, 1)])
def test_parallel_lines(col, tolerance, expected):
    assert kmr.disparity(HALVES, line_at(col), tolerance=tolerance) == expected


def test_distance_is_euclidean():
    edges = np.zeros((6, 10))
    edges[0, 4] = 1  # Within 2 of the boundary pixels (0, 3) and (1, 3), but not of (2, 3).
    (counts,) = kmr.evaluate(HALVES, edges)["references"]
    assert list(counts.values())[1:] == [4 / 7, 6, 1, 4, 0]


def test_the_empty_cases():
    whole, none = np.ones((6, 10)), np.zeros((6, 10))
    assert [kmr.disparity(*pair) for pair in [(whole, none), (whole, line_at(3)), (HALVES, none)]] == [0, 1, 1]


def test_nodata_counts_on_neither_side():
    regions = HALVES.copy()
    regions[:, 8:] = 0
    (counts,) = kmr.evaluate(regions, line_at(3) | line_at(7) | line_at(9))["references"]
    assert (counts["disparity"], counts["boundary_pixels"], counts["edge_pixels"]) == (0, 6, 6)


@given(
    seed=st.integers(0, 999),
    tolerance=st.sampled_from([0, 1, 1.5, 2, 5**0.5, 3.7, 50]),
    share=st.sampled_from([0.01, 0.2]),
)
def test_against_a_distance_transform(seed, tolerance, share):
    random = np.random.default_rng(seed)
    ids, edges = random.integers(1, 4, (3, 3)).repeat(8, axis=0).repeat(11, axis=1), random.random((24, 33)) < share
    assert kmr.disparity(ids, edges, tolerance=tolerance) == pytest.approx(oracle.disparity(ids, edges, tolerance))


def test_agreement_with_labels():
    same = kmr.evaluate(HALVES, labels=7 - HALVES * 3)
    assert (same["disparity"], same["adjusted_rand_index"], same["variation_of_information"]) == (
        0,
        1,
        pytest.approx(0),
    )
    crossed = kmr.evaluate(np.array([[1, 1], [2, 2]]), labels=np.array([[0, 1], [0, 1]]))
    assert (crossed["adjusted_rand_index"], crossed["variation_of_information"]) == pytest.approx((-0.5, 2))
    assert kmr.evaluate(HALVES, labels=HALVES * (line_at(8) == 0), unlabelled=0)["adjusted_rand_index"] == 1


def test_the_command(tmp_path):
    regions = write_raster(tmp_path / "r.tif", HALVES.astype("uint32"))
    near = write_raster(
        tmp_path / "near.png", np.array([line_at(4)] * 3 + [line_at(0) * 0 + 255]), crs=None, transform=None
    )
    far = write_raster(tmp_path / "far.tif", line_at(9), nodata=0)
    scores = json.loads(
        invoke("evaluate", regions, "--edges", near, "--edges", far, "--json", "--picture", tmp_path / "p.png").stdout
    )
    assert (scores["disparity"], [each["disparity"] for each in scores["references"]]) == (0.5, [0, 1])
    picture = read_map(tmp_path / "p.png")
    assert picture[75, :: 800 // max(HALVES.shape)][:10].tolist() == [0, 0, 0, 5, 2, 0, 0, 0, 0, 3]
    assert {1, 2, 3, 4, 5} < set(picture[50]) and (picture[:35] > 24).sum() > 300  # The legend, and the title's ink.
    assert_refused(invoke("evaluate", regions), 2, "--edges")
    assert_refused(
        invoke("evaluate", regions, "--edges", write_raster(tmp_path / "e.tif", line_at(1)[1:])), 1, "not on the grid"
    )


def test_each_row_of_a_sweep_equals_its_own_run(out):
    scene, edges = SAMPLES / "farm.tif", SAMPLES / "farm_edges.tif"
    grid = ["-k", "2,6", "--seeds", 2, "--convergence", "0,0.1,5", "--blur-bands", "all,3", "--max-iter", 6]
    result = json.loads(invoke("sweep", scene, "-o", out, "--edges", edges, *grid, "--json").stdout)
    with (out / "farm_sweep.csv").open(encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 2 * 3 * 3 * 2 and result["recommended_k"] == 6
    for row in rows:
        settings = {"k": row["k"], "init": row["init"], "seed": row["seed"], "blur_bands": row["bands"]}
        alone = kmr.segment(scene, convergence=float(row["convergence"]), max_iter=6, **settings)
        assert [row[name] for name in ("iterations", "converged", "regions")] == [
            str(alone.summary[name]) for name in ("iterations", "converged", "regions")
        ]
        assert float(row["disparity"]) == kmr.disparity(alone.regions, edges)


def test_the_report_is_self_contained_and_agrees_with_auto(tmp_path, cube, out):
    scene = write_raster(tmp_path / "&lt;$a$.tif", cube)
    result = json.loads(invoke("sweep", scene, "-o", out, "-k", "2..4", "--json").stdout)
    assert result["recommended_k"] == kmr.segment(scene, k="auto").model.k
    page = next(out.glob("*.html")).read_text("utf-8")
    assert "&lt;$a$" not in page and "&amp;lt;$a$" in page
    assert set(re.findall(r'(?:src|href)="(\w+)', page)) == {"data"}


def test_sparse_labels_give_agreement_and_no_disparity(tmp_path, out):
    fields = np.repeat(np.arange(1, 4, dtype="uint8"), 20)[None].repeat(40, axis=0)
    labels = np.zeros_like(fields)
    labels[5:35, 3:12], labels[5:35, 25:35], labels[5:35, 45:55], labels[9, 19:21] = 1, 2, 3, (1, 2)
    scores = kmr.evaluate(fields, labels=labels, unlabelled=0)
    assert (scores["disparity"], scores["adjusted_rand_index"]) == (None, 1)
    scene, labelled = write_raster(tmp_path / "a.tif", fields), write_raster(tmp_path / "labels.tif", labels)
    assert invoke("evaluate", scene, "--labels", labelled, "--unlabelled", 0).stdout.startswith(
        "adjusted rand index: 1"
    )
    study = invoke("sweep", scene, "-k", "2,3", "--labels", labelled, "--unlabelled", 0, "-o", out, "--json")
    assert json.loads(study.stdout)["recommended_k"] == 3


@pytest.mark.parametrize("seed", range(4))
def test_covering_and_the_share_of_objects_found(seed):
    cube = make_cube(seed=seed)
    regions, labels = kmr.segment(cube, min_size=9).regions, kmr.segment(cube, k=3, min_size=20).regions % 9
    objects = [labels == label for label in np.unique(labels[labels > 0])]
    best = [
        max((each & (regions == r)).sum() / (each | (regions == r)).sum() for r in np.unique(regions))
        for each in objects
    ]
    with mock.patch("kmr.measures.covering._AT_ONCE", 300):
        scores = kmr.evaluate(regions, labels=labels, unlabelled=0)
    assert scores["covering"] == pytest.approx(np.average(best, weights=np.sum(objects, axis=(1, 2))))
    assert scores["objects_found"] == np.mean(np.array(best) >= 0.5)


def test_reference_polygons(scene, out, tmp_path):
    result = kmr.segment(scene, out, polygons=True, connectivity=8)
    scores = kmr.evaluate(out / "scene_regions.tif", labels=out / "scene_regions.gpkg")
    assert (scores["covering"], scores["objects_found"], scores["disparity"]) == (1, 1, 0)
    field = write_area(tmp_path / "a.geojson", [(0, 0), (25, 0), (25, 40), (0, 40)])
    whole = write_raster(tmp_path / "one.tif", np.ones_like(result.regions))
    assert "covering: 0.5000" in invoke("evaluate", whole, "--labels", field).stdout
