"""Make the synthetic farm in sample_data: a GeoTIFF, an ENVI cube, a season, two dates, edges, points and parcels.

Usage: python scripts/make_sample_data.py [DIR]
"""

import json
import sys
from pathlib import Path

import numpy as np
import rasterio
from rasterio.transform import from_origin, xy
from rasterio.warp import transform

SIDE = 128
WAVELENGTHS = np.linspace(420, 2400, 60).round()
BROAD_BANDS = {"blue": 480, "green": 560, "red": 655, "nir": 865, "swir1": 1610, "swir2": 2200}
NAMES = "water", "forest", "crop", "bare soil", "stubble", "road"
CROPS = "water", "forest", "wheat", "maize", "grass", "road"
GRID = {"crs": "EPSG:32633", "transform": from_origin(364000, 5808000, 10, 10), "width": SIDE, "height": SIDE}


def dip(center, width):
    return np.exp(-(((WAVELENGTHS - center) / width) ** 2))


def materials():
    """Reflectance of water, forest, crop, dark soil, stubble and concrete."""
    nm = WAVELENGTHS
    moisture = (1 - 0.6 * dip(1450, 90)) * (1 - 0.8 * dip(1940, 110)) * np.interp(nm, [1100, 2400], [1, 0.3])
    leaf = 0.03 + 0.05 * dip(550, 40) + 0.45 * moisture / (1 + np.exp((715 - nm) / 18))
    soil = np.interp(nm, [400, 700, 1300, 1800, 2400], [0.06, 0.17, 0.29, 0.33, 0.27]) * (1 - 0.15 * dip(2200, 50))
    water = 0.008 + 0.05 * dip(500, 170)
    return np.array([water, 0.55 * leaf, 1.1 * leaf, 0.65 * soil, 1.25 * soil + 0.1 * leaf, 0.36 + 0.2 * soil])


def smooth_noise(random, scale):
    frequencies = np.hypot(*np.meshgrid(np.fft.fftfreq(SIDE), np.fft.fftfreq(SIDE)))
    noise = np.fft.ifft2(np.fft.fft2(random.normal(size=(SIDE, SIDE))) * np.exp(-((frequencies * scale) ** 2))).real
    return noise / noise.std()


def land_cover(random):
    rows, cols = np.mgrid[:SIDE, :SIDE]
    along, across = 0.96 * cols + 0.28 * rows, 0.96 * rows - 0.28 * cols + 40
    strip = (across // 27).astype(int)
    cover = 2 + (strip + ((along + 13 * strip) // 36).astype(int) * (1 + strip % 2)) % 3
    cover[np.hypot(rows - 105, cols - 108) + 5 * smooth_noise(random, 22) < 40] = 1
    cover[np.abs(across - 54) < 1.2] = 5
    cover[np.abs(cols - 34 - 13 * np.sin(rows / 17) - 0.1 * rows) < 4.5 + smooth_noise(random, 30)] = 0
    return cover


def write_season(folder, cover):
    """Six cloudy dates in four bands. Wheat and maize look alike in June, and grass and maize in July."""
    random, cover = np.random.default_rng(2023), cover[::2, ::2]
    grid = GRID | {"transform": from_origin(364000, 5808000, 20, 20), "width": SIDE // 2, "height": SIDE // 2}
    spectra = np.array([np.average(materials(), axis=1, weights=dip(nm, 35)) for nm in (480, 560, 655, 865)]).T
    greenness = {2: [0.5, 0.9, 0.7, 0.1, 0, 0.1], 3: [0, 0.1, 0.7, 0.9, 1, 0.6], 4: [0.8, 0.9, 0.5, 0.9, 0.6, 0.8]}
    folder.mkdir(exist_ok=True)
    for step, month in enumerate(range(4, 10)):
        own = spectra.copy()
        for kind, course in greenness.items():
            own[kind] = course[step] * spectra[2] + (1 - course[step]) * spectra[3]
        cube = own[cover].transpose(2, 0, 1) * (1 + 0.03 * smooth_noise(random, 8)[::2, ::2])
        cloud = smooth_noise(random, 40)[::2, ::2] - 1
        cube += (0.6 - cube) * (3 * cloud + 0.2).clip(0, 1) + random.normal(0, 0.003, cube.shape)
        layers = np.array([*(cube * 10000).clip(1).round(), np.where(cloud > 0, 9, 4)], "uint16")
        path = folder / f"farm_2023-{month:02}-{random.integers(5, 25):02}.tif"
        with rasterio.open(path, "w", count=5, dtype="uint16", compress="deflate", predictor=2, **grid) as file:
            file.descriptions, file.scales = ("B02", "B03", "B04", "B08", "SCL"), (1e-4,) * 4 + (1,)
            file.write(layers)
    places = [place for kind in range(len(CROPS)) for place in random.choice(np.argwhere(cover == kind), 10, False)]
    rows = ("{:.0f},{:.0f},{}\n".format(*xy(grid["transform"], *place), CROPS[cover[*place]]) for place in places)
    (folder.parent / "season_points.csv").write_text("x,y,crop\n" + "".join(rows))


def write_dates(folder, cover):
    """Uncalibrated, and the later one hazy. By then some forest is cleared, and a field is flooded."""
    random, (rows, cols) = np.random.default_rng(2020), np.indices(cover.shape)
    later = np.where((cover == 1) & (rows > 96) & (abs(cols - 100) < 14), 3, cover)
    later[np.hypot(rows - 20, cols - 100) < 10] = 0
    spectra = np.array([np.average(materials(), axis=1, weights=dip(nm, 35)) for nm in BROAD_BANDS.values()]).T
    texture, haze = 1 + 0.04 * smooth_noise(random, 5), np.array([45, 35, 25, 15, 5, 3])[:, None, None]
    folder.mkdir(exist_ok=True)
    for year, own, gain, offset in ((2020, cover, 400, 10), (2023, later, 300, 10 + haze)):
        cube = spectra[own].transpose(2, 0, 1) * texture * gain + offset + random.normal(0, 0.7, (6, SIDE, SIDE))
        with rasterio.open(
            folder / f"farm_{year}.tif", "w", count=6, dtype="uint8", compress="deflate", **GRID
        ) as file:
            file.descriptions = tuple(BROAD_BANDS)
            file.write(cube.round().astype("uint8"))


def write_parcels(path):
    """Squares of a hectare, in a row that runs off the scene."""
    corners = np.array([(0, 0), (100, 0), (100, 100), (0, 100), (0, 0)]) + np.array([364_400, 5_807_700])
    features = []
    for number in range(8):
        ring = np.transpose(transform(GRID["crs"], "EPSG:4326", *(corners + np.array([130 * number, 0])).T)).round(7)
        shape = {"type": "Polygon", "coordinates": [ring.tolist()]}
        features.append({"type": "Feature", "properties": {"code": f"P{number + 1}"}, "geometry": shape})
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}) + "\n")


def main(folder):
    random = np.random.default_rng(2002)
    cover = land_cover(random)
    cube = materials()[cover].transpose(2, 0, 1)
    cube *= 1 + 0.03 * smooth_noise(random, 18) + np.where(cover == 1, 0.09, 0.025) * smooth_noise(random, 3)
    for row, col in [(44, 88), (70, 12), (100, 66)]:  # Blue roofs, for the reject class to find.
        cube[:, row : row + 2, col : col + 2] = (0.12 + 0.45 * dip(460, 70) + 0.5 * dip(1000, 200))[:, None, None]
    cube = 0.8 * cube + 0.05 * sum(np.roll(cube, step, axis) for step in (-1, 1) for axis in (1, 2))
    cube += random.normal(0, 0.003, cube.shape)
    vapour = dip(1390, 45) + dip(1880, 55) > 0.3
    cube[vapour] = random.normal(0.1, 0.2, (vapour.sum(), SIDE, SIDE))

    folder.mkdir(exist_ok=True)
    with rasterio.open(
        folder / "farm_cube.img", "w", "ENVI", count=len(cube), dtype="int16", interleave="bil", **GRID
    ) as file:
        file.write((cube * 10000).round().astype("int16"))
    (folder / "farm_cube.img.aux.xml").unlink(missing_ok=True)
    header = (folder / "farm_cube.hdr").read_text()
    header = (
        "ENVI\ndescription = {Synthetic farm scene}\n" + header[header.index("samples") : header.index("band names")]
    )
    header += "reflectance scale factor = 10000\nwavelength units = Nanometers\n"
    header += f"wavelength = {{{', '.join(f'{nm:g}' for nm in WAVELENGTHS)}}}\n"
    (folder / "farm_cube.hdr").write_text(header + f"bbl = {{{', '.join(str(int(not bad)) for bad in vapour)}}}\n")

    broad = np.array([np.average(cube, axis=0, weights=dip(nm, 35)) for nm in BROAD_BANDS.values()])
    with rasterio.open(folder / "farm.tif", "w", count=len(broad), dtype="uint16", compress="deflate", **GRID) as file:
        file.write((broad * 10000).clip(1).round().astype("uint16"))
        for band, (name, nm) in enumerate(BROAD_BANDS.items(), 1):
            file.set_band_description(band, name)
            file.update_tags(band, wavelength=nm, wavelength_units="Nanometers")

    edges = np.zeros((SIDE, SIDE), "uint8")
    edges[:-1] |= cover[:-1] != cover[1:]
    edges[:, :-1] |= cover[:, :-1] != cover[:, 1:]
    with rasterio.open(folder / "farm_edges.tif", "w", count=1, dtype="uint8", compress="deflate", **GRID) as file:
        file.write(edges * 255, 1)

    for name in ("farm_points.csv", "farm_checks.csv"):  # One set names the classes, and the other checks the map.
        places = [place for kind in range(len(NAMES)) for place in random.choice(np.argwhere(cover == kind), 15, False)]
        rows = ("{:.0f},{:.0f},{}\n".format(*xy(GRID["transform"], *place), NAMES[cover[*place]]) for place in places)
        (folder / name).write_text("x,y,cover\n" + "".join(rows))
    write_season(folder / "season", cover)
    write_dates(folder / "dates", cover)
    write_parcels(folder / "farm_parcels.geojson")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent / "sample_data")
