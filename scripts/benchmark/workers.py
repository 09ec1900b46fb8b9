"""What one pass costs the client and the scheduler of a Dask cluster, as its local workers grow in number.

It is processor time, so it holds although the workers far outnumber the cores.
"""

import resource
import time

from distributed import LocalCluster
from harness import IS_TINY, KMR, arguments, heading, row, timed
from scenes import Recipe

SCENE = Recipe("hyper", 1400, 1400, 224, "int16", "bip")
WORKERS = 2, 4, 8, 16, 32
_FEW, _MANY = 2, 17


def seconds(scene, work, address, iterations):
    """Of the client, which is a child, and of the scheduler, which runs in this process."""

    def so_far():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.process_time()

    command, before = [KMR, "fit", scene, "-o", work / "model.json", "--overwrite", "-q"], so_far()
    run = timed(*command, "--json", "--scheduler", address, "--convergence", 0, "--max-iter", iterations)
    assert IS_TINY or run.summary["iterations"] == iterations
    return [after - earlier for after, earlier in zip(so_far(), before, strict=True)]


def main():
    settings = arguments(__doc__)
    scene = SCENE.build(settings.data, settings.work)
    heading("Workers", "Client, ms a pass", "Scheduler, ms a pass")
    for count in map(int, settings.only or WORKERS):
        with LocalCluster(
            n_workers=count, threads_per_worker=1, memory_limit="4GB", host="127.0.0.1", dashboard_address=None
        ) as cluster:
            runs = [
                [seconds(scene, settings.work, cluster.scheduler_address, n) for _ in range(settings.repeats)]
                for n in (_FEW, _MANY)
            ]
        few, many = ([min(times) for times in zip(*each, strict=True)] for each in runs)
        row(count, *(f"{1000 * (more - less) / (_MANY - _FEW):.0f}" for less, more in zip(few, many, strict=True)))


if __name__ == "__main__":
    main()
