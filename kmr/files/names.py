"""Take apart the names that GDAL opens.

A name may be a subdataset of a file, which may be a member of an archive, which may be remote:

    NETCDF:"/vsizip/{/vsicurl/https://host/a.zip?sig=1}/b.nc":reflectance     the dataset
            /vsizip/{/vsicurl/https://host/a.zip?sig=1}/b.nc                  its file
                     /vsicurl/https://host/a.zip?sig=1                        the outer file, on a disk or a server
"""

import hashlib
import itertools
import os
import re
from urllib.parse import parse_qsl

from rasterio._path import _parse_path

from kmr.platform.system import FORBIDDEN_IN_NAMES, slashed
from kmr.redaction import without_secrets

_URI = re.compile(r"(?:(?:https?|ftp|s3|gs|az|oss|file|zip|tar|gzip)\+?)+://")
_REMOTE = re.compile(r"/vsi(curl|s3|gs|az|adls|oss|swift|webhdfs|hdfs)(_streaming)?[/?]")
_REMOTE_IN_SUBDATASET = re.compile(r"(?:/vsi\w+/)*\w+://[^/]*/[^:]*|/vsi[^:]*")
_ARCHIVED = re.compile(r"/vsigzip/(.*)|/vsi(?:zip|tar)/(?:\{(.*)\}|(.*?\.(?:zip|kmz|tar|tgz|tar\.gz)))(?:/.*)?", re.I)
_SIGNATURE_KEY = re.compile(
    # Amazon, Google and CloudFront; Azure; and what most other services call theirs.
    r"x-(amz|goog)-.*|(aws|google)access(key)?id|expires|policy|key-pair-id"
    r"|s([eiprstv]|k[ostev]|k[ot]id|pr|ip|rt|dd|[au]oid|cid|es)"
    r"|sig|.*(signature|token|secret|password|credentials?)|auth.*|api[-_]?key|hmac|jwt|exp(iry|iration)?|nonce",
    re.IGNORECASE,
)


def is_virtual(name: str) -> bool:
    """Whether it is a URL or one of GDAL's /vsi paths."""
    return name.startswith("/vsi") or ("://" in name and not os.path.lexists(name))


def is_remote(name: str) -> bool:
    """For a name that `absolute` has given."""
    return bool(_REMOTE.search(name))


def is_packed(name: str) -> bool:
    """Whether it lies in an archive."""
    return bool(re.search(r"/vsi(gzip|zip|tar)", name))


def is_stream(name: str) -> bool:
    """Whether it unpacks only from its start on. A member of a plain tar can be read anywhere."""
    return bool(re.search(r"/vsi(gzip|zip)|/vsitar.*\.t(ar\.)?gz", name, re.IGNORECASE))


def file_of(dataset: str) -> str:
    """The part of a dataset's name that names its file."""
    if os.path.lexists(dataset) or _URI.match(dataset) or not re.match(r"\w{2,}:", dataset):
        return dataset
    if quoted := re.search(r'"([^"]+)"', dataset):
        return quoted[1]
    if dataset.startswith("vrt://"):
        return dataset.removeprefix("vrt://").partition("?")[0]
    if remote := _REMOTE_IN_SUBDATASET.search(dataset.partition(":")[2]):
        return remote[0]
    parts = dataset.split(":")[1:]
    spans = (":".join(parts[first:stop]) for first, stop in itertools.combinations(range(len(parts) + 1), 2))
    return next(filter(os.path.exists, spans), dataset)


def outer_file(dataset: str) -> str:
    """The part of a dataset's name that names a file on a disk or a server: its own file, or the archive around it."""
    file = file_of(dataset)
    while archived := _ARCHIVED.fullmatch(file):
        file = next(filter(None, archived.groups()), "")
    return file


def absolute(dataset: str) -> str:
    """The same dataset, named in GDAL's own way and so that it opens from any working folder."""
    file = file_of(dataset)
    if _URI.match(file) and not os.path.lexists(file):
        is_url = file.startswith(("http://", "https://", "ftp://"))
        dataset = with_part(dataset, file, f"/vsicurl/{file}" if is_url else _parse_path(file).as_vsi())
    outer = outer_file(dataset)
    if outer.startswith("/vsi") or not os.path.lexists(outer):
        return dataset
    folder, base = os.path.split(outer)
    # abspath alone would cancel `link/..`, which leads somewhere else.
    whole = os.path.join(os.path.realpath(folder), base) if ".." in slashed(folder).split("/") else outer
    return with_part(dataset, outer, slashed(os.path.abspath(whole)))


def real(path: str) -> str:
    """A local path without links, as summaries record it."""
    return slashed(os.path.realpath(path))


def relative(path: str | os.PathLike, folder: str | os.PathLike) -> str:
    return slashed(os.path.relpath(path, folder))


def common_folder(folders: list[str]) -> str:
    """Empty if there is none, as on several drives."""
    try:
        return os.path.commonpath(folders)
    except ValueError:
        return ""


def allowed(name: str) -> str:
    """With underscores for the characters that no file's name may have here."""
    return name.translate(dict.fromkeys(map(ord, FORBIDDEN_IN_NAMES), "_"))


def with_part(dataset: str, old: str, new: str) -> str:
    """Put another file in place of the one that `file_of` or `outer_file` found."""
    before = re.match(r'(\w{2,}:(//)?"?)?(/vsi(zip|tar|gzip)/\{?)*', dataset)
    start = dataset.find(old, before.end() if before and old != dataset else 0)
    start = dataset.index(old) if start < 0 else start
    return dataset[:start] + new + dataset[start + len(old) :]


def split_query(file: str) -> tuple[str, str]:
    """A file's path, and the query that follows it if it is a URL."""
    if file.startswith("/vsicurl/") and "?" in file:
        path, mark, query = file.partition("?")
        return path, mark + query
    return file, ""


def with_suffix(file: str, suffix: str) -> str:
    """The name of a sidecar, which goes by the same signature."""
    return suffix.join(split_query(file))


def shown(dataset: str) -> str:
    """A name for messages, summaries and outputs: as it was typed, less any credentials."""
    if options := re.search(r'/vsicurl\?([^"}]*)', dataset):
        dataset = dataset.replace(options[0], "/vsicurl/" + dict(parse_qsl(options[1])).get("url", ""))
    return dataset if os.path.lexists(dataset) else without_secrets(dataset)


def query_digest(dataset: str) -> str | None:
    """Stands for what a URL's query says besides its signature. `?id=1` and `?id=2` are different scenes."""
    query = dataset if dataset.startswith("vrt://") else file_of(dataset)
    pairs = parse_qsl(query.partition("?")[2].partition("}")[0], keep_blank_values=True) if is_virtual(query) else []
    pairs += [pair for key, url in pairs if key == "url" for pair in parse_qsl(url.partition("?")[2])]
    kept = sorted(
        (key, without_secrets(value))
        for key, value in pairs
        if not (_SIGNATURE_KEY.fullmatch(key) or key.startswith("header."))
    )
    return hashlib.sha256(ascii(kept).encode()).hexdigest()[:16] if kept else None


def identity(dataset: str) -> str:
    """The same for a dataset from any working folder and under any signature, and safe to show."""
    digest = query_digest(dataset)
    return shown(absolute(dataset)) + (f"#{digest}" if digest else "")
