"""One scene gives one answer, however it is stored and whichever library opens it."""

import datetime

import netCDF4
import numpy as np
import odc.stac
import pystac
import pytest
import rioxarray
import stackstac
import xarray
from rasterio.warp import transform_bounds
from support import GRID, assert_classifies, assert_refused, invoke, write_raster

NAMES = ["blue", "green", "red", "nir", "swir16", "swir22"]
BOUNDS = 500000, 3998800, 501500, 4000000
VALID = np.indices((40, 50)).sum(axis=0) > 6


def as_item(folder, cube):
    west, south, east, north = box = transform_bounds(GRID["crs"], "EPSG:4326", *BOUNDS)
    ring = [[west, south], [east, south], [east, north], [west, north], [west, south]]
    place = {"proj:epsg": 32633, "proj:shape": [40, 50], "proj:transform": list(GRID["transform"])[:6]}
    extensions = [f"https://stac-extensions.github.io/{each}/v1.1.0/schema.json" for each in ("projection", "raster")]
    item = pystac.Item(
        "field",
        {"type": "Polygon", "coordinates": [ring]},
        list(box),
        datetime.datetime(2023, 6, 1),
        place,
        stac_extensions=extensions,
    )
    for name, plane in zip(NAMES, cube, strict=True):
        facts = {
            "eo:bands": [{"name": name, "common_name": name}],
            "raster:bands": [{"nodata": 0, "data_type": "uint16"}],
        }
        path = write_raster(folder / f"{name}.tif", plane, nodata=0)
        item.add_asset(
            name, pystac.Asset(str(path), media_type=pystac.MediaType.GEOTIFF, roles=["data"], extra_fields=facts)
        )
    item.save_object(include_self_link=False, dest_href=str(folder / "item.json"))
    return item


def saved(labelled, path):
    labelled.to_netcdf(path, engine="netcdf4")
    return path


FORMS = {
    "GeoTIFF": lambda tiff, item: tiff,
    "STAC item": lambda tiff, item: tiff.parent / "item.json",
    "rioxarray": lambda tiff, item: rioxarray.open_rasterio(tiff),
    "rioxarray, masked": lambda tiff, item: rioxarray.open_rasterio(tiff, masked=True, chunks=16),
    "NetCDF cube": lambda tiff, item: saved(rioxarray.open_rasterio(tiff).rename("r"), tiff.with_suffix(".nc")),
    "NetCDF planes": lambda tiff, item: saved(odc.stac.load([item]), tiff.with_suffix(".nc")),
    "NetCDF by xarray": lambda tiff, item: xarray.open_dataset(saved(odc.stac.load([item]), tiff.with_suffix(".nc"))),
    "odc-stac": lambda tiff, item: odc.stac.load([item], chunks={}),
    "stackstac": lambda tiff, item: stackstac.stack([item], snap_bounds=False),
    "stackstac, centers": lambda tiff, item: stackstac.stack([item], snap_bounds=False, xy_coords="center").squeeze(),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", FORMS)
def test_one_answer(tmp_path, cube, form):
    cube *= VALID
    source = FORMS[form](write_raster(tmp_path / "scene.tif", cube, nodata=0), as_item(tmp_path, cube))
    result = assert_classifies(source, cube, VALID)
    assert result.crs == GRID["crs"] and result.transform.almost_equals(GRID["transform"])


def write_cube(path, stored, dimensions=("band", "y", "x"), **attributes):
    with netCDF4.Dataset(path, "w") as file:
        for name, size in zip(dimensions, stored.shape, strict=True):
            file.createDimension(name, size)
        variable = file.createVariable("r", stored.dtype, dimensions, fill_value=attributes.pop("_FillValue", None))
        variable.set_auto_maskandscale(False)
        variable.setncatts(attributes)
        variable[:] = stored
    return path


@pytest.mark.parametrize(
    ("odd", "attributes"),
    [
        (7000, {"missing_value": np.int16(7000), "_FillValue": np.int16(-1)}),
        (300, {"valid_range": np.int16([1, 200]), "scale_factor": 0.01, "add_offset": 1.0}),
        (-3, {"valid_min": np.int16(0)}),
        (-32767, {}),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_cf_attributes_mask_what_netcdf4_does(tmp_path, cube, odd, attributes):
    stored = cube.astype("int16")
    stored[2, 5:9, 10:20] = odd
    path = write_cube(tmp_path / "a.nc", stored, **attributes)
    with netCDF4.Dataset(path) as file:
        valid = ~file["r"][:].mask.any(axis=0)
    assert valid.sum() == 1960
    for source in (path, xarray.open_dataset(path), xarray.open_dataset(path, mask_and_scale=False)):
        assert_classifies(source, cube, valid)


def test_a_cube_with_a_time_axis_is_not_read_from_the_side(tmp_path, cube):
    axes = "time", "band", "y", "x"
    assert_classifies(write_cube(tmp_path / "one.nc", cube[None], axes), cube)
    assert_refused(invoke("info", write_cube(tmp_path / "two.nc", np.array([cube, cube]), axes)), 1, "time")


def test_the_three_cubes_of_pace_level_1_are_one_scene(tmp_path, cube):
    with netCDF4.Dataset(tmp_path / "PACE_OCI.20240501T120000.L1B.nc", "w") as file:
        file.setncatts({"instrument": "OCI", "platform": "PACE", "processing_level": "L1B"})
        for name, size in {"scans": 40, "pixels": 50, "blue_bands": 2, "red_bands": 2, "SWIR_bands": 2}.items():
            file.createDimension(name, size)
        bands, observed = file.createGroup("sensor_band_parameters"), file.createGroup("observation_data")
        for n, name in enumerate(["blue", "red", "SWIR"]):
            bands.createVariable(f"{name}_wavelength", "f4", f"{name}_bands")[:] = [400 + 300 * n, 500 + 300 * n]
            observed.createVariable(f"rhot_{name}", "f4", (f"{name}_bands", "scans", "pixels"))[:] = cube[
                2 * n : 2 * n + 2
            ]
            observed.createVariable(f"qual_{name}", "u1", (f"{name}_bands", "scans", "pixels"))[:] = 0
    result = assert_classifies(next(tmp_path.glob("*.nc")), cube)
    assert result.summary["wavelengths"] == [400, 500, 700, 800, 1000, 1100]


def test_emit_radiance_is_not_called_reflectance(tmp_path, cube):
    with netCDF4.Dataset(tmp_path / "EMIT_L1B_RAD_001_20240101T000000.nc", "w") as file:
        file.setncatts({"instrument": "EMIT", "platform": "ISS", "title": "EMIT L1B At-Sensor Calibrated Radiance"})
        for name, size in {"downtrack": 40, "crosstrack": 50, "bands": 6}.items():
            file.createDimension(name, size)
        file.createGroup("sensor_band_parameters").createVariable("wavelengths", "f4", "bands")[:] = range(
            400, 1000, 100
        )
        radiance = file.createVariable("radiance", "f4", ("downtrack", "crosstrack", "bands"))
        radiance.units, radiance[:] = "uW/cm^2/SR/nm", cube.transpose(1, 2, 0)
    result = assert_classifies(next(tmp_path.glob("*.nc")), cube)
    assert (result.summary["units"], result.model.to_dict()["units"]) == ("radiance", "stored")
