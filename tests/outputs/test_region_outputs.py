"""The table, the polygons, the preview and the class statistics."""

import csv

import matplotlib.image
import numpy as np
import oracle
import pyogrio
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio import Affine
from rasterio.features import rasterize
from scipy import ndimage
from support import assert_refused, invoke, make_cube, room_for, small_blocks, write_raster

import kmr
from kmr.outputs.table import _as_text

TRANSFORMS = [Affine(30, 0, 5e5, 0, -20, 4e6), Affine(26, 10, 5e5, 15, -17, 4e6), Affine(-2, 0, 0, 0, 2, 0)]


def read_table(path, columns=None):
    with path.open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return {name: np.array([float(row[name]) for row in rows]) for name in columns or rows[0]}


@given(
    seed=st.integers(0, 999),
    rows=st.integers(1, 25),
    share=st.sampled_from([0.1, 0.45, 0.6]),
    connectivity=st.sampled_from([4, 8]),
    transform=st.sampled_from(TRANSFORMS),
    min_size=st.sampled_from([1, 1, 4]),
    room=st.sampled_from([0, 10**9]),
)
def test_polygons_are_valid_and_agree_with_the_table_and_the_map(
    tmp_path_factory, seed, rows, share, connectivity, transform, min_size, room
):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("polygons")
    cube = (1e6 + 100 * (random.random((rows, 23)) < share) + random.random((2, rows, 23))).astype("float32")
    cube[:, random.random((rows, 23)) < 0.05] = np.nan
    scene = write_raster(folder / "a.tif", cube, transform=transform)
    with small_blocks(70), room_for(room):
        result = kmr.segment(
            scene, folder, k=2, connectivity=connectivity, min_size=min_size, table=True, band_stats=True, polygons=True
        )
    table, ids = read_table(folder / "a_regions.csv"), np.arange(1, result.summary["regions"] + 1)
    meta, _, blobs, fields = pyogrio.raw.read(folder / "a_regions.gpkg")
    shapes = shapely.from_wkb(blobs)
    assert shapely.is_valid(shapes).all() and meta["crs"] == "EPSG:32633" and list(meta["fields"]) == list(table)
    np.testing.assert_array_equal(
        rasterize(zip(shapes, ids, strict=True), (rows, 23), transform=transform), result.regions
    )
    np.testing.assert_allclose(fields, list(table.values()), rtol=1e-9, atol=1e-9)

    members = [result.regions == region for region in ids]
    expected = {"region": ids, "class": [result.classes[m][0] for m in members], "pixels": [m.sum() for m in members]}
    expected |= {"area": shapely.area(shapes), "perimeter": shapely.length(shapes)}
    expected |= zip(["centroid_x", "centroid_y"], shapely.get_coordinates(shapely.centroid(shapes)).T, strict=True)
    expected |= zip(["min_x", "min_y", "max_x", "max_y"], shapely.bounds(shapes).T, strict=True)
    expected |= {
        "mean_b2": [cube[1][m].mean(dtype=float) for m in members],
        "std_b1": [cube[0][m].std(dtype=float) for m in members],
    }
    for name, values in expected.items():
        np.testing.assert_allclose(table[name], values, rtol=1e-8, atol=1e-8, err_msg=name)


def test_geographic_areas_and_lengths_are_in_metres(tmp_path, out):
    hemispheres = np.repeat([1, 2], 90)[:, None].repeat(360, axis=1).astype("uint8")
    scene = write_raster(tmp_path / "a.tif", hemispheres, crs="EPSG:4326", transform=Affine(1, 0, -180, 0, -1, 90))
    assert kmr.segment(scene, out, table=True).summary["ground_units"] == "metre"
    table = read_table(out / "a_regions.csv")
    # WGS 84's surface area, equator and quarter meridian.
    assert table["area"] == pytest.approx(5.10065622e14 / 2, rel=1e-6)
    assert table["perimeter"] == pytest.approx(40_075_016.7 + 2 * 10_001_965.7, rel=1e-6)


def test_band_names_stay_text(tmp_path, out):
    def name(file):
        file.descriptions = ['=cmd|"x"', "a;=1+1,\n@b", "été"]
        file.update_tags(3, wavelength="0.865")

    kmr.segment(write_raster(tmp_path / "a.tif", make_cube(3), name), out, band_stats=True)
    assert list(read_table(out / "a_regions.csv"))[11:14] == ['mean_=cmd|"x"', "mean_a_=1+1_@b", "mean_865nm"]


@given(
    st.lists(
        st.floats(-1e200, 1e200).filter(lambda value: not 0 < abs(value) < 1e-200) | st.integers(-(2**49), 2**49),
        min_size=1,
    )
)
def test_numbers_survive_printing(values):
    text = _as_text(np.array(values, float)[:, None], np.array([13]), [b"\n"]).tobytes()
    assert list(map(float, text.split())) == pytest.approx(values, rel=1e-12, abs=0)


@pytest.mark.parametrize(("shape", "k"), [((1, 1, 1), 1), ((30, 3, 700), 30), ((4, 700, 650), 5)])
def test_the_preview_shows_the_classes(tmp_path, out, shape, k):
    result = kmr.segment(write_raster(tmp_path / "$a_{$ 地.tif", make_cube(*shape)), out, k=k, preview=True)
    picture = (matplotlib.image.imread(next(out.glob("*.png")))[..., :3] * 255).round()
    assert (picture == result.model.legend.colours[1]).all(axis=2).sum() > 100


def test_a_missing_extra_is_named_before_the_work(scene, out, monkeypatch):
    monkeypatch.setattr("kmr.errors.find_spec", lambda name: None)
    for option, extra in [("--polygons", "polygons"), ("--preview", "plot"), ("--scheduler=x", "dask")]:
        assert_refused(invoke("segment", scene, "-o", out, option), 2, f"pip install '.[{extra}]'")
    assert not out.exists()


@pytest.mark.parametrize("options", [{}, {"blur_bands": 6, "min_size": 9}, {"standardize": True}])
def test_class_statistics(cube, options):
    result = kmr.segment(cube, **options)
    members = [oracle.spectra(cube, result.classes == number) for number in range(1, 6)]
    sigmas = [np.sqrt(pixels.var(axis=0, ddof=1).sum()) for pixels in members]
    for entry, pixels, sigma in zip(result.summary["classes"], members, sigmas, strict=True):
        assert (entry["pixels"], entry["sigma"], entry["mean"]) == (
            len(pixels),
            pytest.approx(sigma),
            pytest.approx(pixels.mean(axis=0)),
        )
    assert result.summary["class_pixels"] == np.bincount(result.classes.ravel(), minlength=7)[1:].tolist()
    if not options:
        assert sum(entry["rejects"] for entry in result.summary["classes"]) == result.summary["class_pixels"][-1]
        gap = np.linalg.norm(members[1].mean(axis=0) - members[3].mean(axis=0))
        assert result.summary["separability"][3][1] == pytest.approx(gap / (sigmas[1] + sigmas[3]))


@given(seed=st.integers(0, 99), block=st.sampled_from([1, 170, 9999]), min_size=st.sampled_from([1, 12]))
@settings(max_examples=12)
def test_compactness_elongation_and_neighbours(tmp_path_factory, seed, block, min_size):
    cube, out = make_cube(3, 20, 30, "float32", seed), tmp_path_factory.mktemp("out")
    cube[:, 5:9, 3:20] = np.nan
    scene = write_raster(out / "a.tif", cube, transform=rasterio.Affine(20, 5, 0, 3, -30, 0))
    with small_blocks(block):
        ids = kmr.segment(scene, out, table=True, min_size=min_size).regions
    linear = np.array([[20, 5], [3, -30]])
    for row in np.genfromtxt(out / "a_regions.csv", delimiter=",", names=True):
        inside = ids == row["region"]
        assert row["neighbours"] == len(set(ids[ndimage.binary_dilation(inside) & ~inside]) - {0})
        assert row["compactness"] == pytest.approx(4 * np.pi * row["area"] / row["perimeter"] ** 2, rel=1e-5)
        moments = np.cov(np.nonzero(inside)[::-1], bias=True) + np.eye(2) / 12
        short, long = np.sqrt(np.linalg.eigvalsh(linear @ moments @ linear.T))
        assert row["elongation"] == pytest.approx(long / short, rel=1e-5)


@pytest.mark.parametrize("connectivity", [4, 8])
@pytest.mark.parametrize("distance", [20, 90, 5000])
def test_simplified_neighbours_leave_no_gap_or_overlap(tmp_path, connectivity, distance):
    cube = make_cube(dtype="float32")
    cube[:, 10:20, 10:23] = np.nan
    scene, outlines = write_raster(tmp_path / "a.tif", cube), []
    for folder, options in (("exact", {"polygons": True}), ("simple", {"simplify": distance})):
        with small_blocks():
            kmr.segment(scene, tmp_path / folder, connectivity=connectivity, **options)
        outlines.append(shapely.from_wkb(pyogrio.raw.read(tmp_path / folder / "a_regions.gpkg")[2]))
    exact, simple = outlines
    assert len(simple) == len(exact) and shapely.is_valid(simple).all() and shapely.area(simple).min() > 0
    assert shapely.coverage_is_valid(simple) and shapely.union_all(simple).equals(shapely.union_all(exact))
    assert shapely.area(simple).sum() == pytest.approx(shapely.area(exact).sum())
    assert distance < 30 or shapely.get_num_coordinates(simple).sum() < shapely.get_num_coordinates(exact).sum()


def true_areas(crs, transform, shape):
    """Each pixel's corners, on an equal-area map of the ellipsoid."""
    from rasterio.warp import transform as reproject

    rows, cols = np.indices((shape[0] + 1, shape[1] + 1))
    xs, ys = np.reshape(reproject(crs, "EPSG:6933", *(transform * (cols.ravel(), rows.ravel()))), (2, *rows.shape))
    first, second = (xs + 1j * ys)[1:, 1:] - (xs + 1j * ys)[:-1, :-1], (xs + 1j * ys)[1:, :-1] - (xs + 1j * ys)[:-1, 1:]
    return abs((first.conj() * second).imag) / 2


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:3857", Affine(30, 0, 1e6, 0, -30, 8.4e6)),
        ("EPSG:3857", Affine(5e4, 0, 1e6, 0, -5e4, 1.2e7)),
        ("EPSG:3857", Affine(30, 0, 0, 0, -30, 0)),
        ("EPSG:4326", Affine(0.5, 0, 10, 0, -0.5, 70)),
        ("EPSG:3413", Affine(900, 400, 2e6, 400, -900, -3e6)),
    ],
)
def test_class_areas_are_those_on_the_ground(tmp_path, cube, out, many_blocks, crs, transform):
    result = kmr.segment(write_raster(tmp_path / "a.tif", cube, crs=crs, transform=transform), out, table=True)
    table = read_table(out / "a_classes.csv", ["pixels", "area", "hectares"])
    expected = np.bincount(result.classes.ravel(), true_areas(crs, transform, (40, 50)).ravel())[1:]
    np.testing.assert_allclose([table["area"], table["hectares"] * 1e4], [expected] * 2, rtol=1e-4)
    assert table["pixels"].tolist() == result.summary["class_pixels"]


@pytest.mark.parametrize(
    ("profile", "area"),
    [({}, 900), ({"crs": "EPSG:2263", "transform": Affine(10, 0, 1e6, 0, -10, 2e5)}, 9.290341), ({"crs": None}, 900)],
)
def test_a_true_projection_is_taken_at_its_word(tmp_path, cube, out, profile, area):
    kmr.segment(write_raster(tmp_path / "a.tif", cube, **profile), out, table=True)
    table = read_table(out / "a_classes.csv", ["pixels", "area"])
    np.testing.assert_allclose(table["area"], table["pixels"] * area)


def test_a_view_of_the_earths_disc_has_areas(tmp_path, cube, out):
    where = {"crs": "+proj=ortho +ellps=WGS84", "transform": Affine(2.6e5, 0, -6.5e6, 0, -3.25e5, 6.5e6)}
    middle = np.hypot(*(np.indices((40, 50)) - np.reshape([19.5, 24.5], (2, 1, 1))) * [[[3.25e5]], [[2.6e5]]]) < 4.5e6
    kmr.segment(write_raster(tmp_path / "a.tif", cube, **where), out, table=True, mask=middle)
    cap = 2 * np.pi * 6.37e6**2 * (1 - np.sqrt(1 - (4.5 / 6.37) ** 2))
    assert read_table(out / "a_classes.csv", ["area"])["area"].sum() == pytest.approx(cap, rel=0.03)


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([4, 8]), st.sampled_from([0.4, 1, 2.5, 100]))
def test_any_simplified_map_is_a_valid_coverage(seed, grain, connectivity, distance):
    random = np.random.default_rng(seed)
    values = random.choice([1, 2, 3, np.nan], (24 // grain, 30 // grain), p=[0.5, 0.3, 0.17, 0.03])
    values = np.where(random.random((24, 30)) < 0.1, 2, np.kron(values, np.ones((grain, grain + 1)))[:, :30])
    with small_blocks():
        exact, simple = (
            kmr.segment(values, k=3, connectivity=connectivity, simplify=each).to_geopandas().geometry.values
            for each in (None, distance)
        )
    assert shapely.is_valid(simple).all() and shapely.coverage_is_valid(simple)
    assert shapely.union_all(simple).equals(shapely.union_all(exact))
    assert shapely.area(simple).sum() == np.isfinite(values).sum()
    assert distance > 0.5 or shapely.equals(simple, exact).all()


def test_a_staircase_becomes_a_line():
    regions = kmr.segment(np.tri(40) + 1, k=2, simplify=2).to_geopandas().geometry
    assert regions.count_coordinates().max() <= 7 and abs(regions.area - 800).max() <= 41
