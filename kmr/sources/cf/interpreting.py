"""From the variables of a container to a raster."""

import math
from dataclasses import replace

from kmr.errors import InputError
from kmr.sources.bands import SURFACE, TOP_OF_ATMOSPHERE, Band
from kmr.sources.cf import placing, spectral
from kmr.sources.cf.cube import Cube, axes_of
from kmr.sources.formats.containers import Variable
from kmr.sources.grid import Grid
from kmr.sources.readers.reader import Reader
from kmr.sources.readers.stack import StackReader
from kmr.sources.source import Origin, Raster, check_limits


def interpret(cube: Cube, variables: list[Variable], origin: Origin, given_axes: str | None, ortho: bool) -> Raster:
    """The bands of each variable in turn. With `ortho`, a swath that has a lookup table is put on the ground."""
    lengths = {each.array.size for each in spectral.wavelength_variables(cube)}
    axes = [axes_of(cube, each, origin.name, given_axes, lengths) for each in variables]
    shapes = {(each.array.shape[own.y], each.array.shape[own.x]) for each, own in zip(variables, axes, strict=True)}
    if len(shapes) > 1:
        raise InputError(f"the variables of {origin.name} are not on one grid: choose those that are")
    check_limits(origin.name, (1, *(shape := shapes.pop())))
    where, is_flipped, notes = placing.georeference_of(cube, variables[0], axes[0])
    grid = Grid(*shape, where)
    pairs: list[tuple[Band, tuple[Reader, int]]] = []
    for variable, own in zip(variables, axes, strict=True):
        check_limits(origin.name, (len(pairs) + (1 if own.band is None else variable.array.shape[own.band]), *shape))
        reader = cube.reader(variable, own, grid, is_flipped)
        pairs += [(band, (reader, place)) for place, band in enumerate(spectral.bands_of(cube, variable, own))]
    if len(variables) > 1:
        if cube.is_file and axes[0].band is not None:  # Spectrometers, whose bands may run either way.
            pairs.sort(key=lambda pair: pair[0].wavelength or math.inf)
        reader = StackReader([source for _, source in pairs], grid)
    raster = Raster(origin.noting(*notes), tuple(band for band, _ in pairs), reader)
    return placing.on_the_ground(_as_product(raster, cube, variables[0]) if cube.mission else raster, cube, ortho)


def _as_product(raster: Raster, cube: Cube, variable: Variable) -> Raster:
    facts = cube.attributes.get("", {})
    date, platform = facts.get("time_coverage_start"), facts.get("platform")
    about = {"kind": cube.mission, "platform": str(platform) if platform else None, "date": str(date) if date else None}
    words = f"{variable.name} {variable.attributes.get('long_name')} {variable.attributes.get('units')}".lower()
    is_radiance = "refl" not in words and any(word in words for word in ("radiance", "rdn", "w/", "w m"))
    units = "radiance" if is_radiance else "reflectance"
    level = TOP_OF_ATMOSPHERE if is_radiance or variable.name.startswith("rhot") else SURFACE
    bands = tuple(replace(band, units=units, level=level) for band in raster.bands)
    return replace(raster, origin=raster.origin._replace(product=about), bands=bands)
