"""`kmr legend`."""

import json
from pathlib import Path

import numpy as np
import oracle
import pytest
from support import SAMPLES, assert_refused, assert_same_maps, invoke, make_cube, read_map, write_raster

import kmr

STORED = Path(__file__).parents[1] / "stored"
METHODS = [{}, {"method": "spatial"}, {"distance": "angle", "blur_bands": 3}, {"mnf": 3}]


@pytest.fixture
def fitted(scene, tmp_path):
    result = kmr.segment(scene)
    result.model.save(tmp_path / "model.json")
    return result


def legend(tmp_path, *options):
    result = invoke("legend", tmp_path / "model.json", "-o", tmp_path / "new.json", "--overwrite", "--json", *options)
    assert result.exit_code == 0, result.stderr
    return kmr.Model.load(tmp_path / "new.json"), json.loads(result.stdout)


@pytest.mark.parametrize(
    ("options", "names", "classes"),
    [
        ("--name 1=water --join 3,4=crop", ["water", "class 2", "crop", "class 4"], [1, 2, 3, 3, 4]),
        ("--name 5=a --name 2=A --name 3=x=y", ["class 1", "A", "x=y", "class 4"], [1, 2, 3, 4, 2]),
        ("--join 5,1 --join 4..5", ["class 1", "class 2", "class 3"], [1, 2, 3, 1, 1]),
        ("--name 4=b --join 2,4 --name 5=b", ["class 1", "b", "class 3"], [1, 2, 3, 2, 2]),
        ("", [f"class {number}" for number in range(1, 6)], [1, 2, 3, 4, 5]),
    ],
)
def test_by_hand(fitted, scene, tmp_path, options, names, classes):
    model, report = legend(tmp_path, *options.split())
    assert list(model.names) == [each["name"] for each in report["classes"]] == names
    np.testing.assert_array_equal(
        kmr.apply(model, scene).classes, np.array([0, *classes, len(names) + 1])[fitted.classes]
    )


def test_a_legend_is_edited_again_by_its_own_numbers_and_names(fitted, scene):
    first = kmr.legend(fitted.model, name={1: "water", 5: "sand"}, join={(2, 3): "crop"}, color={"Crop": "#0f0"})
    second = kmr.legend(first, name={"water": "sand", "sand": "water", 3: "wood"}, color={"water": "#00f"})
    assert second.names == ("sand", "crop", "wood", "water") and second.legend.colours[2::2] == (
        (0, 255, 0),
        (0, 0, 255),
    )
    assert_same_maps(kmr.apply(second, scene), kmr.apply(first, scene))


@pytest.mark.parametrize("settings", METHODS)
def test_a_split_leaves_all_other_pixels_as_they_were(scene, tmp_path, out, many_blocks, settings):
    plain = kmr.segment(scene, **settings)
    joined = kmr.legend(plain.model, join={(2, 4): "crop"})
    kmr.legend(kmr.legend(joined, scene=scene, split={"crop": 3}), scene=scene, split=["5:2"]).save(tmp_path / "a.json")
    before, after = kmr.apply(joined, scene).classes, kmr.apply(tmp_path / "a.json", scene, out, confidence=True)
    np.testing.assert_array_equal(np.array([0, 1, 2, 3, 4, 2, 2, 2, 5])[after.classes], before)
    assert after.model.names[1] == "crop 1" and after.model.names[4:] == ("crop 2 1", "crop 3", "crop 2 2")
    assert all(after.summary["class_pixels"][:-1]) and np.median(read_map(out / "scene_confidence.tif")) > 10


def test_a_split_is_k_means_on_that_class(fitted, scene, cube):
    model = kmr.legend(fitted.model, scene=scene, split={5: 3})
    members, parts = oracle.spectra(cube, fitted.classes == 5), kmr.apply(model, scene).classes[fitted.classes == 5]
    (split,) = model.to_dict()["splits"]
    np.testing.assert_array_equal(parts, oracle.nearest(members, np.array(split["centers"]))[0] + 5)
    np.testing.assert_allclose(split["centers"], oracle.means(members, parts - 5, 3), atol=0.5)


@pytest.mark.parametrize("settings", METHODS[:2])
def test_a_split_of_a_large_class_starts_from_a_sample(settings):
    cube = make_cube(3, 560, 560)
    plain = kmr.segment(cube, k=1, **settings)
    after = kmr.apply(kmr.legend(plain.model, scene=cube, split={1: 2}), cube).classes
    np.testing.assert_array_equal(after == 3, plain.classes == 2)
    assert cube[:, after == 1].mean() + 20 < cube[:, after == 2].mean()


@pytest.mark.parametrize("settings", METHODS[:2])
def test_each_class_takes_its_commonest_label(scene, tmp_path, many_blocks, settings):
    plain = kmr.segment(scene, **settings)
    plain.model.save(tmp_path / "model.json")
    labels = np.array([0, 7, 3, 7, 0, 9, 0], "uint8")[plain.classes]
    labels[(plain.classes == 1) & (np.indices(labels.shape)[0] < 8)] = 3
    model, report = legend(
        tmp_path, "--scene", scene, "--reference", write_raster(tmp_path / "l.tif", labels, nodata=0)
    )
    assert model.names == ("7", "3", "class 3", "9") and "no reference lies in class 4" in report["notes"][1]
    first = report["matches"][0]
    assert (first["share"], first["runners_up"][0]["name"]) == (np.mean(labels[plain.classes == 1] == 7), "3")


WAVELENGTHS = np.arange(400, 2501, 10.0)
CURVES = {
    "lake": 0.06 * np.exp(-(WAVELENGTHS - 400) / 300) + 0.005,
    "leaf": np.interp(WAVELENGTHS, [670, 780, 1100, 2400], [0.04, 0.5, 0.5, 0.13]),
    "loam": np.interp(WAVELENGTHS, [400, 700, 1300, 1800, 2400], [0.06, 0.17, 0.29, 0.33, 0.27]),
    "flat": np.full(len(WAVELENGTHS), 0.3),
}


def envi_library(folder):
    values = np.array(list(CURVES.values()), ">f4") * 1e4
    values[:, 98:101] = -1.23e34
    (folder / "lib.sli").write_bytes(b"skip" + values.astype(">f4").tobytes())
    (folder / "lib.hdr").write_text(
        f"ENVI\nsamples = {len(WAVELENGTHS)}\nlines = 4\nbands = 1\nheader offset = 4\ndata type = 4\nbyte order = 1\n"
        f"file type = ENVI Spectral Library\nwavelength units = Micrometers\n"
        f"spectra names = {{\n{', '.join(CURVES)}}}\n"
        f"wavelength = {{{', '.join(map(str, WAVELENGTHS / 1000))}}}\n"
    )
    return folder / "lib.sli"


def in_columns(folder):
    values = np.column_stack([*CURVES.values(), WAVELENGTHS]).round(5)[::-1]
    rows = [["checked", *CURVES, "Wavelength"], ["", *"----", "nm"], *(["yes", *row] for row in values)]
    text = "Field spectra\r\n\r\n" + "\r\n".join(";".join(map(str, row)).replace(".", ",") for row in rows)
    (folder / "lib.csv").write_text(text, encoding="utf-8-sig")
    return folder / "lib.csv"


def in_rows(folder):
    rows = [["name", "site", *(WAVELENGTHS / 1000)], *([name, "A", "", *values[1:]] for name, values in CURVES.items())]
    (folder / "lib.CSV").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return folder / "lib.CSV"


def with_ids_and_a_total(folder):
    rows = [["sample_id", "date", "class", *WAVELENGTHS]]
    rows += [[f"S{n}", "2020-01-01", name, *values] for n, (name, values) in enumerate(CURVES.items())]
    rows += [["Total", "", "", *sum(CURVES.values())]]
    (folder / "lib.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    return folder / "lib.csv"


def envi_plot(folder):
    titles = "".join(f"Column {n}: {name}~~{n}\n" for n, name in enumerate(["Wavelength", *CURVES], 1))
    table = np.column_stack([WAVELENGTHS, *CURVES.values()])
    np.savetxt(folder / "lib.txt", table, "%12.6f", header=f"ENVI ASCII Plot File [Thu]\n{titles[:-1]}", comments="")
    return folder / "lib.txt"


def ecostress(folder):
    """Each file has wavelengths of its own, which may fall."""
    (folder / "lib").mkdir()
    for n, (name, values) in enumerate(CURVES.items()):
        heading = f"Name: {name}\nParticle Size: 45 \xb5m\nX Units: Wavelength (micrometers)\nFirst X Value: 2.5\n"
        table = np.column_stack([WAVELENGTHS / 1000, 100 * values])[::-1][: len(values) - n % 2]
        np.savetxt(
            folder / f"lib/{n}.spectrum.txt", table, "%.4f", "\t", header=heading, comments="", encoding="latin-1"
        )
        (folder / f"lib/{n}.ancillary.txt").write_text(f"Name: {name}\nChemistry: none\n")
    return folder / "lib"


def usgs(folder):
    (folder / "lib/ChapterV").mkdir(parents=True)
    files = {"splib07a_Wavelengths_ASD.txt": ("Wavelengths ASD 0.35-2.5 microns", WAVELENGTHS / 1000)}
    files |= {f"ChapterV/splib07a_{name}.txt": (name, values) for name, values in CURVES.items()}
    for file, (title, values) in files.items():
        np.savetxt(folder / "lib" / file, values, "% .7e", header=f" splib07a Record=23: {title}  ", comments="")
    return folder / "lib"


LIBRARIES = [envi_library, lambda folder: envi_library(folder).with_suffix(".hdr"), in_columns, in_rows]


@pytest.mark.parametrize("write", [*LIBRARIES, with_ids_and_a_total, envi_plot, ecostress, usgs])
@pytest.mark.parametrize(
    ("name", "settings"), [("farm.tif", {"method": "spatial"}), ("farm_cube.hdr", {"standardize": True})]
)
def test_by_a_library(tmp_path, write, name, settings):
    plain = kmr.segment(SAMPLES / name, k=6, **settings)
    plain.model.save(tmp_path / "model.json")
    model, report = legend(tmp_path, "--library", write(tmp_path))
    named = kmr.apply(model, SAMPLES / name).classes
    assert [model.names[named[at] - 1] for at in ((25, 49), (105, 108))] == ["lake", "leaf"]
    wavelengths = np.array(plain.summary["wavelengths"])
    for match, entry in zip(report["matches"], plain.summary["classes"], strict=True):
        theirs = np.array([np.interp(wavelengths, WAVELENGTHS, curve) for curve in CURVES.values()])
        cosines = theirs @ entry["mean"] / np.linalg.norm(theirs, axis=1) / np.linalg.norm(entry["mean"])
        expected = sorted(zip(np.degrees(np.arccos(cosines)), CURVES, strict=True))[:3]
        assert [(each["angle"], each["name"]) for each in (match, *match["runners_up"])] == [
            (pytest.approx(angle, abs=0.4), name) for angle, name in expected
        ]


def test_a_class_with_no_close_match_stays_unnamed(tmp_path):
    plain = kmr.segment(SAMPLES / "farm_cube.hdr", k=6)
    names = kmr.legend(plain.model, library=usgs(tmp_path) / "ChapterV/splib07a_leaf.txt").names
    assert names[plain.classes[25, 49] - 1].startswith("class ") and "leaf" in names


def test_names_in_another_encoding_are_refused(tmp_path):
    path = in_rows(tmp_path)
    path.write_bytes(path.read_text("utf-8").replace("leaf", "forêt").encode("cp1252"))
    with pytest.raises(kmr.InputError, match="UTF-8"):
        kmr.legend(kmr.fit(SAMPLES / "farm_cube.hdr"), library=path)


def test_a_library_is_compared_in_physical_values(tmp_path):
    import rasterio

    def declare(file):
        file.scales, file.offsets = [1e-4] * 6, [-1.0] * 6
        file.descriptions = "blue", "green", "red", "nir", "swir1", "swir2"

    shifted = write_raster(tmp_path / "a.tif", rasterio.open(SAMPLES / "farm.tif").read() + 10_000, declare)
    first, second = (
        kmr.legend(kmr.fit(path, k=6), library=in_rows(tmp_path)) for path in (shifted, SAMPLES / "farm.tif")
    )
    assert first.names == second.names and "lake" in first.names


def test_a_model_of_format_1_becomes_a_legend(tmp_path):
    kmr.legend(STORED / "farm_model.json", library=in_rows(tmp_path), scene=SAMPLES / "farm.tif").save(
        tmp_path / "a.json"
    )
    old, new = (kmr.apply(path, SAMPLES / "farm.tif") for path in (STORED / "farm_model.json", tmp_path / "a.json"))
    assert len(np.unique(old.classes * 100 + new.classes.astype(int))) == len(np.unique(old.classes))
    assert "lake" in new.model.names


def test_format_4_models_still_open():
    """As first written. Never regenerate it."""
    result = kmr.apply(STORED / "farm_legend_4.json", SAMPLES / "farm.tif")
    assert [(each["name"], each["pixels"]) for each in result.summary["classes"]] == [
        ("water", 1098),
        ("class 2", 3331),
        ("crop", 7788),
        ("class 4", 288),
        ("class 5", 3811),
    ]
    assert result.summary["classes"][0]["color"] == "#2b6cb0"


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [
        ("--name 6=a", 2, "no class '6'"),
        ("--name water", 2, "1=water"),
        ("--name 1=", 2, "no name"),
        ("--name 1=a --join 1,2=b", 2, "two names"),
        ("--join 1=a", 2, "two or more"),
        ("--color 1=blue", 2, "no colour"),
        ("--color sea=#123456", 2, "no class 'sea'"),
        ("--split 1:2", 2, "needs --scene"),
        ("--split 1:1 --scene SCENE", 2, "from 2"),
        ("--scene SCENE", 2, "no effect"),
        ("--field a", 2, "no effect"),
        ("--res 60", 2, "no effect"),
        ("--library SCENE", 1, "neither a CSV"),
        ("--library LIBRARY", 1, "no wavelengths"),
    ],
)
def test_wrong_requests(fitted, scene, tmp_path, options, status, words):
    files = {"SCENE": scene, "LIBRARY": in_rows(tmp_path)}
    arguments = [files.get(word, word) for word in options.split()]
    assert_refused(invoke("legend", tmp_path / "model.json", "-o", tmp_path / "new.json", *arguments), status, words)
    assert not (tmp_path / "new.json").exists()


def test_listing_and_overwriting(fitted, tmp_path):
    path = tmp_path / "model.json"
    assert_refused(invoke("legend", path, "--name", "1=a"), 2, "-o")
    assert_refused(invoke("legend", path, "-o", path, "--name", "1=a"), 1, "--overwrite")
    assert invoke("legend", path, "-o", path, "--name", "1=a\u200cb", "--overwrite").exit_code == 0
    assert invoke("legend", path).stdout.splitlines()[1].split()[:2] == ["1", "a\\u200cb"]
