"""A season as one scene, against medians and interpolation in NumPy."""

import json
import shutil
import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import oracle
import pytest
import rasterio
import xarray
from hypothesis import given, settings
from hypothesis import strategies as st
from products import S2_CLEAR, landsat, s2_cube, sentinel2, stac_item
from rasterio.transform import from_origin
from rasterio.warp import transform_bounds
from seasons import DAYS, MASK, MONTHS, season, write_season
from support import (
    GRID,
    SAMPLES,
    assert_refused,
    assert_same_maps,
    batch,
    invoke,
    make_cube,
    read_json,
    room_for,
    write_raster,
)

import kmr
from kmr.sources.readers.tiff import TiffReader

pytestmark = pytest.mark.usefixtures("many_blocks")


def composite_of(source, **options):
    with tempfile.TemporaryDirectory() as out:
        result = kmr.segment(source, out, series=True, composite=True, k=3, **options)
        with (
            rasterio.open(next(Path(out).glob("*_composite.tif"))) as file,
            rasterio.open(next(Path(out).glob("*_clear.tif"))) as counts,
        ):
            return file.read(masked=True).astype(float).filled(np.nan), counts.read(1), result.summary


def assert_composite(source, expected, **options):
    values, counts, summary = composite_of(source, **options)
    np.testing.assert_allclose(values, expected, atol=1.01, rtol=1e-6)  # Rounded medians are interpolated.
    return counts, summary


@settings(max_examples=12)
@given(
    st.integers(0, 99), st.sampled_from(["uint16", "int16", "float32", "int32"]), st.integers(1, 5), st.integers(1, 12)
)
def test_medians_and_gaps(seed, dtype, bands, dates):
    cubes, clear = season(seed, dates, bands, dtype)
    days = np.sort(np.random.default_rng(seed).choice(150, dates, replace=False)) + np.datetime64("2022-01-01")
    months = (days.astype("M8[M]") - days[0].astype("M8[M]")).astype(int)
    with tempfile.TemporaryDirectory() as folder:
        write_season(Path(folder), cubes, clear, days=[str(day)[5:] for day in days])
        counts, _ = assert_composite(folder, oracle.composite(cubes, clear, months, months[-1] + 1), mask=MASK)
    np.testing.assert_array_equal(counts, clear.sum(axis=0))


@pytest.mark.parametrize(
    ("options", "periods", "count"),
    [
        ({"period": "all"}, [0] * 8, 1),
        ({"period": "30d"}, [0, 0, 0, 1, 2, 3, 4, 4], 5),
        ({"start": "2021-12", "end": "2022-04-02"}, [1, 1, 1, 2, 4, -1, -1, -1], 5),
    ],
)
def test_periods(tmp_path, options, periods, count):
    cubes, clear = season()
    expected = oracle.composite(cubes, clear & (np.array(periods) >= 0)[:, None, None], periods, count)
    assert_composite(write_season(tmp_path, cubes, clear), expected, mask=MASK, **options)


@pytest.mark.parametrize("method", ["paper", "spatial"])
def test_it_is_an_ordinary_scene(tmp_path, out, method):
    folder = write_season(tmp_path / "farm", *season())
    options = "--method", method, "--merge", "auto", "--polygons", "--preview", "--band-stats", "--confidence"
    assert invoke("segment", "--series", folder, "--mask", MASK, "--composite", "-o", out, *options).exit_code == 0
    with rasterio.open(out / "farm_composite.tif") as file:
        assert file.descriptions[3:5] == ("band4_2022-01", "band1_2022-02")
    result = kmr.segment(folder, series=True, mask=MASK, method=method, threads=1)
    assert_same_maps(kmr.segment(out / "farm_composite.tif", method=method), result)
    assert_same_maps(kmr.apply(result.model, folder, series=True, mask=MASK), result)
    assert_same_maps(kmr.apply(result.model, out / "farm_composite.tif"), result)
    assert result.summary["series"]["dates"] == [f"2022-{day}" for day in DAYS]
    assert invoke("sweep", "--series", folder, "--mask", MASK, "-k", "2,3", "-o", out).exit_code == 0


def test_scratch_space_gives_the_same_maps(tmp_path):
    folder = write_season(tmp_path, *season(), tiled=True, blockxsize=16, blockysize=16)
    whole = kmr.segment(folder, series=True, mask=MASK)
    with room_for(0), mock.patch("kmr.scene.compositing._FEWEST_PIXELS", 600):
        spilled = kmr.segment(folder, series=True, mask=MASK, threads=3)
    assert spilled.summary["resources"]["storage"] == "scratch"
    assert_same_maps(spilled, whole)


def test_blurring_keeps_bands_apart(tmp_path):
    folder = write_season(tmp_path, *season())
    result = kmr.segment(folder, series=True, mask=MASK, blur_bands=10, reject=False, convergence=0)
    values = (
        composite_of(folder, mask=MASK)[0]
        .reshape(2, 3, 4, 40, 50)
        .mean(axis=1)
        .transpose(1, 0, 2, 3)
        .reshape(8, 40, 50)
    )
    np.testing.assert_allclose(result.model.centers[0], values[:, result.classes == 1].mean(axis=1), rtol=1e-3)


def test_a_missed_cloud_or_shadow_is_interpolated_but_a_harvest_is_kept(tmp_path):
    cubes, _ = season(dates=9, bands=6)
    cubes[6:, :, 30:] //= 2
    clear, days = np.ones((9, 40, 50), bool), [f"0{month}-15" for month in range(1, 10)]
    spoiled, seen = cubes.copy(), clear.copy()
    spoiled[2, :, :10] += 4000
    spoiled[4, :, 12:20] //= 4
    seen[2, :10] = seen[4, 12:20] = False
    folder = write_season(tmp_path, spoiled, clear, days=days)
    assert_composite(folder, oracle.composite(cubes, seen, range(9), 9), mask=MASK)
    assert_composite(folder, spoiled.reshape(-1, 40, 50), mask=MASK, clouds="keep")


def test_tiles_of_one_day_and_dates_with_their_own_scale_and_order(tmp_path):
    (first, second), names = season(dates=2)[0], ("blue", "green", "red", "nir")

    def write(name, cube, names, scale, offset, **profile):
        def describe(file):
            file.descriptions, file.scales, file.offsets = names, (scale,) * 4, (offset,) * 4

        write_raster(tmp_path / name, cube, describe, **profile)

    write("a_20220105_west.tif", first[:, :, :30], names, 1e-4, 0)
    write("b_20220105_east.tif", first[:, :, 20:], names, 1e-4, 0, transform=from_origin(500600, 4000000, 30, 30))
    write("c_20220205.tif", second[::-1] * 2 + 1000, names[::-1], 5e-5, -0.05)
    counts, _ = assert_composite(tmp_path, np.concatenate([first, second]))
    assert (counts == 2).all()


def test_another_utm_zone(tmp_path):
    cubes, _ = season(dates=2)
    write_raster(tmp_path / "a_20220105.tif", cubes[0])
    west, _, _, north = transform_bounds(GRID["crs"], "EPSG:32634", 499900, 3998700, 501600, 4000100)
    flat = np.arange(500, 504, dtype="uint16")[:, None, None] * np.ones((65, 75), "uint16")
    write_raster(tmp_path / "b_20220205.tif", flat, crs="EPSG:32634", transform=from_origin(west, north, 30, 30))
    assert_composite(tmp_path, np.concatenate([cubes[0], flat[:, :40, :50]]), bounds=(500000, 3998800, 501500, 4000000))


def test_products_and_sister_sensors(tmp_path):
    sentinel2(tmp_path / "in", day=5), sentinel2(tmp_path / "in", day=9, seed=1, offset=0, satellite="B")
    values, counts, summary = composite_of(tmp_path / "in")
    np.testing.assert_allclose(values[:, S2_CLEAR] - 1000, ((s2_cube() + s2_cube(1)) / 2)[:, S2_CLEAR], atol=0.01)
    assert (counts == 2 * S2_CLEAR).all() and summary["units"] == "reflectance"
    landsat(tmp_path / "in")
    found = kmr.info(tmp_path / "in", series=True, period="all")
    assert [band["common_name"] for band in found["bands"]] == ["blue", "green", "red", "nir", "swir1", "swir2"]


def test_a_stac_collection_here_and_on_a_server(server):
    item = read_json(stac_item(server.folder))
    later = item | {"id": "S2B_later", "properties": item["properties"] | {"datetime": "2023-02-02T03:04:05Z"}}
    (server.folder / "year.json").write_text(json.dumps({"type": "FeatureCollection", "features": [later, item]}))
    for name in (server.folder / "year.json", f"{server.url}/year.json"):
        assert_composite(name, np.where(S2_CLEAR, np.tile(s2_cube() + 1000, (2, 1, 1)), np.nan))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["array", "lazy dataset", "cube file", "planes file", "band files"])
def test_a_time_axis_or_a_file_for_each_band(tmp_path, form):
    (cubes, clear), names = season(), ["blue", "green", "red", "nir"]
    places = {"time": np.array([f"2022-{day}" for day in DAYS], "M8[ns]"), "band": names}
    places |= {"y": 3999985 - 30.0 * np.arange(40), "x": 500015 + 30.0 * np.arange(50)}
    array = xarray.DataArray(cubes, places, list(places))
    source = array.where(clear[:, None]).transpose("y", "x", "time", "band")
    if form in ("lazy dataset", "planes file"):
        source = (
            array.to_dataset("band")
            .assign(SCL=(("time", "y", "x"), np.where(clear, 4, 9).astype("uint8")))
            .chunk(time=1)
        )
    if form.endswith(" file"):
        source.to_netcdf(source := tmp_path / "cube.nc")
    if form == "band files":
        for day, cube, own in zip(DAYS, cubes, clear, strict=True):
            for name, plane in zip(names, cube, strict=True):
                write_raster(tmp_path / f"2022-{day}" / f"{name}.tif", plane * own, nodata=0)
        source = tmp_path
    assert_composite(source, oracle.composite(cubes, clear, MONTHS, 6), cloud_buffer=0, bands=names)


def test_a_date_is_decoded_once_and_only_where_it_is_clear_and_wanted(tmp_path):
    cube, clear = make_cube(3, 512, 768), np.ones((2, 512, 768), bool)
    clear[1, :256, :256] = False
    tiles = {"tiled": True, "blockxsize": 256, "blockysize": 256, "compress": "deflate"}
    write_season(tmp_path, [cube, cube], clear, days=DAYS[2:4], **tiles)
    with mock.patch.object(TiffReader, "_unpack", autospec=True, side_effect=TiffReader._unpack) as unpack:
        kmr.info(tmp_path, series=True, mask=MASK, bounds=(500300, 3985000, 515000, 3999700))
    assert sum(call.args[2][..., 0].size for call in unpack.call_args_list) == 7


def test_a_model_serves_another_year_with_other_dates_and_weather(tmp_path, out):
    cubes, _ = season()
    clear, days = np.ones((8, 40, 50), bool), ["01-02", "01-12", "01-22", "02-25", "04-09", "04-29", "05-03", "06-20"]
    first = kmr.segment(write_season(tmp_path / "a", cubes, clear), series=True, mask=MASK, reject=False)
    cubes[3] += 400
    later = write_season(tmp_path / "b", cubes, clear, 2024, days)
    write_raster(later / "s_2023-12-30.tif", cubes[0]), write_raster(later / "s_2023-12-30_clear.tif", cubes[0, 0])
    result = kmr.apply(first.model, later, series=True, mask=MASK, clouds="keep")
    assert result.summary["series"]["start"] == "2024-01-01" and (result.classes == first.classes).mean() > 0.97
    assert invoke("fit", "--series", tmp_path, "--mask", MASK, "-o", out / "m.json").stderr.count("2 scenes")
    assert_refused(invoke("segment", later / "s_2023-12-30.tif", "--model", out / "m.json", "-o", out), 1, "--series")
    assert kmr.fit([tmp_path / "a", later], series=True, mask=MASK).to_dict() == read_json(out / "m.json")


def test_format_5_models_still_open():
    """As first written, from the sample season. Never regenerate it."""
    stored = Path(__file__).parents[1] / "stored/season_model_5.json"
    model = kmr.Model.load(stored)
    assert model.to_dict() == read_json(stored) | {"kmr_version": kmr.__version__}
    assert kmr.apply(model, SAMPLES / "season", series=True).summary["reject_share"] < 0.05


def test_a_batch_redoes_a_series_when_a_date_comes_or_goes(tmp_path, out):
    for name in ("north", "south"):
        write_season(tmp_path / "in" / name, *season())
    command = "--series", tmp_path / "in", "--mask", MASK, "-o", out
    assert batch(*command) == {"north": "done", "south": "done"}
    assert batch(*command) == {"north": "skipped", "south": "skipped"}
    write_season(tmp_path / "in/north", *season(dates=1), days=["07-01"])
    assert batch(*command) == {"north": "done", "south": "skipped"}
    for path in (tmp_path / "in/south").glob("*01-05*"):
        path.unlink()
    assert batch(*command) == {"north": "skipped", "south": "done"}
    assert sorted(path.name for path in out.rglob("*_summary.json")) == ["north_summary.json", "south_summary.json"]


def test_what_is_wrong_with_a_date_is_named(tmp_path):
    cubes, clear = season()
    folder = write_season(tmp_path / "2022-01-01", cubes, clear, compress="deflate")
    faults = {"labels.tif": cubes[0], "s_03-04-2022.tif": cubes[0], "s_2022-03-01.tif": cubes[0, :3]}
    for name, cube in (faults | {"s_2022-03-02.tif": cubes[0] / 1e4}).items():
        added = write_raster(folder / name, cube), write_raster(folder / name.replace(".", "_clear."), cubes[0, 0])
        assert_refused(invoke("info", "--series", folder, "--mask", MASK), 1, name)
        for path in added:
            path.unlink()
    damaged = folder / "s_2022-04-02.tif"
    shutil.copy(damaged, tmp_path / "whole.tif")
    damaged.write_bytes(damaged.read_bytes()[:-3000])
    assert_refused(invoke("info", "--series", folder, "--mask", MASK), 1, damaged.name)
    assert_refused(invoke("info", tmp_path / "whole.tif", "--period", "all"), 2, "--series")
