"""What a scene still needs. Its summary is the only state that a batch keeps."""

import contextlib
import os
import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kmr.errors import InputError
from kmr.files import names
from kmr.files.access import exists
from kmr.files.remote import forget
from kmr.files.sidecars import files_behind
from kmr.files.stamps import Stamp, stamp_file
from kmr.finding.discovery import Found
from kmr.options import FURTHER_OUTPUTS, Options, Resources
from kmr.outputs.checks import is_whole
from kmr.outputs.summary import CLOUDED, Summary, stored_summary
from kmr.parsing import flag
from kmr.pipeline.request import Request
from kmr.sources.opening import product_driver

_DEFAULTS = Request(Options(), Resources()).record()
"""What a summary that predates an option was made with."""
_LIKE_AN_OUTPUT = re.compile(
    r"(.*)_(?:classes|change|regions|levels|confidence|composite|clear|preview|model|summary)\.[^/]*", re.DOTALL
)
_FILE_OPTIONS = "mask", "aoi", "parcels", "reference"
_CLOCK_STEPS = 1, 100, 10**3, 10**6, 10**7, 10**9
"""In nanoseconds: how finely file systems, network shares and copying programs keep a file's time."""
DONE, FINISHED, PENDING, FAILED = "done", "skipped", "pending", "failed"
OTHER_OPTIONS, BUSY, INCOMPLETE = "other-options", "busy", "incomplete"
OUTSIDE = "outside"


@dataclass(frozen=True)
class Status:
    scene: str
    status: str
    message: str
    output: str
    """The folder and stem of its outputs."""
    regions: int | None = None
    reject_share: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def is_wrong(self) -> bool:
        return self.status in (FAILED, OTHER_OPTIONS)


@dataclass(frozen=True)
class Plan:
    scene: str
    folder: Path
    stem: str
    status: str
    reason: str
    summary: Summary | None

    def report(self, status: str | None = None, message: str | None = None, summary: Summary | None = None) -> Status:
        status = status or self.status
        summary = summary or (self.summary if status == FINISHED else None)
        scene, message = names.shown(self.scene), self.reason if message is None else message
        output = str(self.folder / self.stem)
        if not summary:
            return Status(scene, status, message, output)
        notes = tuple(summary.notes) if status in (DONE, CLOUDED) else ()
        return Status(scene, status, message, output, summary.regions, summary.reject_share, notes)


def like_outputs(files: Iterable[str]) -> dict[str, str]:
    """A batch's inputs that are named like outputs, each with the folder and stem that it would clash with."""
    found: dict[str, str] = {}
    for file in filter(os.path.exists, files):
        folder, name = os.path.split(file)
        if os.path.islink(file):
            found |= like_outputs([os.path.realpath(file)])
        if match := _LIKE_AN_OUTPUT.fullmatch(name):
            found[file] = os.path.join(os.path.realpath(folder), match[1])
    return found


@dataclass(frozen=True)
class Planner:
    out: Path
    options: dict[str, Any]
    """As a summary records them."""
    overwrite: bool
    shared_inputs: list[str]
    """The files that every scene depends on, such as the mask's."""
    protected: dict[str, str]
    """See `like_outputs`."""

    def plan(self, found: Found) -> Plan:
        folder, stem, summary = self._place(found)
        status, reason = (PENDING, "new") if summary is None else self._need(found, folder, summary)
        return Plan(found.path, folder, stem, status, reason, summary)

    def _place(self, found: Found) -> tuple[Path, str, Summary | None]:
        """Where this scene's results already are, or else the plainest name that nothing else has or may want."""
        home, taken = self.out / found.folder, set()
        stems = [*found.stems, "stack"] if len(found.files) > 1 else found.stems
        for folder in dict.fromkeys([home, *self._earlier_homes(found.path)]):
            for stem in stems:
                if (summary := stored_summary(folder, stem)) and _describes(summary, found):
                    return folder, stem, summary
                taken |= {stem} if summary and folder == home else set()
        if self.protected:
            clashing = set(self.protected.values())
            taken |= {stem for stem in stems if os.path.join(os.path.realpath(home), stem) in clashing}
        return home, next((stem for stem in found.stems[found.contested :] if stem not in taken), found.stems[-1]), None

    def _earlier_homes(self, path: str) -> list[Path]:
        """The outputs mirror the inputs' common folder, which moves as scenes join or leave the batch."""
        parts = Path(os.path.abspath(path)).parts[1:-1] if os.path.exists(path) else ()
        homes = (os.path.join(self.out, *parts[start:]) for start in range(len(parts), -1, -1))
        return [Path(home) for home in homes if os.path.isdir(home)]

    def _need(self, found: Found, folder: Path, summary: Summary) -> tuple[str, str]:
        if self.overwrite:
            return PENDING, "--overwrite"
        stored, asked = _DEFAULTS | summary.options, self.options
        if differing := [
            name for name in asked if name not in FURTHER_OUTPUTS and _differs(name, stored[name], asked[name])
        ]:
            return OTHER_OPTIONS, f"made with another {', '.join(map(flag, differing))}: pass --overwrite to replace it"
        if summary.stacked_files > len(found.files):
            return OTHER_OPTIONS, "made from more files: pass --overwrite to replace it"
        if self._has_changed(summary.inputs, found.inputs):
            return PENDING, "its input changed"
        if any(asked[name] and not stored[name] for name in FURTHER_OUTPUTS):
            return PENDING, "outputs are missing"
        checks = summary.output_checks or {}
        if not all(is_whole(folder / name, checks.get(name)) for name in summary.outputs):
            return PENDING, "outputs are missing or damaged"
        return FINISHED, "already done, and wholly clouded" if summary.is_clouded else "already done"

    def _has_changed(self, stamps: list[Stamp], paths: tuple[str, ...]) -> bool:
        """Whether a file that the results came from is different or gone, or a further one has arrived."""
        try:
            present = [*(file for path in paths for file in _standing_on(path)), *self.shared_inputs]
            by_name = {_base(names.shown(file)): file for file in present}
            remote = {(names.shown(file), names.query_digest(file)): file for file in present if names.is_remote(file)}
            for stamp in stamps:
                then: str = stamp["path"]
                if names.is_remote(then):
                    signed = then + names.split_query(names.absolute(paths[0]))[1]
                    now = remote.get((then, stamp.get("query")), signed)
                    forget(now)
                elif os.path.exists(then):
                    now = then
                else:  # The tree may have been moved or mounted elsewhere.
                    now = by_name.get(_base(then), _moved(then, stamps, paths[0]))
                if not _are_alike(stamp_file(now), stamp):
                    return True
        except InputError:  # The run will name the cause.
            return True
        return not by_name.keys() <= {_base(stamp["path"]) for stamp in stamps}


def _describes(summary: Summary, found: Found) -> bool:
    """A series is known by its folder too, since its dates come and go."""
    is_same_folder = bool(found.dates) and summary.source == names.identity(found.path)
    return is_same_folder or any(_is_of(summary, path) for path in found.inputs)


def _is_of(summary: Summary, path: str) -> bool:
    if not summary.inputs or not os.path.exists(path):
        return summary.source == names.identity(path) if summary.source else summary.scene == names.shown(path)
    then, path = summary.inputs[0], _main_file(path)
    if os.path.exists(then["path"]):
        return os.path.samefile(then["path"], path)
    return _are_alike(then, stamp_file(os.path.abspath(path)))  # The tree was moved.


def _main_file(path: str) -> str:
    """For a product's folder, its metadata. Other files come and go in such a folder, as a GIS opens its bands."""
    with contextlib.suppress(InputError):
        if os.path.isdir(path) and (product := product_driver(path)):
            return product[0].metadata_of(product[1]) or path
    return path


def _moved(file: str, stamps: list[Stamp], path: str) -> str:
    """Where a file would be if it had moved along with the scene that is now at `path`."""
    steps = posixpath.relpath(f"/{file}", f"/{posixpath.dirname(stamps[0]['path'])}")  # They may be another system's.
    return os.path.join(os.path.dirname(_main_file(path)), steps)


def _standing_on(path: str) -> list[str]:
    """A product's further files are known only from its summary."""
    whole = names.absolute(_main_file(path))
    if not product_driver(path):
        return files_behind(whole)
    if names.is_remote(whole):
        forget(whole)
    return [] if names.is_remote(whole) and not exists(whole) else [whole]


def _base(path: str) -> str:
    """Some systems find a sidecar under either letter case."""
    return os.path.basename(path).lower()


def _are_alike(first: Stamp, second: Stamp) -> bool:
    """Whether two stamps are of one file, wherever it lay and whichever system looked at it."""
    ours, theirs = (each | {"path": _base(each["path"]), "mtime_ns": None} for each in (first, second))
    times = first.get("mtime_ns") or 0, second.get("mtime_ns") or 0
    step = max(step for step in _CLOCK_STEPS for time in times if not time % step)
    return ours == theirs and abs(times[0] - times[1]) < step


def _differs(option: str, stored: Any, asked: Any) -> bool:
    """A file is the same if its folder has only moved or is mounted elsewhere. Its stamp then tells if it changed."""
    if option not in _FILE_OPTIONS or stored == asked:
        return stored != asked
    if isinstance(stored, list) and isinstance(asked, list) and len(stored) == len(asked):
        return any(_differs(option, *pair) for pair in zip(stored, asked, strict=True))
    if not (isinstance(stored, str) and isinstance(asked, str)):
        return True
    (then, name), (now, own) = os.path.split(stored), os.path.split(asked)
    is_moved = "{" not in then and not os.path.exists(then) and not names.is_virtual(then)
    return (
        name != own or not os.path.isdir(now) or not (is_moved or (os.path.isdir(then) and os.path.samefile(then, now)))
    )
