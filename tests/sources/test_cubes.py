"""Cubes in containers, TIFFs of many pages, and turned photographs."""

import itertools

import h5py
import numpy as np
import pytest
import rasterio
import scipy.io
import spectral
import tifffile
import zarr
from PIL import Image, ImageOps
from support import GRID, assert_classifies, assert_refused, batch, invoke, make_cube, room_for, settled, write_envi

pytestmark = pytest.mark.usefixtures("many_blocks")
WAVELENGTHS = np.linspace(450, 950, 6)
ORDERS = list(itertools.permutations(range(3)))
NAMES = np.array(["wavelength", "y", "x"])
COORDINATES = {"wavelength": WAVELENGTHS, "y": 3999985 - 30.0 * np.arange(40), "x": 500015 + 30.0 * np.arange(50)}


def add_variable(file, path, values, dimensions, **storage):
    variable = file.create_dataset(path, data=values, **storage)
    for axis, name in zip(variable.dims, dimensions, strict=True):
        axis.label = name
    return variable


@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("storage", [{}, {"chunks": (4, 5, 3), "compression": "gzip"}])
def test_hdf5_in_any_axis_order(tmp_path, cube, order, storage):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        add_variable(file, "data/cube", cube.transpose(order), NAMES[list(order)], **storage)
        file["quicklook"] = cube[0]
    assert_classifies(tmp_path / "a.h5", cube)
    with room_for(9000):
        assert_classifies(f'HDF5:"{tmp_path}/a.h5"://data/cube', cube[[4, 1]], bands="5,2")


@pytest.mark.parametrize("order", ORDERS[::2])
@pytest.mark.parametrize("rows", [1, -1])
def test_netcdf_is_placed_and_north_up(tmp_path, cube, order, rows):
    cube = cube.astype("int16")
    cube[:, 3, 4] = -1
    with scipy.io.netcdf_file(tmp_path / "a.nc", "w") as file:
        for name, values in COORDINATES.items():
            file.createDimension(name, len(values))
            file.createVariable(name, "d", [name])[:] = values[::rows] if name == "y" else values
        file.createVariable("crs", "i", []).crs_wkt = rasterio.CRS.from_epsg(32633).to_wkt()
        variable = file.createVariable("rho", "h", NAMES[list(order)].tolist())
        variable[:], variable.grid_mapping, variable._FillValue = cube[:, ::rows].transpose(order), "crs", np.int16(-1)
    result = assert_classifies(tmp_path / "a.nc", cube, cube[0] > 0)
    assert (result.crs, result.transform, result.summary["wavelengths"]) == (*GRID.values(), WAVELENGTHS.tolist())


@pytest.mark.parametrize("version", [2, 3])
def test_zarr(tmp_path, cube, out, version):
    root = zarr.open_group(tmp_path / "in/a.zarr", mode="w", zarr_format=version)
    for name, values in (COORDINATES | {"cube": cube.transpose(1, 2, 0)}).items():
        dimensions = ["y", "x", "wavelength"] if name == "cube" else [name]
        naming = {"attributes": {"_ARRAY_DIMENSIONS": dimensions}} if version == 2 else {"dimension_names": dimensions}
        root.create_array(name, data=values, chunks=(16,) * values.ndim, **naming)
    assert assert_classifies(tmp_path / "in/a.zarr", cube).transform == GRID["transform"]
    for path in (tmp_path / "in").rglob("*"):
        settled(path)
    assert batch(tmp_path / "in", "-o", out, "--recursive") == {"a.zarr": "done"}


def test_unnamed_axes_come_from_wavelengths_or_from_the_user(tmp_path, cube):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["cube"] = cube.transpose(1, 0, 2)
    assert_refused(invoke("info", tmp_path / "a.h5"), 1, "40 x 6 x 50", "--axes")
    assert_classifies(tmp_path / "a.h5", cube, axes="y,band,x")
    with h5py.File(tmp_path / "a.h5", "a") as file:
        file["wavelengths"] = WAVELENGTHS / 1000
    assert assert_classifies(tmp_path / "a.h5", cube).summary["wavelengths"] == pytest.approx(WAVELENGTHS)


def test_two_cubes_need_a_name(tmp_path, cube, out):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        for name in ("before", "after"):
            add_variable(file, name, cube, NAMES)
    assert_refused(invoke("segment", tmp_path / "a.h5", "-o", out), 1, "container", "/before")


def write_emit(path, cube, table):
    with h5py.File(path, "w") as file:
        file.attrs.update(instrument="EMIT", geotransform=[20, 0.001, 0, 40, 0, -0.001])
        for name in ("reflectance", "reflectance_uncertainty"):
            variable = add_variable(file, name, cube.transpose(1, 2, 0), ["downtrack", "crosstrack", "bands"])
            variable.attrs["_FillValue"] = np.float32(-9999)
        file["sensor_band_parameters/wavelengths"] = WAVELENGTHS
        file["sensor_band_parameters/good_wavelengths"] = [1, 1, 0, 1, 1, 1]
        file["location/glt_y"], file["location/glt_x"] = table
    return settled(path)


def test_emit_in_its_swath_and_on_the_ground(tmp_path):
    cube = make_cube(dtype="float32") / 128
    rows, cols = np.mgrid[:60, :55]
    table = np.array([rows - cols // 4, cols + rows // 9 - 3])
    table *= (table > 0).all(axis=0) & (table[0] <= 40) & (table[1] <= 50)
    path, good = write_emit(tmp_path / "a.nc", cube, table), cube[[0, 1, 3, 4, 5]]
    assert assert_classifies(path, good).transform is None
    result = assert_classifies(path, good[:, table[0] - 1, table[1] - 1], table[0] > 0, ortho=True)
    assert (result.crs, result.transform.c) == ("EPSG:4326", 20)


def test_neon(tmp_path, cube):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        group = file.create_group("SITE/Reflectance")
        group.attrs["Band_Window_1_Nanometers"] = [540, 560]
        group["Reflectance_Data"] = cube.astype("int16").transpose(1, 2, 0)
        group["Reflectance_Data"].attrs.update(Scale_Factor=10000.0, Data_Ignore_Value=-9999.0)
        group["Metadata/Spectral_Data/Wavelength"] = WAVELENGTHS
        group["Metadata/Coordinate_System/EPSG Code"] = "32633"
        group["Metadata/Coordinate_System/Map_Info"] = "UTM, 1.0, 1.0, 500000, 4000000, 30, 30, 33, North, WGS-84"
    result = assert_classifies(tmp_path / "a.h5", cube[[0, 2, 3, 4, 5]])
    assert (result.crs, result.transform) == tuple(GRID.values()) and result.model.centers.max() < 0.0121


def test_prisma_joins_its_two_spectrometers(tmp_path, cube):
    with h5py.File(tmp_path / "a.he5", "w") as file:
        for name, bands in (("Vnir", [2, 1, 0]), ("Swir", [5, 4, 3])):
            file[f"HDFEOS/SWATHS/PRS_L2D_HCO/Data Fields/{name.upper()}_Cube"] = cube[bands].transpose(1, 0, 2)
            file.attrs.update({f"List_Cw_{name}": WAVELENGTHS[bands], f"L2Scale{name}Min": 0, f"L2Scale{name}Max": 1})
    assert assert_classifies(tmp_path / "a.he5", cube).summary["wavelengths"] == WAVELENGTHS.tolist()


def test_a_truncated_container(tmp_path, cube):
    path = write_emit(tmp_path / "a.nc", cube, np.ones((2, 3, 3)))
    path.write_bytes(path.read_bytes()[:30000])
    assert_refused(invoke("info", path), 1, "truncated")


def test_a_remote_container(server, cube):
    write_emit(server.folder / "a.h5", cube, np.ones((2, 3, 3)))
    assert_classifies(f"{server.url}/a.h5", cube[[0, 1, 3, 4, 5]])


def test_matlab_5_is_refused_with_a_way_out(tmp_path, cube):
    scipy.io.savemat(tmp_path / "a.mat", {"cube": cube})
    assert_refused(invoke("info", tmp_path / "a.mat"), 1, "-v7.3")


def test_the_pages_of_a_tiff(tmp_path, cube):
    tifffile.imwrite(tmp_path / "bands.tif", cube, photometric="minisblack")
    assert_classifies(tmp_path / "bands.tif", cube)
    tifffile.imwrite(tmp_path / "rows.tif", cube.transpose(1, 2, 0), photometric="minisblack")
    assert_refused(invoke("info", tmp_path / "rows.tif"), 1, "--axes")
    assert_classifies(tmp_path / "rows.tif", cube, axes="y,x,band")


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_photograph_is_seen_as_a_viewer_shows_it(tmp_path, orientation):
    tags = Image.Exif()
    tags[0x112] = orientation
    Image.fromarray(make_cube(3, dtype="uint8").transpose(1, 2, 0) * 2).save(tmp_path / "a.jpg", exif=tags)
    with rasterio.open(tmp_path / "a.jpg") as file:
        picture = Image.fromarray(file.read().transpose(1, 2, 0))
    picture.getexif()[0x112] = orientation
    assert_classifies(tmp_path / "a.jpg", np.asarray(ImageOps.exif_transpose(picture)).transpose(2, 0, 1))


def test_arrays_with_their_bands_last(tmp_path, cube):
    assert_classifies(cube.transpose(1, 2, 0), cube, axes="y,x,band")
    assert_classifies(spectral.open_image(str(write_envi(tmp_path / "a.img", cube))).load(), cube)
