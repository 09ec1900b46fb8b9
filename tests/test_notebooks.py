"""xarray objects in; xarray, geopandas and plots out."""

import itertools
from unittest import mock

import dask.array
import geopandas
import numpy as np
import pytest
import rasterio
import rioxarray
import xarray
from matplotlib.figure import Figure
from rasterio import Affine
from rasterio.features import rasterize
from support import GRID, SAMPLES, assert_classifies, assert_same_maps, make_cube, read_map, room_for, write_raster

import kmr

COLOURS = ["blue", "green", "red", "nir", "swir16", "swir22"]


@pytest.fixture
def array(scene):
    return rioxarray.open_rasterio(scene)


@pytest.mark.parametrize("order", list(itertools.permutations(["band", "y", "x"])))
@pytest.mark.parametrize("form", ["lazy", "loaded", "chunked"])
def test_any_order_of_axes(array, cube, order, form):
    array = {"lazy": lambda: array, "loaded": array.load, "chunked": lambda: array.chunk(band=2, y=16)}[form]()
    result = assert_classifies(array.transpose(*order), cube)
    assert (result.crs, result.transform) == (GRID["crs"], GRID["transform"])


@pytest.mark.parametrize("opening", [{}, {"masked": True}, {"chunks": True}])
def test_nodata(tmp_path, cube, opening):
    cube[:, :6] = 999
    path = write_raster(tmp_path / "a.tif", cube, nodata=999)
    assert_classifies(rioxarray.open_rasterio(path, **opening), cube, cube[0] != 999)


def test_an_envi_cube_keeps_its_wavelengths_and_bad_bands():
    ours, theirs = map(kmr.segment, (rioxarray.open_rasterio(SAMPLES / "farm_cube.img"), SAMPLES / "farm_cube.hdr"))
    assert ours.summary["wavelengths"] == theirs.summary["wavelengths"]
    assert_same_maps(ours, theirs)


def test_slices_move_the_transform(array, cube):
    result = assert_classifies(array[:, 30:3:-1, 10::2], cube[:, 30:3:-1, 10::2])
    assert result.transform == Affine(60, 0, 500285, 0, 30, 3999070)
    assert kmr.segment(array[:, 7:8]).transform == Affine(30, 0, 500000, 0, -30, 3999790)
    assert kmr.segment(array.isel(x=[0, 1, 5, 6])).transform is None


def test_a_rotated_raster(tmp_path, cube):
    turned = Affine(26, 10, 5e5, 15, -17, 4e6)
    result = kmr.segment(rioxarray.open_rasterio(write_raster(tmp_path / "a.tif", cube, transform=turned)))
    assert result.transform == result.to_xarray().rio.transform() == turned


def test_a_dataset_as_odc_stac_loads_it(array, cube):
    dataset = array.assign_coords(band=COLOURS).to_dataset("band").rename(y="latitude", x="longitude")
    dataset["SCL"] = xarray.where(dataset.latitude > 3999800, 9, 4).broadcast_like(dataset.red).astype("uint8")
    dataset = dataset.expand_dims(time=1).chunk()
    assert assert_classifies(dataset, cube).summary["band_names"] == COLOURS
    clear = np.indices((40, 50))[0] >= 7
    for mask in (dataset.SCL, dataset.SCL == 4):
        result = assert_classifies(dataset, cube, clear, mask=mask, cloud_buffer=0)
    assert_same_maps(kmr.apply(result.model, dataset[COLOURS[::-1]], mask=clear), result)
    assert dataset.red.where(result.to_xarray().classes > 0).shape == (1, 40, 50)
    with pytest.raises(kmr.InputError, match="2 times"):
        kmr.segment(xarray.concat([dataset] * 2, "time"))


def test_a_lazy_array_is_computed_a_piece_at_a_time(many_blocks):
    cube, sizes = make_cube(6, 200, 50), []

    class Source:
        shape, dtype, ndim = cube.shape, cube.dtype, 3

        def __getitem__(self, index):
            sizes.append(cube[index].size)
            return cube[index]

    lazy = xarray.DataArray(dask.array.from_array(Source(), (6, 20, 50), name=False), dims=("band", "y", "x"))
    with room_for(0), mock.patch("kmr.sources.readers.reader.WINDOW_BYTES", 12_000):
        assert assert_classifies(lazy, cube).summary["resources"]["storage"] == "scratch"
    assert max(sizes) == 6000 and sum(sizes) == cube.size


def test_to_xarray_is_georeferenced_and_saves(scene, tmp_path):
    result = kmr.apply(kmr.legend(kmr.fit(scene), name={1: "open water"}), scene)
    dataset = result.to_xarray()
    xarray.align(dataset, rioxarray.open_rasterio(scene), join="exact")
    assert dataset.classes.flag_meanings.startswith("open_water class_2")
    dataset.regions.rio.to_raster(tmp_path / "regions.tif")
    with rasterio.open(tmp_path / "regions.tif") as file:
        assert (file.crs, file.transform, file.nodata) == (GRID["crs"], GRID["transform"], 0)
        np.testing.assert_array_equal(file.read(1), result.regions)


@pytest.mark.parametrize("settings", [{}, {"merge": "auto"}, {"connectivity": 8, "min_size": 4}])
def test_to_geopandas_equals_the_polygons(scene, out, many_blocks, settings):
    result = kmr.segment(scene, out, polygons=True, mask=np.indices((40, 50))[1] != 9, **settings)
    frame, written = result.to_geopandas(), geopandas.read_file(out / "scene_regions.gpkg")
    assert frame.crs == written.crs and frame.geom_equals(written.geometry).all()
    np.testing.assert_allclose(frame[written.columns[:-1]], written[written.columns[:-1]], atol=1e-5)
    drawn = rasterize(zip(frame.geometry, frame.region, strict=True), (40, 50), transform=result.transform)
    np.testing.assert_array_equal(drawn, result.regions)


def test_class_areas_equal_those_of_geopandas(scene, out):
    areas = kmr.segment(scene, out, table=True).to_geopandas().dissolve("name").area
    table = geopandas.pd.read_csv(out / "scene_classes.csv", index_col="name")
    np.testing.assert_allclose(table.area[areas.index], areas)


def test_printing_and_plotting(scene):
    result = kmr.apply(kmr.legend(kmr.fit(scene), name={1: "<sea>"}), scene)
    assert "40 x 50 pixels, 5 classes" in repr(result) and f"<sea> {result.summary['class_pixels'][0]} " in " ".join(
        str(result).split()
    )
    assert "&lt;sea&gt;" in result._repr_html_() and "5 classes (<sea>, class 2" in repr(result.model)
    axes = result.plot(Figure().subplots())
    np.testing.assert_array_equal(axes.images[0].get_array(), result.legend.rgba[result.classes])
    assert "<sea>" in axes.get_legend().get_texts()[0].get_text()


def test_further_results_need_no_folder(scene, out, many_blocks):
    import geopandas

    settings = {"confidence": True, "band_stats": True, "simplify": 45, "min_size": 9}
    held, written = kmr.segment(scene, **settings), kmr.segment(scene, out, **settings)
    expected = geopandas.read_file(out / "scene_regions.gpkg")
    for result in (held, written):
        np.testing.assert_array_equal(result.to_xarray().confidence, read_map(out / "scene_confidence.tif"))
        frame = result.to_geopandas()
        assert frame.geom_equals_exact(expected.geometry, 0).all()
        np.testing.assert_allclose(frame[["mean_b1", "std_b6"]], expected[["mean_b1", "std_b6"]], rtol=1e-8)
    assert kmr.segment(scene).confidence is None
