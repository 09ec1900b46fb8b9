"""Small satellite products, laid out as their makers deliver them."""

import json
import shutil
from pathlib import Path

import numpy as np
import oracle
from rasterio.transform import from_origin
from support import make_cube, settled, write_raster

S2_BANDS = ["B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12"]
S2_DEFAULTS = [band for band in S2_BANDS if band not in ("B01", "B09", "B10")]
_S2_WAVELENGTHS = [443, 492, 560, 665, 704, 740, 783, 833, 865, 945, 1374, 1614, 2202]
_S2_SIZES = dict(zip(S2_BANDS, [60, 10, 10, 10, 20, 20, 20, 10, 20, 60, 60, 20, 20], strict=True))
ROWS, COLS = 48, 60


def grid(size):
    return {"transform": from_origin(500000, 4000000, size, size)}


def repeated(plane):
    """On the 10 m grid."""
    return plane.repeat(ROWS // len(plane), axis=0).repeat(ROWS // len(plane), axis=1)


def s2_planes(seed=0):
    """Reflectance times 10,000, each band at its own pixel size."""
    cube = make_cube(13, ROWS, COLS, "float64", seed) * 37
    return {
        name: cube[n, :: size // 10, :: size // 10].astype("uint16") for n, (name, size) in enumerate(_S2_SIZES.items())
    }


def s2_cube(seed=0, bands=S2_DEFAULTS):
    planes = s2_planes(seed)
    return np.array([repeated(planes[band]) for band in bands])


def scl():
    """Each of its 12 values."""
    layer = np.full((ROWS // 2, COLS // 2), 4, "uint8")
    layer[:3, :24] = np.arange(12).repeat(2)
    return layer


S2_CLEAR = repeated((scl() > 1) & ~oracle.widened(np.isin(scl(), [3, 8, 9, 10]), 3))


def _write_jp2(path, plane, size):
    write_raster(path, plane, driver="JP2OpenJPEG", quality=100, reversible=True, **grid(size))


def sentinel2(folder, level="2A", offset=1000, satellite="A", day=5, seed=0, clouds=None):
    """`clouds` is SCL for L2A. For L1C it is the three bands of MSK_CLASSI, or the GML text of earlier baselines."""
    name = f"S2{satellite}_MSIL{level}_202210{day:02}T115411_N0400_R023_T33SWV_20221005T164454"
    safe, listed = folder / f"{name}.SAFE", []
    layers = {band: (plane + offset, _S2_SIZES[band]) for band, plane in s2_planes(seed).items()}
    if level == "2A":
        layers |= {"SCL": (scl() if clouds is None else clouds, 20), "AOT": (layers.pop("B10")[0] * 9, 60)}
    for band, (plane, size) in layers.items():
        listed.append("GRANULE/G/IMG_DATA/" + (f"R{size}m/T_{band}_{size}m" if level == "2A" else f"T_{band}"))
        _write_jp2(safe / f"{listed[-1]}.jp2", plane, size)
    if level == "1C" and isinstance(clouds, str):
        (safe / "GRANULE/G/QI_DATA").mkdir()
        (safe / "GRANULE/G/QI_DATA/MSK_CLOUDS_B00.gml").write_text(clouds)
    elif level == "1C" and clouds is not None:
        _write_jp2(safe / "GRANULE/G/QI_DATA/MSK_CLASSI_B00.jp2", clouds, 60)
    kind, shift = ("BOA_", "BOA") if level == "2A" else ("", "RADIO"), 4 * (satellite != "A")
    (safe / f"MTD_MSIL{level}.xml").write_text(
        f'<n1:Level-{level}_User_Product xmlns:n1="urn:psd"><PRODUCT_URI>{name}.SAFE</PRODUCT_URI>'
        f"<PRODUCT_START_TIME>2022-10-{day:02}T11:54:11Z</PRODUCT_START_TIME>"
        f'<SPACECRAFT_NAME>Sentinel-2{satellite}</SPACECRAFT_NAME><Granule imageFormat="JPEG2000">'
        + "".join(f"<IMAGE_FILE>{path}</IMAGE_FILE>" for path in listed)
        + f"</Granule><{kind[0]}QUANTIFICATION_VALUE>10000</{kind[0]}QUANTIFICATION_VALUE>"
        + "".join(f'<{kind[1]}_ADD_OFFSET band_id="{n}">{-offset}</{kind[1]}_ADD_OFFSET>' for n in range(13) if offset)
        + "".join(
            f'<Spectral_Information bandId="{n}"><Wavelength><CENTRAL>{nm - shift}</CENTRAL></Wavelength>'
            "</Spectral_Information>"
            for n, nm in enumerate(_S2_WAVELENGTHS)
        )
        + f"</n1:Level-{level}_User_Product>"
    )
    return all_settled(safe)


def landsat_cube():
    """Blue to SWIR 2, as stored."""
    return (make_cube(6, ROWS, COLS, "float64") * 150 + 7300).astype("uint16")


def qa_pixel():
    """Each of its 16 bits."""
    layer = np.full((ROWS, COLS), 64, "uint16")
    layer[:4, :48] = 1 << np.arange(16).repeat(3)
    return layer


LANDSAT_CLEAR = ~np.isin(qa_pixel(), [1, 2, 4, 8, 16])


def landsat(folder, satellite=8, level=2):
    name = (
        f"L{'C' if satellite > 7 else 'T'}0{satellite}_L{'2SP' if level == 2 else '1TP'}_098084_20210503_20210508_02_T1"
    )
    product, prefix, cube = folder / name, "SR_" * (level == 2), landsat_cube()
    numbers = [2, 3, 4, 5, 6, 7, 1] if satellite > 7 else [1, 2, 3, 4, 5, 7]
    layers = {f"{prefix}B{number}": plane for number, plane in zip(numbers, [*cube, cube[0][::-1]], strict=False)}
    for layer, plane in (layers | {"QA_PIXEL": qa_pixel(), "QA_RADSAT": qa_pixel()[::-1]}).items():
        write_raster(product / f"{name}_{layer}.TIF", plane, driver="GTiff")
    factors = {
        "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": (2.75e-5, -0.2),
        "LEVEL1_RADIOMETRIC_RESCALING": (2e-5, -0.1),
    }
    groups = {
        "PRODUCT_CONTENTS": {"LANDSAT_PRODUCT_ID": name, "PROCESSING_LEVEL": name[5:9]}
        | {f"FILE_NAME_{n}": file.name for n, file in enumerate(sorted(product.iterdir()))},
        "IMAGE_ATTRIBUTES": {"SPACECRAFT_ID": f"LANDSAT_{satellite}", "SENSOR_ID": "OLI", "SUN_ELEVATION": 30}
        | {"DATE_ACQUIRED": "2021-05-03", "SCENE_CENTER_TIME": "00:39:15.7Z"},
    } | {
        group: {
            f"REFLECTANCE_{kind}_BAND_{n}": x for n in numbers for kind, x in zip(("MULT", "ADD"), pair, strict=True)
        }
        for group, pair in factors.items()
    }
    text, xml = "", ""
    for group, items in groups.items():
        text += f"GROUP = {group}\n" + "".join(f'  {k} = "{v}"\n' for k, v in items.items()) + f"END_GROUP = {group}\n"
        xml += f"<{group}>" + "".join(f"<{k}>{v}</{k}>" for k, v in items.items()) + f"</{group}>"
    (product / f"{name}_MTL.txt").write_text(text)
    (product / f"{name}_MTL.xml").write_text(f"<LANDSAT_METADATA_FILE>{xml}</LANDSAT_METADATA_FILE>")
    (product / f"{name}_MTL.json").write_text(json.dumps({"LANDSAT_METADATA_FILE": groups}))
    return all_settled(product)


def stac_item(folder, planes=None, **profile):
    """A Sentinel-2 L2A item as Earth Search lists it: assets keyed by colour, with relative links."""
    planes = planes or {band: plane + 1000 for band, plane in s2_planes().items()} | {"SCL": scl()}
    assets = {"visual": {"href": "TCI.tif", "type": "image/tiff", "roles": ["visual"]}}
    for number, (band, plane) in enumerate(planes.items()):
        write_raster(folder / f"{band}.tif", plane, **grid(_S2_SIZES.get(band, 20)), **profile)
        assets[f"asset{number}"] = {"href": f"./{band}.tif", "type": "image/tiff; application=geotiff"}
        if band != "SCL":
            assets[f"asset{number}"] |= {
                "eo:bands": [{"name": band}],
                "raster:bands": [{"scale": 1e-4, "offset": -0.1}],
            }
    properties = {"platform": "sentinel-2b", "datetime": "2023-01-02T03:04:05Z"}
    item = {"type": "Feature", "id": "S2B_33SWV_20230102_0_L2A", "properties": properties, "assets": assets}
    (folder / "item.json").write_text(json.dumps(item))
    return settled(folder / "item.json")


def archive(product, folder):
    """A SAFE's zip holds its folder, and a Landsat tar only its files."""
    if product.suffix == ".SAFE":
        return settled(Path(shutil.make_archive(folder / product.stem, "zip", product.parent, product.name)))
    return settled(Path(shutil.make_archive(folder / product.name, "tar", product)))


def all_settled(folder):
    for path in folder.rglob("*"):
        settled(path)
    return settled(folder)
