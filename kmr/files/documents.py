"""Text files: kmr's own JSON, and lists and tables from users."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from kmr.errors import InputError

_MAX_BYTES = 1 << 30
_MAX_TEXT = 256 << 20


def to_json(document: Mapping[str, Any]) -> str:
    """A key per line: easy to read and to grep, yet compact for long spectra."""
    lines = (f"  {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def read_document(path: str | Path, kind: str, newest: int) -> dict[str, Any]:
    """A document whose `format` is `kmr-<kind>`, and whose version this release can read."""
    try:
        if Path(path).stat().st_size > _MAX_BYTES:
            raise ValueError("it is over 1 GB")
        document = json.loads(Path(path).read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not a kmr {kind}: not valid JSON ({error})") from error
    if not isinstance(document, dict) or document.get("format") != f"kmr-{kind}":
        raise InputError(f"{path} is not a kmr {kind}")
    version = document.get("format_version")
    if type(version) is not int or not 1 <= version <= newest:
        raise InputError(f"{path} has format_version {version!r:.20}, but this kmr reads up to {newest}: upgrade kmr")
    return document


def read_text(path: str) -> str:
    """A list or a table that a person made."""
    try:
        with open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
            text = file.read(_MAX_TEXT)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    if "\0" in text or len(text) == _MAX_TEXT:
        raise InputError(f"{path} is not UTF-8 text under 256 MB: save it as UTF-8")
    return text
