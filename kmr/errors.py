"""The errors that kmr raises on purpose. Each message is one line that names the cause."""

from collections.abc import Sequence
from importlib.util import find_spec

from kmr.redaction import without_secrets


class KmrError(Exception):
    """A run failed for a reason that the message explains."""

    def __init__(self, message: str = "") -> None:
        super().__init__(without_secrets(message))


class UsageError(KmrError, ValueError):
    """An option, or a combination of options, is wrong."""


class LimitError(UsageError):
    """The memory limit is too small for the job."""


class InputError(KmrError):
    """An input cannot be used."""


class IncompleteError(InputError):
    """An input lacks a part or does not decode, as when it is still being downloaded."""


class OutputError(KmrError):
    """An output cannot be written."""


_EXTRAS = {
    "cubes": ["h5py", "pyproj", "scipy", "zarr"],
    "dask": ["distributed"],
    "learn": ["sklearn"],
    "notebook": ["geopandas", "matplotlib", "pyarrow", "xarray"],
    "plot": ["matplotlib"],
    "polygons": ["pyogrio", "pyarrow", "shapely"],
    "accuracy": ["scipy"],
}


def has_extra(extra: str) -> bool:
    """Whether an extra is installed, without paying for its import."""
    return all(map(find_spec, _EXTRAS[extra]))


def require_extra(extra: str, feature: str) -> None:
    """Refuse before any work if an optional dependency is absent."""
    if not has_extra(extra):
        raise UsageError(f"{feature} needs the '{extra}' extra: run pip install '.[{extra}]' in a clone of kmr")


def one_line(error: BaseException) -> str:
    """Word any failure for a status line."""
    if isinstance(error, KmrError):
        text = str(error)
    elif isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, MemoryError):
        text = "out of memory: pass --memory with what this job may really use"
    else:
        text = f"unexpected {type(error).__name__}: {error}"
    return without_secrets(" ".join(text.splitlines()))


def listed(words: Sequence[str], most: int) -> str:
    """For a message: the first few, and an ellipsis for the rest."""
    return ", ".join([*words[:most], "..."] if len(words) > most else words)
