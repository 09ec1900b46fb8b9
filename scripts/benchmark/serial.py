"""The share of a one-thread run that more cores could not share, and the speed-up that this predicts.

py-spy samples the run twice. The serial share is the time outside the tasks that a pool would run, plus the time inside
them under the GIL. Start-up, which ends where the scene's pixels are first read, does not count.
"""

import collections
import shutil
import subprocess
import sys
from pathlib import Path

from harness import KMR, arguments, heading, row, segment
from scenes import Recipe

SCENE = Recipe("olinda", 10_000, 10_000, 6, "uint8", "tif")
RUNS = {"plain": [], "merge": ["--merge", "auto"], "spatial": ["--method", "spatial"]}
CORES = 16, 64
_SAMPLES_PER_SECOND = 500


def profile(command, work, *options):
    """Seconds by stack, for the stacks within the run proper."""
    shutil.rmtree(work / "serial", ignore_errors=True)
    spy = [Path(sys.executable).with_name("py-spy"), "record", "-f", "raw", "-o", work / "profile.txt", "--nonblocking"]
    (work / "profile.txt").write_text("")
    subprocess.run([*spy, "-r", str(_SAMPLES_PER_SECOND), *options, "--", *command], capture_output=True)
    lines = (line.rpartition(" ") for line in (work / "profile.txt").read_text().splitlines())
    return {
        stack: int(count) / _SAMPLES_PER_SECOND
        for stack, _, count in lines
        if "segment_scene" in stack and "_find_and_load" not in stack and "_load (" not in stack
    }


def measure(command, work):
    """All seconds, those outside the tasks, those inside them under the GIL, and both of the last by function."""
    everything, held = profile(command, work, "--idle"), profile(command, work, "--gil")
    outside = {stack: seconds for stack, seconds in everything.items() if "_run_here" not in stack}
    inside = {stack: seconds for stack, seconds in held.items() if "_run_here" in stack}
    places = collections.Counter()
    for stack, seconds in (outside | inside).items():
        own = [frame for frame in stack.split(";") if "kmr/" in frame and "toolchain" not in frame]
        places[own[-1] + " GIL" * (stack in inside)] += seconds
    return *(sum(each.values()) for each in (everything, outside, inside)), places


def main():
    settings = arguments(__doc__)
    scene, out = SCENE.build(settings.data, settings.work), settings.work / "serial"
    heading("Options", "One thread, s", "Serial stages", "Under the GIL", "Together", *(f"{n} cores" for n in CORES))
    for name in settings.only or RUNS:
        segment(scene, out, *RUNS[name])
        command = [KMR, "segment", scene, "-o", out, "--overwrite", "-q", "--threads", "1", *RUNS[name]]
        *seconds, places = zip(*(measure(command, settings.work) for _ in range(settings.repeats)), strict=True)
        total, outside, inside = map(sum, seconds)
        total = total or 1  # A tiny run may end between two samples.
        share = (outside + inside) / total
        speed_ups = (f"{1 / (share + (1 - share) / cores):.1f}x" for cores in CORES)
        shares = (f"{each / total:.1%}" for each in (outside, inside, outside + inside))
        row(f"`{' '.join(RUNS[name])}`" if RUNS[name] else "", f"{total / settings.repeats:.1f}", *shares, *speed_ups)
        for place, time in sum(places, collections.Counter()).most_common(14 * bool(settings.only)):
            print(f"{time / total:6.1%} {place}", file=sys.stderr)


if __name__ == "__main__":
    main()
