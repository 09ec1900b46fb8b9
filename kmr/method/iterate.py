"""Step 2: run k-means until few enough pixels change class."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kmr.arrays import Array
from kmr.method.partition import Partition
from kmr.method.reassign import reassign
from kmr.method.spectra import Spectra
from kmr.options import Options


class Starts(NamedTuple):
    """The initial centers of each run. A run may have fewer than `classes`, and then draws the rest."""

    centers: list[Array]
    classes: int


@dataclass(frozen=True)
class Run:
    """How one run of k-means went."""

    initial_centers: Array
    centers: Array
    iterations: int
    sum_of_squares: float
    stops: dict[float, bool]
    """The convergence percentages that stop here: True if met, and False if cut off by the limit on iterations."""

    @property
    def converged(self) -> bool:
        return all(self.stops.values())


def iterate(
    spectra: Spectra, starts: Starts, options: Options, percents: Sequence[float] = ()
) -> Iterator[tuple[Partition, Run]]:
    """Yield the pixels' partition wherever one of `percents`, by default `options.convergence`, stops the run.

    Of several starts, the run with the least sum of squares is kept. The caller may use each partition up.
    """
    waiting, stage = sorted(percents or [options.convergence]), spectra.blocks.monitor.stage
    with stage("cluster"):
        if len(starts.centers) > 1:
            partition, run = _best_run(spectra, starts, options)
        else:
            partition = Partition(spectra, starts.centers[0], starts.classes)
            runs = converge(partition, waiting, options.max_iter)
            run = next(runs)
    while waiting[0] not in run.stops:
        yield partition.copy(), run
        with stage("cluster"):
            run = next(runs)
    yield partition, run
    partition.drop_sketches()


def converge(partition: Partition, percents: Sequence[float], max_iter: int) -> Iterator[Run]:
    """Iterate, and pause whenever the share of pixels that changed class falls to a further one of `percents`."""
    initial, valid, waiting = partition.centers, int(partition.tally.counts.sum()), list(percents)
    iteration, changed = 1, None  # Making the partition was the first iteration.
    while waiting:
        met = {percent: changed is not None and changed * 100 <= percent * valid for percent in waiting}
        if stops := {percent: is_met for percent, is_met in met.items() if is_met or iteration == max_iter}:
            waiting = [percent for percent in waiting if percent not in stops]
            yield Run(initial, partition.centers, iteration, partition.sum_of_squares(), stops)
        if waiting:
            iteration += 1
            partition.blocks.monitor.label = f"iteration {iteration}"
            changed = reassign(partition)


def _best_run(spectra: Spectra, starts: Starts, options: Options) -> tuple[Partition, Run]:
    runs: list[Run] = []
    for centers in starts.centers:
        partition = Partition(spectra, centers, starts.classes)
        runs += converge(partition, [options.convergence], options.max_iter)
    best = min(runs, key=lambda run: run.sum_of_squares)
    return partition if best is runs[-1] else Partition(spectra, best.centers, len(best.centers)), best
