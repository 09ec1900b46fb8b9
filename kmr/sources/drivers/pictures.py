"""Files that GDAL shows only in part or askew: TIFFs of many pages, and photographs marked as turned."""

import copy
import re
from dataclasses import replace
from typing import Any

from kmr.errors import InputError
from kmr.files.standins import Location
from kmr.sources.axes import axis_order, unsettled
from kmr.sources.bands import Band
from kmr.sources.readers.gdal import GdalReader, Opener
from kmr.sources.readers.rearranged import Rearranged
from kmr.sources.readers.stack import StackReader
from kmr.sources.source import ContainerError, Raster, check_limits

_PAGE = re.compile(r"Page \d+ (\(\d+P x \d+L x \d+B\))")
_NAMES_ITS_PAGES = re.compile(r"^ImageJ=|<OME |\"axes\": *\"[^YX]YX\"")
_ORIENTATIONS = {
    "2": (False, False, True),
    "3": (False, True, True),
    "4": (False, True, False),
    "5": (True, False, False),
}
_ORIENTATIONS |= {"6": (True, False, True), "7": (True, True, True), "8": (True, True, False)}
"""By EXIF's number: whether rows and columns swap, and then whether the rows and the columns run backwards."""


def as_viewed(raster: Raster, dataset: Any) -> Raster:
    """A photograph as a viewer shows it. One with a world file lies as that says."""
    turn = _ORIENTATIONS.get(dataset.get_tag_item("EXIF_Orientation") or "") if dataset.driver == "JPEG" else None
    if not turn or raster.grid.georeference.transform is not None:
        return raster
    order = (0, 2, 1) if turn[0] else (0, 1, 2)
    return replace(
        raster,
        reader=Rearranged(raster.reader, order, turn[1:]),
        gaps=raster.gaps and Rearranged(raster.gaps, order, turn[1:]),
    )


def all_pages(raster: Raster, dataset: Any, opener: Opener, axes: str | None) -> Raster | None:
    """A TIFF's pages as one cube. None if it has one page, or others of another size, such as thumbnails."""
    listed = dataset.tags(ns="SUBDATASETS")
    sizes = [match[1] for text in listed.values() if (match := _PAGE.fullmatch(text))]
    numbers = [number for number, size in enumerate(sizes, 1) if size == sizes[0]]
    description = dataset.get_tag_item("TIFFTAG_IMAGEDESCRIPTION") or ""
    if (stated := re.search(r"^ImageJ=.*\bimages=(\d+)", description, re.DOTALL)) and int(stated[1]) > max(
        len(numbers), dataset.count
    ):
        raise InputError(f"{raster.name} lists only some of its {stated[1]} images: save it as OME-TIFF or BigTIFF")
    if len(numbers) < 2:
        return None
    if dataset.count > 1:
        raise ContainerError(raster.name, [f"GTIFF_DIR:{number}:{raster.name}" for number in numbers])
    pages = []
    for number in numbers:
        pages.append(page := copy.copy(raster.reader))
        assert isinstance(page, GdalReader)
        page.opener = replace(
            opener, location=Location(f"GTIFF_DIR:{number}:{opener.location.name}", opener.location.is_copied)
        )
    stacked = StackReader.of(pages, raster.grid)
    # Python's writers save a (rows, cols, bands) array as a page per row, and say nothing of it.
    is_evident = (
        _NAMES_ITS_PAGES.search(description)
        or raster.grid.georeference.transform
        or 2 * len(pages) < min(dataset.shape)
    )
    if not axes and not is_evident:
        raise unsettled(raster.name, stacked.shape)
    order = axis_order(axes or "band,y,x")
    reader = stacked if order == (0, 1, 2) else Rearranged(stacked, order)
    check_limits(raster.name, reader.shape)
    first = raster.bands[0]
    band = Band(first.dtype, first.nodata, scale=first.scale, offset=first.offset)
    return replace(
        raster, bands=(band,) * len(reader.dtypes), reader=reader, gaps=raster.gaps if reader is stacked else None
    )
