"""What a scene still needs. Its summary is the only state that a batch keeps."""

import hashlib
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kmr.batch.discovery import Found
from kmr.io.sidecars import sidecars
from kmr.io.stamps import stamp_file
from kmr.options import FURTHER_OUTPUTS, flag
from kmr.pipeline.summary import stored_summary
from kmr.redaction import without_secrets

DONE, FINISHED, PENDING, FAILED = "done", "skipped", "pending", "failed"
OTHER_OPTIONS, BUSY, INCOMPLETE = "other-options", "busy", "incomplete"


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
    summary: dict[str, Any] | None

    def report(
        self, status: str | None = None, message: str | None = None, summary: dict[str, Any] | None = None
    ) -> Status:
        status = status or self.status
        summary = summary or (self.summary if status == FINISHED else None) or {}
        notes = tuple(summary.get("notes", ())) if status == DONE else ()
        message = self.reason if message is None else message
        output = str(self.folder / self.stem)
        return Status(
            without_secrets(self.scene),
            status,
            message,
            output,
            summary.get("regions"),
            summary.get("reject_share"),
            notes,
        )


def plan_scene(found: Found, out: Path, options: dict[str, Any], overwrite: bool) -> Plan:
    folder = out / found.folder
    stem, summary = _place(found, folder)
    status, reason = (PENDING, "new") if summary is None else _need(found, folder, summary, options, overwrite)
    return Plan(found.path, folder, stem, status, reason, summary)


def _place(found: Found, folder: Path) -> tuple[str, dict[str, Any] | None]:
    """The stem that already holds this scene's results, or else the plainest that no other scene has or may want."""
    name = without_secrets(found.path)
    extension = re.sub(r"\W", "_", os.path.splitext(name)[1])
    digest = hashlib.sha256(os.fsencode(os.path.realpath(name))).hexdigest()[:8]
    stems = list(dict.fromkeys([found.stem, found.stem + extension, f"{found.stem}_{digest}"]))
    summaries = {stem: stored_summary(folder, stem) for stem in stems}
    for stem, summary in summaries.items():
        if summary and any(_is_of(summary, path) for path in found.files):
            return stem, summary
    return next((stem for stem in stems[found.has_namesake :] if summaries[stem] is None), stems[-1]), None


def _is_of(summary: dict[str, Any], path: str) -> bool:
    if not summary["inputs"] or not os.path.exists(path):
        return summary.get("scene") == without_secrets(path)
    then, now = summary["inputs"][0], stamp_file(os.path.abspath(path))
    if os.path.exists(then["path"]):
        return os.path.samefile(then["path"], path)
    return _unplaced(then) == _unplaced(now)  # The tree was moved, or is mounted elsewhere.


def _unplaced(stamp: dict[str, Any]) -> dict[str, Any]:
    return stamp | {"path": os.path.basename(stamp["path"])}


def _need(
    found: Found, folder: Path, summary: dict[str, Any], options: dict[str, Any], overwrite: bool
) -> tuple[str, str]:
    if overwrite:
        return PENDING, "--overwrite"
    stored = summary["options"]
    differing = [
        name for name in options if name not in FURTHER_OUTPUTS and stored.get(name, options[name]) != options[name]
    ]
    added = [name for name in FURTHER_OUTPUTS if options[name] and not stored.get(name)]
    if added:
        differing += [name for name in FURTHER_OUTPUTS if stored.get(name) and not options[name]]
    if differing:
        return OTHER_OPTIONS, f"made with another {', '.join(map(flag, differing))}: pass --overwrite to replace it"
    if summary["stacked_files"] > len(found.files):
        return OTHER_OPTIONS, "made from more files: pass --overwrite to replace it"
    if _has_changed(summary["inputs"], found.files):
        return PENDING, "its input changed"
    if added or not all(os.path.exists(folder / name) for name in summary["outputs"]):
        return PENDING, "outputs are missing"
    return FINISHED, "already done"


def _has_changed(stamps: list[dict[str, Any]], paths: tuple[str, ...]) -> bool:
    here = os.path.dirname(os.path.abspath(paths[0]))
    files = [
        s["path"] if os.path.exists(s["path"]) else os.path.join(here, os.path.basename(s["path"])) for s in stamps
    ]
    names = set(map(os.path.basename, files))
    present = (file for path in paths if os.path.isfile(path) for file in (path, *sidecars(path)))
    return not names.issuperset(map(os.path.basename, present)) or list(map(_unplaced, map(stamp_file, files))) != list(
        map(_unplaced, stamps)
    )
