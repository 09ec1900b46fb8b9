"""Write the class and region maps as GeoTIFF, COG or ENVI, and prove that they were written."""

import contextlib
import json
import os
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio.shutil

from kmr.arrays import Array
from kmr.errors import InputError, OutputError, UsageError
from kmr.files.access import LocalFile
from kmr.files.gdal import compression_threads, gdal_session, open_dataset
from kmr.files.standins import Location
from kmr.method.grow import Regions
from kmr.method.nearest.assign import label_dtype
from kmr.model.legend import Legend
from kmr.options import Options
from kmr.outputs import packing
from kmr.outputs.blank_maps import write_blank
from kmr.outputs.packing import Chunking, fill_maps
from kmr.reference.categories import NAMES_TAG
from kmr.scene.scene import Scene
from kmr.sources.bands import Band
from kmr.sources.formats import envi
from kmr.sources.formats.tiff import TiffImage
from kmr.sources.grid import Georeference

TILE = 256
LEVEL, CONFIDENCE = "region at merge scale", "confidence"
"""Band names by which kmr knows its own files."""
_OWN_NAMES = ("class",), ("region",), (CONFIDENCE,)
_LOSSLESS = {"NONE", "DEFLATE", "LZW", "ZSTD", "LZMA", "PACKBITS", "LERC", "LERC_DEFLATE", "LERC_ZSTD"}
_ALTERS_VALUES = {"NBITS", "DISCARD_LSB", "MAX_Z_ERROR", "MAX_Z_ERROR_OVERVIEW", "PIXELTYPE", "PHOTOMETRIC", "ALPHA"}
_ALTERS_VALUES |= {"BYTE_ORDER"}
_ALTERS_GRID = {"TILING_SCHEME", "TARGET_SRS", "RES", "EXTENT", "SUFFIX", "APPEND_SUBDATASET", "STREAMABLE_OUTPUT"}


@dataclass(frozen=True)
class MapFormat:
    name: str
    options: Mapping[str, str]
    """The user's creation options."""

    @classmethod
    def of(cls, options: Options) -> "MapFormat":
        return cls(options.format, options.co)

    @property
    def map_suffixes(self) -> list[str]:
        """Of the class map and of the region map."""
        return [f"_{kind}.{'img' if self.name == 'ENVI' else 'tif'}" for kind in ("classes", "regions")]

    def check(self) -> None:
        for name, value in self.options.items():
            is_lossy = name.endswith("COMPRESS") and value.upper() not in _LOSSLESS
            is_blending = name.endswith("RESAMPLING") and value.upper() not in ("NEAREST", "MODE")
            if is_lossy or is_blending or name in _ALTERS_VALUES | _ALTERS_GRID:
                raise UsageError(f"--co {name}={value} is refused: the maps would not keep their values and grid")

    @property
    def is_packed(self) -> bool:
        """Whether kmr compresses the maps itself. A COG is made from such a file."""
        return self.name == "COG" or (self.name == "GTiff" and not self.options)

    @staticmethod
    def chunking(shape: tuple[int, int]) -> Chunking:
        if min(shape) > 2 * TILE:
            return Chunking(TILE, TILE, is_tiled=True)
        return Chunking(max(1, min(shape[0], TILE * TILE // shape[1])), shape[1], is_tiled=False)

    def creation_options(self, shape: tuple[int, int], threads: int) -> dict[str, Any]:
        """For the file that the strips go into, which for a COG is only a step on the way."""
        if self.name == "ENVI":
            return {"driver": "ENVI", **self.options}
        options: dict[str, Any] = {"COMPRESS": "DEFLATE", "ZLEVEL": packing.LEVEL, "BIGTIFF": "IF_SAFER"}
        if (chunking := self.chunking(shape)).is_tiled:
            options |= {"TILED": "YES", "BLOCKXSIZE": TILE, "BLOCKYSIZE": TILE, "NUM_THREADS": threads}
        elif self.options.get("TILED", "NO").upper() in ("NO", "FALSE", "OFF", "0") or self.name == "COG":
            options["BLOCKYSIZE"] = chunking.rows
        return {"driver": "GTiff", **options, **(self.options if self.name == "GTiff" else {})}


@dataclass(frozen=True)
class MapTarget:
    """How and where both maps of a scene lie."""

    format: MapFormat
    shape: tuple[int, int]
    georeference: Georeference
    threads: int

    @classmethod
    def of(cls, scene: Scene, options: Options, threads: int) -> "MapTarget":
        return cls(MapFormat.of(options), scene.shape[1:], scene.grid.georeference, compression_threads(threads))

    def write(self, paths: list[Path], legend: Legend, regions: Regions) -> None:
        """`paths` are those of the class map and of the region map."""
        layers = list(zip(paths, (label_dtype(legend.classes), regions.dtype), (legend, None), strict=True))
        with gdal_session("cannot write the maps (is the disk full?)", OutputError):
            if self.format.is_packed:
                for layer in layers:
                    self._create_blank(*layer)
                fill_maps(paths, regions, self.format.chunking(self.shape))
            else:
                with contextlib.ExitStack() as stack:
                    writers = [self._writer(stack, *layer) for layer in layers]
                    for pair in regions.strips():
                        for write, strip in zip(writers, pair, strict=True):
                            write(strip)
            for path, _, own in layers:
                self._finish(path, own, self.format.is_packed)

    def write_bands(
        self,
        path: Path,
        names: list[str],
        dtype: np.dtype,
        nodata: float | None,
        strips: Iterable[Array],
        bands: Sequence[Band] = (),
    ) -> None:
        """A further raster, which is a GeoTIFF even if the maps are not. Strips are (bands, rows, cols).

        If it holds measurements, `bands` give their scales.
        """
        target = replace(self, format=MapFormat("GTiff", {})) if self.format.name == "ENVI" else self
        with gdal_session(f"cannot write {path.name} (is the disk full?)", OutputError):
            with target._create(path, dtype, names, nodata) as dataset:
                if bands:
                    dataset.scales = [band.scale or 1 for band in bands]
                    dataset.offsets = [band.offset or 0 for band in bands]
                writer = _StripWriter(dataset)
                for strip in strips:
                    writer.add(strip)
            target._finish(path, None)

    def _create_blank(self, path: Path, dtype: np.dtype, legend: Legend | None) -> None:
        kind = self.shape, dtype, legend and legend.is_named and legend.names
        colours = legend.colours if legend else ()
        write_blank(
            path,
            kind,
            self.georeference,
            colours,
            lambda: self._create_map(path, dtype, legend, SPARSE_OK="YES").close(),
        )

    def _create_map(self, path: Path, dtype: np.dtype, legend: Legend | None, **more: Any) -> Any:
        dataset = self._create(path, dtype, ["region" if legend is None else "class"], **more)
        if legend is not None and self.format.name != "ENVI":
            dataset.write_colormap(1, dict(enumerate(legend.colours)))
        if legend is not None and legend.is_named:  # The sidecar that GIS programs read is easily left behind.
            dataset.update_tags(1, **{NAMES_TAG: json.dumps(legend.names)})
        return dataset

    def _writer(
        self, stack: contextlib.ExitStack, path: Path, dtype: np.dtype, legend: Legend | None
    ) -> Callable[[Any], Any]:
        dataset = self._create_map(path, dtype, legend)
        if self.format.name != "ENVI":
            return _StripWriter(stack.enter_context(dataset)).add
        # GDAL makes the header. Python writes the pixels, since it reports every write that fails.
        dataset.close()
        return stack.enter_context(path.open("wb")).write

    def _create(self, path: Path, dtype: np.dtype, bands: list[str], nodata: float | None = 0, **more: Any) -> Any:
        rows, cols = self.shape
        options = self.format.creation_options(self.shape, 1 if more else self.threads) | more
        options = {"INTERLEAVE": "BAND", **options} if len(bands) > 1 else options
        dataset = open_dataset(
            path, "w", width=cols, height=rows, count=len(bands), dtype=dtype, nodata=nodata, **options
        )
        self.georeference.write_to(dataset)
        dataset.descriptions = bands
        return dataset

    def _finish(self, path: Path, legend: Legend | None, is_filled: bool = False) -> None:
        """`is_filled` says that kmr wrote the pixels itself, and so has heard of any failure."""
        if self.format.name == "ENVI":
            _finish_envi(path, legend)
            return
        if not is_filled:
            _verify_tiff(path, self.format.options)
        if self.format.name == "COG":
            plain = path.with_name("plain.tif")
            for suffix in ("", ".aux.xml"):
                if os.path.exists(f"{path}{suffix}"):
                    os.replace(f"{path}{suffix}", f"{plain}{suffix}")
            options = {"COMPRESS": "DEFLATE", "RESAMPLING": "NEAREST", "BIGTIFF": "IF_SAFER", **self.format.options}
            level = {"LEVEL": "1"} if options["COMPRESS"].upper() == "DEFLATE" else {}
            try:
                rasterio.shutil.copy(plain, path, driver="COG", **{"NUM_THREADS": self.threads, **level, **options})
            except SystemError as error:  # How rasterio reports a failure that GDAL does not explain.
                raise _incomplete(path) from error
            rasterio.shutil.delete(plain)
            _verify_tiff(path, self.format.options)
        if legend is not None:
            _add_class_names(path, legend)


class _StripWriter:
    """Hands GDAL whole rows of tiles, since it would compress a part-filled tile again for each part."""

    def __init__(self, dataset: Any) -> None:
        self._dataset, self._row, self._held = dataset, 0, 0
        height = dataset.block_shapes[0][0]
        height *= max(1, TILE * TILE // (height * dataset.width))
        self._buffer = np.empty((dataset.count, min(height, dataset.height), dataset.width), dataset.dtypes[0])

    def add(self, strip: Array) -> None:
        strip = strip.reshape(-1, *strip.shape[-2:])
        while taken := min(strip.shape[1], self._buffer.shape[1] - self._held):
            self._buffer[:, self._held : self._held + taken] = strip[:, :taken]
            self._held, strip = self._held + taken, strip[:, taken:]
            if self._held == self._buffer.shape[1] or self._row + self._held == self._dataset.height:
                window = (self._row, self._row + self._held), (0, self._dataset.width)
                self._dataset.write(self._buffer[:, : self._held], window=window)
                self._row, self._held = self._row + self._held, 0


def _incomplete(path: Path) -> OutputError:
    return OutputError(f"{path.name} could not be written in full: the disk or a quota may be full")


def _verify_tiff(path: Path, options: Mapping[str, str]) -> None:
    """GDAL raises nothing when a write fails as the file closes."""
    with contextlib.suppress(InputError), LocalFile(str(path)) as file:
        chunks = TiffImage.of(file)
        if chunks and chunks.are_disjoint() and ("SPARSE_OK" in options or chunks.sizes.all()):
            return
    raise _incomplete(path)


def _add_class_names(path: Path, legend: Legend) -> None:
    """GeoTIFF has no place for them, so GDAL and QGIS read them from this sidecar."""
    sidecar = Path(f"{path}.aux.xml")
    root = ElementTree.parse(sidecar).getroot() if sidecar.exists() else ElementTree.Element("PAMDataset")
    band = root.find("PAMRasterBand")
    if band is None:
        band = ElementTree.SubElement(root, "PAMRasterBand", band="1")
    categories = ElementTree.SubElement(band, "CategoryNames")
    for name in legend.names:
        ElementTree.SubElement(categories, "Category").text = name
    # GeoTIFF pads its own table to 256 colours, each of which QGIS would list.
    table = ElementTree.SubElement(band, "ColorTable")
    for rgba in legend.rgba.tolist():
        ElementTree.SubElement(table, "Entry", {f"c{place}": str(part) for place, part in enumerate(rgba, 1)})
    sidecar.write_bytes(ElementTree.tostring(root))


def _finish_envi(path: Path, legend: Legend | None) -> None:
    header = envi.read_header(str(path.with_suffix(".hdr")))
    if header is None or "band names" not in header.fields:
        raise _incomplete(path)
    if path.stat().st_size == 1:  # GDAL takes no file of one byte for a raster.
        path.write_bytes(path.read_bytes() + b"\0")
    if "US survey foot" in header.fields.get("coordinate system string", ""):
        # ENVI's "Feet" are international ones, and GDAL would put them in place of the CRS's own.
        header.fields["map info"] = re.sub(r", *units=Feet", "", header.fields["map info"])
    header.fields["description"] = "{kmr regions}" if legend is None else "{kmr classes}"
    if legend is not None:
        header.fields.update(
            {
                "file type": "ENVI Classification",
                "classes": str(len(legend.names)),
                "class names": f"{{{', '.join(map(_for_header, legend.names))}}}",
                "class lookup": f"{{{', '.join(str(part) for rgb in legend.colours for part in rgb)}}}",
            }
        )
    path.with_suffix(".hdr").write_bytes(header.text().encode())
    sidecar = Path(f"{path}.aux.xml")
    if sidecar.exists():
        # GDAL copies the header into its sidecar, where the copy would outlive any edit.
        tree = ElementTree.parse(sidecar)
        for copy in tree.getroot().findall("Metadata[@domain='ENVI']"):
            tree.getroot().remove(copy)
        tree.write(sidecar)


def _for_header(name: str) -> str:
    """ENVI has no way to escape the marks that end a name or a list, or start a comment."""
    return name.translate(str.maketrans(",{}", ";()")).lstrip(";") or "-"


def is_own_map(path: Path) -> bool:
    """Whether kmr wrote this class or region map, or its ENVI header."""
    with contextlib.suppress(InputError):
        if path.suffix != ".tif":
            header = envi.read_header(str(path.with_suffix(".hdr")))
            return bool(header and header.fields.get("description", "").startswith("{kmr "))
        location = Location(str(path.absolute()))
        with gdal_session("no map"), open_dataset(location.opened, driver="GTiff") as dataset:
            return dataset.descriptions in _OWN_NAMES or str(dataset.descriptions[0]).startswith(LEVEL)
    return False
