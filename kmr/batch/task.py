"""One scene of a batch, from its plan to its status."""

import contextlib
import glob
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from kmr.batch import state
from kmr.errors import IncompleteError, InputError, LimitError, one_line
from kmr.files import names
from kmr.files.publish import BusyError
from kmr.files.sidecars import sidecars
from kmr.files.stamps import stamp_file
from kmr.finding.discovery import Found
from kmr.model.model import Model
from kmr.options import FURTHER_OUTPUTS
from kmr.outputs.map_formats import is_own_map
from kmr.outputs.summary import CLOUDED, model_name, summary_name
from kmr.pipeline.destination import open_destination
from kmr.pipeline.request import Request
from kmr.pipeline.running import segment_scene
from kmr.platform.system import is_open_for_writing
from kmr.scene.area import OutsideError
from kmr.sources.opening import product_driver
from kmr.sources.source import ChangedError

SETTLE_SECONDS = 2.0
"""How long an input must have been still before its results count."""
ARRIVAL_SECONDS = 600
"""How long an incomplete product must have been still before it counts as broken. Its files may come minutes apart."""
_LARGE_VALUES = 1 << 28


@dataclass(frozen=True)
class Settings:
    """What all scenes of a batch share."""

    request: Request
    planner: state.Planner
    working_folder: str
    shares_machine: bool


def run_task(settings: Settings, found: Found) -> state.Status | None:
    """Do one scene, if it needs doing. Returns None for one too large to share the machine, to be run alone later."""
    with contextlib.suppress(OSError):  # A cluster's worker may lack it, and paths may all be absolute.
        os.chdir(settings.working_folder)
    plan = settings.planner.plan(found)
    if plan.status != state.PENDING:
        return plan.report()
    local = [names.outer_file(path) for path in found.inputs if not names.is_remote(names.absolute(path))]
    stamps = [stamp_file(file) for path in local for file in (path, *sidecars(path))]
    try:
        try:
            return _segment(settings, found, plan)
        except OutsideError as error:
            return plan.report(state.OUTSIDE, one_line(error))
        except InputError as error:
            if isinstance(error, IncompleteError) and any(map(_is_arriving, filter(product_driver, found.inputs))):
                return plan.report(state.INCOMPLETE, f"still arriving: {one_line(error)}")
            _require_settled(found.path, stamps)
            raise
    except BusyError:
        return plan.report(state.BUSY, "another run is on it")
    except ChangedError:
        return plan.report(state.INCOMPLETE, "still being written: left for the next run")
    except Exception as error:
        return (
            None
            if isinstance(error, LimitError) and settings.shares_machine
            else plan.report(state.FAILED, one_line(error))
        )


def _segment(settings: Settings, found: Found, plan: state.Plan) -> state.Status | None:
    scene, request, planner = settings.request.describe(found.files), settings.request, settings.planner
    if settings.shares_machine and len(scene.bands) * scene.grid.size > _LARGE_VALUES:
        return None
    if plan.summary and not planner.overwrite:  # What the earlier run made is made again, so that none of it is lost.
        request = request.with_outputs(name for name in FURTHER_OUTPUTS if plan.summary.options.get(name))
    with open_destination(plan.folder, scene, request, planner.overwrite, plan.stem, planner.protected) as destination:
        # Another run may have been here since the plan was made.
        latest = planner.plan(found)
        if (latest.folder, latest.stem) != (plan.folder, plan.stem):
            raise BusyError
        if latest.status != state.PENDING:
            return latest.report()
        destination.publication.succeed(
            latest.summary.outputs if latest.summary else _orphans(plan, destination.planned)
        )
        destination.check()
        result = segment_scene(
            scene, request, destination, None, lambda: _require_settled(scene.name, scene.origin.stamps)
        )
    if result.record.is_clouded:
        return plan.report(CLOUDED, "no pixel is clear, so its maps are empty", result.record)
    return plan.report(state.DONE, latest.reason, result.record)


def _orphans(plan: state.Plan, planned: list[str]) -> list[str]:
    """The files of an earlier run whose summary is damaged or gone. Anyone else's files are not replaced."""
    if (plan.folder / summary_name(plan.stem)).exists():
        return planned
    with contextlib.suppress(InputError):
        Model.load(plan.folder / model_name(plan.stem))
        maps = [plan.folder / name for name in planned if name.endswith((".tif", ".img"))]
        return planned if all(is_own_map(path) for path in maps if path.exists()) else []
    return []


def _is_arriving(product: str) -> bool:
    """Whether anything of a local product was written of late. Unpacking keeps files' times, but not folders'."""
    folder = product if os.path.isdir(product) else None
    paths = (
        [os.path.join(top, name) for top, _, files in os.walk(folder) for name in (".", *files)]
        if folder
        else [product]
    )
    if (
        (base := os.path.basename(product)).lower().endswith((".txt", ".xml"))
    ):  # Its files lie loose, maybe among those of other products.
        paths += glob.glob(glob.escape(product.removesuffix(base) + base.rpartition("_")[0]) + "_*")
        if time.time() - os.stat(product).st_ctime < ARRIVAL_SECONDS:
            paths.append(os.path.dirname(product) or ".")
    times = [os.stat(path).st_mtime_ns for path in paths if os.path.exists(path)]
    # A time far in the future is a wrong clock's, and would have the product wait until then.
    return any(abs(time.time() - each / 1e9) < ARRIVAL_SECONDS for each in times)


def _require_settled(name: str, stamps: Sequence[dict[str, Any]]) -> None:
    """A copy in progress can look whole, as when its space was reserved first."""
    stamps = [stamp for stamp in stamps if not names.is_remote(stamp["path"])]
    files = [stamp["path"] for stamp in stamps]
    ages = [time.time() - stamp["mtime_ns"] / 1e9 for stamp in stamps if stamp["mtime_ns"]]
    time.sleep(max([0, *(min(SETTLE_SECONDS, SETTLE_SECONDS - age) for age in ages if age > -SETTLE_SECONDS)]))
    if list(map(stamp_file, files)) != stamps or any(map(is_open_for_writing, files)):
        raise ChangedError(name)
