"""`kmr view`: one page in which to see a result over its imagery, and name its classes."""

import contextlib
from pathlib import Path
from typing import Any

from kmr.engine.monitor import Monitor, Progress
from kmr.files.publish import single_file
from kmr.options import Resources
from kmr.pipeline.map_reading import reading
from kmr.sources.readers.reader import Handles
from kmr.viewing.imagery import overview_step, picture_need, read_pictures
from kmr.viewing.page import render_page
from kmr.viewing.stored import Stored


def write_view(
    result: Path,
    out: Path | None,
    scene: Any,
    rgb: Any,
    resources: Resources,
    overwrite: bool,
    progress: Progress | None,
) -> dict[str, Any]:
    stored = Stored.find(result).with_scene(scene)
    scenes, notes = stored.open_scenes(rgb, resources)
    out, grid = out or stored.path.with_name(f"{stored.stem}_view.html"), stored.classes.grid
    need = picture_need(scenes, stored.summary.k)
    readers = [stored.classes.reader, *(each.reader for each in scenes)]
    with (
        single_file(out, overwrite, [*stored.files, *(file for each in scenes for file in each.files)]) as draft,
        reading(readers, resources, str(result), need) as threads,
        contextlib.closing(Handles()) as handles,
    ):
        pictures = read_pictures(stored, scenes, threads, handles, Monitor(progress, label="view"))
        size = draft.write_bytes(render_page(stored, pictures, notes).encode(errors="replace"))
    return {
        "page": str(out),
        "bytes": size,
        "summary": str(stored.path),
        "classes": stored.summary.k,
        "step": overview_step(grid),
        "notes": notes,
    }
