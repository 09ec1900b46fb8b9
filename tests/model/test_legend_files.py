"""Legends as files that people edit, and their names and colours in every output."""

import csv
import sqlite3
from xml.etree import ElementTree

import numpy as np
import oracle
import pyogrio
import pytest
import rasterio
from support import SAMPLES, assert_refused, batch, invoke, legend_file, named

import kmr
from kmr.model.palette import from_hex

AWKWARD = ["=1+1", 'trees, "old" {a}', "</b> & $x_{$", "Gewässer 水", "_x"]


@pytest.mark.parametrize("method", ["paper", "spatial"])
def test_classes_of_one_name_are_one_before_regions_grow(scene, tmp_path, many_blocks, method):
    plain = kmr.segment(scene, method=method)
    result = kmr.apply(legend_file(tmp_path / "a.json", plain.model, named("b", "a", " B ", None, "a")), scene)
    np.testing.assert_array_equal(result.classes, np.array([0, 1, 2, 1, 3, 2, 4])[plain.classes])
    np.testing.assert_array_equal(result.regions, oracle.regions(result.classes))
    assert [entry["name"] for entry in result.summary["classes"]] == ["b", "a", "class 3"]
    assert result.summary["class_pixels"] == np.bincount(result.classes.ravel(), minlength=5)[1:].tolist()
    assert sum(entry["rejects"] for entry in result.summary["classes"]) == result.summary["class_pixels"][-1]


def test_the_order_of_the_entries_numbers_the_classes(scene, tmp_path):
    plain = kmr.segment(scene)
    result = kmr.apply(legend_file(tmp_path / "a.json", plain.model, named(*"abcde")[::-1]), scene, min_size=1)
    np.testing.assert_array_equal(result.classes, np.array([0, 5, 4, 3, 2, 1, 6])[plain.classes])


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (lambda entries: entries[0].update(colour="#fff"), "'colour' is not one of"),
        (lambda entries: entries[1].update(color="blue"), "entry 2"),
        (lambda entries: entries[1].update(name=""), "no name"),
        (lambda entries: entries[1].update(name=3), "no name"),
        (lambda entries: entries[1].update(name="Reject"), "every map has"),
        (lambda entries: entries.pop(), "cluster 5 is in 0 entries"),
        (lambda entries: entries[0].update(clusters=[1, 2]), "cluster 2 is in 2 entries"),
        (lambda entries: entries[0].update(clusters=[1, 9]), "cluster 9 does not exist"),
        (lambda entries: [entries[n].update(name="a", color=f"#00{n}") for n in (1, 2)], "two colours"),
        (lambda entries: entries.append("f"), "should list entries"),
    ],
)
def test_a_wrong_edit_is_named(scene, tmp_path, out, edit, words):
    edit(entries := named(*"abcde"))
    path = legend_file(tmp_path / "a.json", kmr.fit(scene), entries)
    assert_refused(invoke("segment", scene, "-o", out, "--model", path), 1, "a.json", words)


def test_an_edit_that_would_be_lost_is_refused(scene, tmp_path):
    path = legend_file(tmp_path / "a.json", kmr.fit(scene), named(*"abcde"), class_names=["x"])
    with pytest.raises(kmr.InputError, match="'class_names' would have no effect"):
        kmr.Model.load(path)
    path.write_text(path.read_text("utf-8").replace('"name": "a"', '"name": "x", "name": "a"'))
    with pytest.raises(kmr.InputError, match="'name' is given twice"):
        kmr.Model.load(path)


def test_a_batch_sees_a_new_name_or_colour(scene, tmp_path, out):
    model, entries = kmr.fit(scene), named(*"abcde")
    assert batch(scene, "-o", out, "--model", legend_file(tmp_path / "a.json", model, entries)) == {"scene.tif": "done"}
    entries[0]["color"] = "#123"
    path = legend_file(tmp_path / "a.json", model, entries)
    assert batch(scene, "-o", out, "--model", path, status=1) == {"scene.tif": "other-options"}


def test_names_and_colours_reach_every_output_as_text(scene, tmp_path, out):
    entries = named(*AWKWARD)
    entries[0]["color"] = "#2B6CB0"
    path = legend_file(tmp_path / "a.json", kmr.fit(scene), entries)
    result = kmr.apply(path, scene, out, table=True, polygons=True, preview=True)
    names = np.array(["nodata", *AWKWARD, "reject"])
    assert [each.text for each in ElementTree.parse(out / "scene_classes.tif.aux.xml").iter("Category")] == list(names)
    with rasterio.open(out / "scene_classes.tif") as file:
        colours = [file.colormap(1)[value][:3] for value in range(1, 6)]
        assert len(file.colormap(1)) == 7
    assert colours == [from_hex(entry["color"]) for entry in result.summary["classes"]] and colours[0] == (43, 108, 176)
    rows = list(csv.DictReader((out / "scene_regions.csv").open(encoding="utf-8")))
    assert [row["name"] for row in rows] == [names[int(row["class"])].replace("=1", "'=1") for row in rows]
    _, _, _, (classes, found) = pyogrio.raw.read(out / "scene_regions.gpkg", "regions", columns=["class", "name"])
    assert found.tolist() == names[classes].tolist()
    style = sqlite3.connect(out / "scene_regions.gpkg").execute("SELECT styleQML FROM layer_styles").fetchone()[0]
    assert [each.get("label") for each in ElementTree.fromstring(style).iter("category")] == list(names[1:])
    assert kmr.Model.load(out / "scene_model.json").names == tuple(AWKWARD)


def test_names_cannot_break_an_envi_header(scene, tmp_path, out):
    from kmr.sources.formats.envi import read_header

    result = kmr.apply(legend_file(tmp_path / "a.json", kmr.fit(scene), named(*AWKWARD)), scene, out, format="ENVI")
    listed = read_header(str(out / "scene_classes.hdr")).fields["class names"].strip("{}").split(", ")
    assert listed == ["nodata", "=1+1", 'trees; "old" (a)', "</b> & $x_($", "Gewässer 水", "_x", "reject"]
    assert result.classes.max() == 6


@pytest.mark.parametrize("settings", [{}, {"distance": "angle"}, {"standardize": True}, {"method": "spatial"}])
@pytest.mark.parametrize("has_wavelengths", [True, False])
def test_the_river_is_blue_and_the_wood_green(settings, has_wavelengths):
    path = SAMPLES / "farm.tif"
    result = kmr.segment(path if has_wavelengths else rasterio.open(path).read(), k=6, **settings)
    river, wood = (result.model.legend.colours[result.classes[at]] for at in ((25, 49), (105, 108)))
    assert np.argmax(river) == 2
    assert np.argmax(wood) == 1 or not settings  # The default puts the wood in one class with dark soil.
    assert len(set(result.model.legend.colours)) == 8
