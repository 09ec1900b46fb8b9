"""The summary of a run: what was asked, what was left out, and what was found.

docs/reference/outputs.md explains each key.
"""

import os
import typing
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypedDict

from kmr.errors import InputError
from kmr.files.documents import read_document
from kmr.files.stamps import Stamp
from kmr.model.legend import Legend
from kmr.model.palette import as_hex, from_hex
from kmr.outputs.checks import Check
from kmr.version import __version__

FORMAT_VERSION = 1
CLOUDED = "clouded"
_ONLY_IF_KNOWN = "cross_validation", "locations", "series", "change", "ground_units", "output_checks"

ClassSummary = TypedDict(
    "ClassSummary",
    {
        "class": int,
        "name": str,
        "color": str,
        "pixels": int,
        "rejects": int,
        "sigma": float | None,
        "mean": list[float] | None,
    },
)


@dataclass(frozen=True, kw_only=True)
class FitReport:
    """What a fit and a segmentation both report. A key that early releases did not write has a default."""

    k: int
    valid_pixels: int
    nodata_pixels: int
    bands_used: list[int]
    band_names: list[str | None] = field(default_factory=list)
    bands_dropped: list[dict[str, Any]]
    units: str = "stored"
    notes: list[str]
    iterations: int
    converged: bool
    sum_of_squares: float | None
    class_pixels: list[int]
    reject_share: float
    cross_validation: dict[str, Any] | None = None


@dataclass(frozen=True, kw_only=True)
class Summary(FitReport):
    kmr_version: str = __version__
    status: str = "done"
    scene: str
    source: str | None = None
    locations: list[list[str]] | None = None
    product: dict[str, str | None] | None = None
    series: dict[str, Any] | None = None
    change: dict[str, Any] | None = None
    stacked_files: int
    inputs: list[Stamp]
    options: dict[str, Any]
    rows: int
    cols: int
    cloud_pixels: int | None = None
    regions: int
    wavelengths: list[float | None]
    initial_centers: list[list[float]] | None
    classes: list[ClassSummary]
    separability: list[list[float | None]] | None
    resources: dict[str, Any]
    ground_units: str | None = None
    timings: dict[str, float] = field(default_factory=dict)
    outputs: list[str] = field(default_factory=list)
    output_checks: dict[str, Check] | None = None

    @property
    def is_clouded(self) -> bool:
        return self.status == CLOUDED

    @property
    def legend(self) -> Legend:
        """Raises KeyError, TypeError or ValueError if the classes are damaged."""
        classes = self.classes
        return Legend.of([str(each["name"]) for each in classes], [from_hex(each["color"]) for each in classes])

    def to_dict(self) -> dict[str, Any]:
        known = {key: value for key, value in vars(self).items() if value is not None or key not in _ONLY_IF_KNOWN}
        leading = {key: known[key] for key in ("kmr_version", "status", "scene")}
        return {"format": "kmr-summary", "format_version": FORMAT_VERSION, **leading, **known}

    @classmethod
    def load(cls, path: str | Path) -> "Summary":
        document = read_document(path, "summary", FORMAT_VERSION)
        try:
            summary = cls(**{entry.name: document[entry.name] for entry in fields(cls) if entry.name in document})
            for entry in fields(cls):
                kind = typing.get_origin(entry.type) or entry.type
                if kind in (list, dict, int, str) and not isinstance(getattr(summary, entry.name), kind):
                    raise TypeError(f"'{entry.name}' is of the wrong type")
            if not all(isinstance(stamp["path"], str) for stamp in summary.inputs):
                raise TypeError("an input has no path")
            if "name" not in summary.classes[0]:  # The first release named and coloured no class.
                plain = Legend.plain(len(summary.classes))
                for number, each in enumerate(summary.classes, 1):
                    each["name"], each["color"] = plain.names[number], as_hex(plain.colours[number])
        except (KeyError, IndexError, TypeError) as error:
            raise damaged_summary(path, error) from error
        return summary


def damaged_summary(path: str | Path, cause: Exception) -> InputError:
    return InputError(f"{path} is a damaged summary ({cause}): run its scene again with --overwrite")


def summary_name(stem: str) -> str:
    return f"{stem}_summary.json"


def model_name(stem: str) -> str:
    return f"{stem}_model.json"


def stored_summary(folder: Path, stem: str) -> Summary | None:
    """The summary that marks a finished scene, if there is a sound one. It lists only that scene's own outputs."""
    if not os.path.isfile(path := os.path.join(folder, summary_name(stem))):
        return None
    try:
        summary = Summary.load(path)
    except InputError:
        return None
    summary.outputs[:] = [name for name in summary.outputs if str(name).startswith(f"{stem}_")]
    return summary
