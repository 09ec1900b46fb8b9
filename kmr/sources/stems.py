"""What a dataset's outputs are named after."""

import os
import re

from kmr.files import names
from kmr.platform.system import slashed
from kmr.sources.formats import envi


def is_named_whole(data: str, header: str) -> bool:
    """Whether an ENVI data file has dots in its name but no extension, as its header's name shows."""
    data, header = names.shown(data), names.shown(header)
    suffix = os.path.splitext(data)[1].lower()
    return header[:-4] == data and suffix not in envi.DATA_SUFFIXES and not envi.has_own_format(data)


def dataset_stem(name: str, is_whole: bool = False) -> str:
    """The STEM of a dataset's outputs: its file's, followed by the name of any subdataset."""
    file = names.file_of(name)
    base = names.allowed(os.path.basename(slashed(names.shown(file)).rstrip("/"))).removesuffix(".gz")
    variable = "" if name.startswith("vrt://") else re.sub(r"[^\w.-]+", "_", name.rpartition(file)[2]).strip("_")
    return (base if is_whole else os.path.splitext(base)[0]) + (f"_{variable}" if variable else "")
