"""Every output, in the order of writing."""

from kmr.options import Options
from kmr.outputs.class_table import ClassTable
from kmr.outputs.composite import Composite
from kmr.outputs.confidence import Confidence
from kmr.outputs.levels import Levels
from kmr.outputs.maps import Maps
from kmr.outputs.output import Output
from kmr.outputs.polygons import Polygons
from kmr.outputs.preview import Preview
from kmr.outputs.table import Table

OUTPUTS: tuple[Output, ...] = (
    Maps(),
    Levels(),
    Confidence(),
    Composite(),
    Table(),
    ClassTable(),
    Preview(),
    Polygons(),
)
"""Polygons come last: Arrow reserves whatever address space it can get, and leaves none to load another library."""


def wanted_outputs(options: Options) -> list[Output]:
    """Besides these, a run writes its model and its summary."""
    return [output for output in OUTPUTS if output.option is None or getattr(options, output.option)]
