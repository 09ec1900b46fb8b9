"""Find the layers of a file, folder or zip, and read their rows through pyogrio."""

import contextlib
import os
import zipfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyogrio

from kmr.errors import InputError, KmrError
from kmr.files.standins import literal_folder
from kmr.platform.host import SharedSetting, ignoring_warnings
from kmr.sources.vectors.kinds import SPREADSHEETS, SUFFIXES, TEXT_TABLES

BATCH_ROWS = 1 << 14
_GPX_LAYERS = ("waypoints", "tracks", "routes")
"""The others repeat the vertices of the last two."""
_SHAPEFILE_PARTS = (".dbf", ".shx", ".prj", ".cpg")
_GEOJSON_LIMIT = "OGR_GEOJSON_MAX_OBJ_SIZE"
_geojson_limit = SharedSetting(
    lambda: pyogrio.get_gdal_config_option(_GEOJSON_LIMIT),
    lambda size: pyogrio.set_gdal_config_options({_GEOJSON_LIMIT: size}),
)


@dataclass(frozen=True)
class Member:
    """One dataset: the file that the user named, or one in their zip."""

    path: str
    """As GDAL opens it."""
    name: str
    """Within the zip. For a plain file, its own."""
    size: int
    """Bytes, unpacked."""
    archive: str | None = None

    @property
    def suffix(self) -> str:
        return os.path.splitext(self.name)[1].lower()

    def open(self) -> Any:
        return zipfile.ZipFile(self.archive).open(self.name) if self.archive else open(self.path, "rb")


@dataclass(frozen=True)
class Layer:
    source: str
    name: str | None = None
    options: dict[str, str] = field(default_factory=dict)

    def describe(self) -> dict[str, Any]:
        """Its `fields`, `crs`, `geometry_type` and number of `features`."""
        return pyogrio.read_info(self.source, self.name, force_feature_count=True, **self.options)

    def attributes(self) -> dict[str, Any]:
        """An Arrow array for each field, and for a database's own key."""
        has_key = bool(self.describe()["fid_column"])
        table = pyogrio.read_arrow(self.source, self.name, read_geometry=False, return_fids=has_key, **self.options)[1]
        return dict(zip(table.column_names, table.columns, strict=True))

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[list[Any]]:
        """Some rows at a time, as an Arrow array for each column, and then one of WKB if the layer has geometries."""
        settings = {"columns": columns, "batch_size": BATCH_ROWS, "use_pyarrow": True, **self.options}
        with pyogrio.open_arrow(self.source, self.name, **settings) as (_, reader):
            yield from (batch.columns for batch in reader)


@contextlib.contextmanager
def members_of(path: str) -> Iterator[list[Member]]:
    """The datasets of a file. Within this context, a failure to read them becomes one line that names the file."""
    file = Path(path).absolute()
    if not file.exists():
        raise InputError(f"cannot read {path}: No such file or directory")
    if file.suffix.lower() == ".xls":
        raise InputError(f"{path} is in Excel's old format: save it as .xlsx or CSV")
    try:
        with literal_folder(file.parent) as folder, ignoring_warnings(), _geojson_limit.set_to(0):
            whole = folder / file.name
            if file.suffix.lower() == ".zip":
                yield _zipped(str(whole))
            else:
                yield [Member(str(whole), file.name, _unpacked_size(whole))]
    except KmrError:
        raise
    except UnicodeError as error:
        advice = "name its encoding in a .cpg file" if file.suffix.lower() in (".shp", ".zip") else "save it as UTF-8"
        raise InputError(f"{path} holds text that is not UTF-8: {advice}") from error
    except (RuntimeError, OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {path} as points or polygons: {str(error).splitlines()[0]}") from error


def layers_of(member: Member) -> list[Layer]:
    """For a spreadsheet, each sheet as plain rows of text."""
    if member.suffix == ".shp":
        _require_whole_shapefile(member)
    if member.suffix in SPREADSHEETS:
        options = {"HEADERS": "DISABLE", "FIELD_TYPES": "STRING"}
        return [Layer(member.path, name, options) for name, _ in pyogrio.list_layers(member.path)]
    listed = [name for name, geometry in pyogrio.list_layers(member.path) if geometry]
    return [Layer(member.path, name) for name in listed if member.suffix != ".gpx" or name in _GPX_LAYERS]


def files_of(path: str) -> tuple[str, ...]:
    """The files on the disk whose change would change what is read."""
    stem, suffix = os.path.splitext(path := os.path.abspath(path))
    parts = [stem + each for part in _SHAPEFILE_PARTS for each in (part, part.upper())]
    return path, *filter(os.path.exists, parts if suffix.lower() == ".shp" else ())


def _zipped(path: str) -> list[Member]:
    """Text files count only in a zip that holds nothing else, since they are mostly its notes."""
    with zipfile.ZipFile(path) as archive:
        if damaged := archive.testzip():
            raise ValueError(f"{damaged} is damaged")
        entries = archive.infolist()
    sizes: dict[str, int] = {}
    for entry in entries:
        folder, _, base = entry.filename.rpartition("/")
        name = folder if folder.lower().endswith(".gdb") else entry.filename
        if name.lower().endswith(SUFFIXES) and not base.startswith(".") and not name.lower().endswith((".zip", ".xls")):
            sizes[name] = sizes.get(name, 0) + entry.file_size
    members = [Member(f"/vsizip/{{{path}}}/{name}", name, size, path) for name, size in sizes.items()]
    return [each for each in members if each.suffix not in (*TEXT_TABLES, *SPREADSHEETS, ".json")] or members


def _unpacked_size(path: Path) -> int:
    if path.is_dir():
        return sum(file.stat().st_size for file in path.iterdir())
    if path.suffix.lower() in (".kmz", *SPREADSHEETS):
        with zipfile.ZipFile(path) as archive:
            return sum(entry.file_size for entry in archive.infolist())
    return path.stat().st_size


def _require_whole_shapefile(member: Member) -> None:
    """GDAL gives the features beyond the end of a short file no geometry, and goes on."""
    with member.open() as file:
        stated = 2 * int.from_bytes(file.read(28)[24:])
    if member.size < stated:
        raise ValueError(f"{member.name} is truncated: it holds {member.size:,} of its {stated:,} bytes")
