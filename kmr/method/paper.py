"""K-Means Re-clustering, step by step (Meyer, Paglieroni and Astaneh, 2002).

docs/reference/method.md tells it in words.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from kmr.arrays import Array
from kmr.engine.memory import Require
from kmr.method.choose_k import count_classes
from kmr.method.classifier import Classifier
from kmr.method.grow import Regions, grow
from kmr.method.initialise import initialise
from kmr.method.iterate import Run, iterate
from kmr.method.number import number
from kmr.method.reassign import reassign
from kmr.method.reject import reject
from kmr.method.spectra import Spectra
from kmr.method.tally import Tally
from kmr.options import Options


@dataclass(frozen=True)
class Classes:
    """A class map. Its pixels are in the blocks of `spectra`."""

    spectra: Spectra
    classifier: Classifier
    tally: Tally
    run: Run | None = None
    """None if the classifier was given."""


def classify(
    spectra: Spectra, options: Options, given: Array | None = None, percents: Sequence[float] = ()
) -> Iterator[Classes]:
    """Steps 1 to 5. `given` holds preprocessed centers to start from.

    Yields once, at `options.convergence`. Given several `percents`, it yields wherever one of them would stop.
    """
    k = count_classes(spectra, options, given)
    starts = initialise(spectra, k, options, given)  # 1. Choose K centers.
    for partition, run in iterate(spectra, starts, options, percents):  # 2. Run k-means until few pixels change.
        with spectra.blocks.monitor.stage("reject"):
            bounds = reject(partition, options.sigma)  # 3. Move outliers to the reject class.
            reassign(partition)  # 4. Iterate once more without them.
            classifier, tally = number(partition, bounds)  # 5. Number the classes by energy.
        yield Classes(spectra, classifier, tally, run)


def grow_regions(classes: Classes, options: Options, require: Require) -> Regions:
    """Step 6."""
    with classes.spectra.blocks.monitor.stage("regions"):
        return grow(classes.spectra.blocks, options.connectivity, require)  # 6. Flood each class into regions.
