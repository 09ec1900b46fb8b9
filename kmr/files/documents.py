"""Text files: kmr's own JSON, and lists and tables from users."""

import io
import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

from kmr.errors import InputError

_MAX_BYTES = 1 << 30
_MAX_TEXT = 256 << 20


def to_json(document: Mapping[str, Any]) -> str:
    """A key per line: easy to read and to grep, yet compact for long spectra."""
    lines = (f"  {json.dumps(key)}: {_value(key, value)}" for key, value in document.items())
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _value(key: str, value: Any) -> str:
    if key == "legend":  # People edit this.
        return "[\n" + ",\n".join(f"    {json.dumps(entry, ensure_ascii=False)}" for entry in value) + "\n  ]"
    return json.dumps(value, allow_nan=False)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """JSON would keep the last, and so undo an edit in silence."""
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError(f"{Counter(key for key, _ in pairs).most_common(1)[0][0]!r:.40} is given twice")
    return found


def read_document(path: str | Path, kind: str, newest: int) -> dict[str, Any]:
    """A document whose `format` is `kmr-<kind>`, and whose version this release can read."""
    try:
        if Path(path).stat().st_size > _MAX_BYTES:
            raise ValueError("it is over 1 GB")
        document = json.loads(Path(path).read_bytes(), object_pairs_hook=_without_repeats)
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


def read_text(path: str, errors: str = "strict") -> str:
    """A list or a table that a person made. `errors` is as for `open`."""
    try:
        with open(path, "rb") as file:
            return decoded(file, path, errors)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error


def decoded(file: IO[bytes], name: str, errors: str = "strict") -> str:
    """UTF-8, with any line ends as newlines. Other encodings cannot be told apart, so they are refused."""
    try:
        text = io.TextIOWrapper(file, "utf-8-sig", errors).read(_MAX_TEXT)
    except UnicodeError:
        text = "\0"
    if "\0" in text or len(text) == _MAX_TEXT:
        raise InputError(f"{name} is not UTF-8 text under 256 MB: save it as UTF-8")
    return text
