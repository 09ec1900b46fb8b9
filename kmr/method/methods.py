"""The two methods, behind one interface."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

from kmr.arrays import Array
from kmr.method import paper
from kmr.method.choose_k import Choice, choose_k
from kmr.method.linear import Linear
from kmr.method.paper import Classes
from kmr.method.say import Say
from kmr.method.spectra import Spectra
from kmr.method.standardize import fit_features
from kmr.options import Options


class BandFacts(NamedTuple):
    """What the spatial method asks of the used bands."""

    has_periods: bool
    """Whether they are those of a season."""
    is_linear: tuple[bool, ...]
    """For each: whether it is known not to be an amount of light, so that its logarithm would mean nothing."""


class Method(Protocol):
    """A method that has prepared a scene, and may classify it any number of times."""

    @property
    def spectra(self) -> Spectra: ...

    def classify(
        self, options: Options, given: Array | None = None, percents: Sequence[float] = ()
    ) -> Iterator[Classes]:
        """See `paper.classify`."""

    def choose_k(self, seed: int) -> Choice: ...


@dataclass(frozen=True)
class _PaperMethod:
    spectra: Spectra

    def classify(
        self, options: Options, given: Array | None = None, percents: Sequence[float] = ()
    ) -> Iterator[Classes]:
        return paper.classify(self.spectra, options, given, percents)

    def choose_k(self, seed: int) -> Choice:
        return choose_k(self.spectra, seed)


def prepare_method(
    stored: Spectra, options: Options, physical: Linear | None, say: Say | None, facts: BandFacts
) -> Method:
    """`physical` takes the bands' stored values to those on which distances are to be measured."""
    is_spatial = options.method == "spatial"
    with stored.blocks.monitor.stage("initialise"):
        # The spatial method finds components of its own.
        spectra = fit_features(stored, replace(options, mnf=None) if is_spatial else options, physical, say)
    if not is_spatial:
        return _PaperMethod(spectra)
    from kmr.method.spatial.steps import SpatialMethod

    return SpatialMethod(spectra, options, physical, *facts)
