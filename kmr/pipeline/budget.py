"""Ask each part of a run what memory it needs, and divide the limit accordingly."""

from collections.abc import Sequence

import numpy as np

from kmr.engine.memory import MEGABYTE, PROGRAM, Budget, Need, divide
from kmr.method.memory import held_throughout, preprocessing_need, steps_need
from kmr.method.standardize import needs_scaling
from kmr.options import SPATIAL_COMPONENTS
from kmr.outputs.catalogue import wanted_outputs
from kmr.pipeline.request import Request
from kmr.pipeline.roles import say_of
from kmr.platform.limits import available_memory, available_threads
from kmr.scene.matching import BandSet
from kmr.scene.scene import Scene, candidate_bands
from kmr.sources.opening import open_raster
from kmr.sources.source import Raster
from kmr.sources.vectors.opening import LIBRARIES
from kmr.validity.loading import block_need
from kmr.validity.pixels import loading_need

_DASK_CLIENT = Need(resident=60 * MEGABYTE)
_SCIKIT_LEARN = Need(resident=130 * MEGABYTE, address_space=300 * MEGABYTE)
_CUBE_READER = Need(resident=60 * MEGABYTE, address_space=150 * MEGABYTE)


def plan_budget(scenes: Sequence[Scene], request: Request, further: Need) -> Budget:
    resources = request.resources
    limit, threads = resources.memory or available_memory(), resources.threads or available_threads()
    return divide(Need.largest(run_need(scene, request) for scene in scenes) + further, limit, threads, scenes[0].name)


def smallest_need(request: Request) -> int:
    """What the program and its libraries take, before any pixel."""
    return run_need(Scene(**vars(open_raster(np.zeros((1, 1))))), request).resident


def run_need(scene: Scene, request: Request) -> Need:
    options = request.options
    steps = steps_need(scene.shape, scene.dtype.itemsize, request.classes, options)
    if request.components:
        from kmr.method.spatial.forest import Forest
        from kmr.method.spatial.memory import objects_need, spatial_need

        steps = Need.in_turn(steps, spatial_need(scene.shape, request.components, request.classes))
        objects = rule.objects if (rule := request.model and request.model.classifier.spatial) else None
        if (
            objects
            or request.reference
            or not (request.model or min(request.components, len(scene.bands)) >= SPATIAL_COMPONENTS)
        ):
            is_forest = isinstance(objects, Forest) if objects else bool(request.reference)
            steps = Need.in_turn(steps, objects_need(scene.shape, request.components, request.classes, is_forest))
    outputs = [output.memory(scene, options) for output in wanted_outputs(options)]
    working = held_throughout(scene.shape, request.classes) + Need.in_turn(steps, *outputs)
    physical = BandSet.of(scene).physical(candidate_bands([scene]))
    if (
        options.standardize
        or options.blur_bands
        or options.mnf
        or options.distance == "angle"
        or request.model
        or needs_scaling(physical, options)
        or say_of(scene, candidate_bands([scene]), options)
    ):
        working += preprocessing_need(scene.shape)
    if scene.conversions or options.mnf or (request.model and request.model.classifier.features.projection):
        working += preprocessing_need(scene.shape)
    program = PROGRAM + Need(resident=request.overhead) + (_DASK_CLIENT if request.resources.scheduler else Need())
    if request.reference:
        program += _SCIKIT_LEARN
    if vectors := [
        each for each in (request.area, request.parcels, request.reference) if each and not isinstance(each, Raster)
    ]:
        program += LIBRARIES + Need(resident=sum(each.memory for each in vectors))
    if set(scene.origin.drivers) & {"netCDF", "HDF5", "Zarr"}:
        program += _CUBE_READER
    return program + block_need(scene.reader) + Need.in_turn(loading_need(scene), working)
