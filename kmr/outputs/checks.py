"""Tell at a glance whether a published file is still whole."""

from pathlib import Path

from kmr.errors import InputError
from kmr.files.access import LocalFile
from kmr.inputs.formats.tiff import TiffImage


def check_of(path: Path) -> dict[str, int]:
    with LocalFile(str(path)) as file:
        return {"size": file.size, "checksum": file.sample_checksum()}


def is_whole(path: Path, check: dict[str, int] | None) -> bool:
    """False if it is missing, cut short or blanked. One that has grown was edited, as by adding overviews, and stands.

    `check` is None where the summary predates checks.
    """
    try:
        with LocalFile(str(path)) as file:
            if not file.read_at(0, 16).strip(b"\0") and (path.suffix != ".img" or not file.size):
                return False
            if path.suffix in (".xml", ".gpkg") and check and file.size == check["size"]:
                return True  # A GIS changes these just by showing them.
            if check and file.size <= check["size"] and path.suffix != ".xml":
                return file.size == check["size"] and file.sample_checksum() == check["checksum"]
            if path.suffix in (".xml", ".json"):
                return file.read_at(max(0, file.size - 16), 16).rstrip().endswith((b"Dataset>", b"}"))
            return path.suffix != ".tif" or TiffImage.of(file) is not None
    except InputError:
        return False
