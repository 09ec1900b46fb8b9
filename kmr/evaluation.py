"""Score a region map against edge maps or labels, or a class map against references, and draw points for that."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from kmr.arrays import Array
from kmr.engine.memory import megabytes
from kmr.errors import InputError, UsageError, require_extra
from kmr.files.publish import single_file
from kmr.measures.covering import covering
from kmr.measures.disparity import Outline, agreement, match
from kmr.options import DEFAULT_SAMPLE, DEFAULT_TOLERANCE, MAX_SAMPLE, MAX_TOLERANCE, Resources
from kmr.outputs.match_picture import draw_match, save_match
from kmr.parsing import real_number, whole_number
from kmr.pipeline.result import Result
from kmr.platform.limits import available_memory
from kmr.reference.boundaries import BYTES_PER_PIXEL, describe_references, read_labels, read_reference
from kmr.settings import PathLike, RasterLike, VectorLike
from kmr.sources.opening import open_raster
from kmr.sources.source import Raster


def evaluate(
    regions: RasterLike | Result,
    edges: RasterLike | Sequence[RasterLike] | None = None,
    labels: RasterLike | VectorLike | None = None,
    *,
    reference: RasterLike | VectorLike | None = None,
    field: str | None = None,
    tolerance: float = DEFAULT_TOLERANCE,
    unlabelled: float | None = None,
    picture: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """Disparity and its counts for each reference, their mean, and with `labels` the agreement and object scores.

    Sparse labels, whose patches seldom touch, trace no edges. Their disparity is None.
    With `reference`, it returns a class map's thematic accuracy in place of all that.

    Args:
        regions: A region map, in which 0 is nodata. Each map is a path, an open dataset or an array.
            With `reference` it is a class map. A `Result` stands for either.
        edges: One or more maps whose non-zero pixels are edges.
        labels: In place of `edges`: a label map or a file of polygons, whose boundaries are the edges.
        reference: In place of both: labelled points or polygons, or a raster of labels, on any grid and in any CRS.
        field: The column of `reference` that holds the labels.
        tolerance: How many pixels apart a boundary and an edge may be.
        unlabelled: The label that marks pixels with no label.
        picture: A PNG in which to draw matched and missed boundaries.
        overwrite: Replace an existing picture.
        threads, memory: As for `segment`.
    """
    resources = Resources(threads=threads, memory=memory)  # type: ignore[arg-type]
    if reference is not None:
        from kmr.pipeline.assessing import assess

        if _any_given(edges) or labels is not None or picture is not None or tolerance != DEFAULT_TOLERANCE:
            raise UsageError("--edges, --labels, --tolerance and --picture are for regions: drop them or --reference")
        return assess(regions, reference, field, unlabelled, resources)
    if field is not None:
        raise UsageError("--field has no effect without --reference")
    tolerance = real_number("tolerance", tolerance, 0, MAX_TOLERANCE)
    if labels is None and not _any_given(edges):
        raise UsageError("give --edges, --labels or --reference to compare with")
    if picture is not None and Path(picture).suffix.lower() != ".png":
        raise UsageError("--picture writes a PNG, so its name must end in .png")
    if picture is not None:
        require_extra("plot", "--picture")
    scene = regions.as_raster("regions") if isinstance(regions, Result) else open_raster(regions)
    return _score_regions(scene, edges, labels, tolerance, unlabelled, picture, overwrite, resources)


def _score_regions(
    scene: Raster,
    edges: Any,
    labels: Any,
    tolerance: float,
    unlabelled: float | None,
    picture: PathLike | None,
    overwrite: bool,
    resources: Resources,
) -> dict[str, Any]:
    described = describe_references(scene, edges, labels, resources)
    if (needed := scene.grid.size * BYTES_PER_PIXEL) > (resources.memory or available_memory()):
        raise InputError(f"comparing {scene.name} needs {megabytes(needed)} of memory: evaluate a part of it")
    ids, valid = read_labels(scene, 0)
    if not valid.any():
        raise InputError(f"{scene.name} has no region: every pixel is 0 or nodata")
    outline, scores, agreed = Outline.of_map(ids, valid), [], {}
    drawing = outline.ignored.astype(np.uint8)
    for source, holds_labels in described:
        reference = read_reference(source, holds_labels, unlabelled)
        matched = match(outline, reference.outline, tolerance)
        scores.append({"reference": source.name, **matched.counts()})
        if reference.is_sparse(outline):
            scores[-1]["disparity"] = None
        if picture is not None:
            draw_match(drawing, matched)
        if reference.labels:
            both = valid & reference.labels[1]
            if not both.any():
                raise InputError(f"{source.name} labels none of the pixels of {scene.name}")
            del matched
            agreed = agreement(ids[both], reference.labels[0][both]) | covering(ids, valid, *reference.labels)
    mean = None if scores[0]["disparity"] is None else sum(score["disparity"] for score in scores) / len(scores)
    if picture is not None:
        _save_picture(Path(picture), overwrite, drawing, [scene, *(source for source, _ in described)], mean, tolerance)
    leading = {**agreed, "disparity": mean} if mean is None else {"disparity": mean, **agreed}
    return {**leading, "tolerance": tolerance, "valid_pixels": int(valid.sum()), "references": scores}


def _save_picture(
    path: Path, overwrite: bool, drawing: Array, sources: list[Raster], mean: float | None, tolerance: float
) -> None:
    """`sources` are the region map and then its references."""
    ours, *theirs = (os.path.basename(source.name) for source in sources)
    score = "no disparity" if mean is None else f"disparity {mean:.3f} within {tolerance:g} pixels"
    with single_file(path, overwrite, [file for source in sources for file in source.files]) as draft:
        save_match(draft, drawing, f"{ours} against {', '.join(theirs)}: {score}")


def disparity(
    regions: RasterLike,
    edges: RasterLike | Sequence[RasterLike] | None = None,
    labels: RasterLike | None = None,
    *,
    tolerance: float = DEFAULT_TOLERANCE,
) -> float:
    """From 0, where every boundary and edge has its match, to 1, where none has. The arguments are `evaluate`'s."""
    if (mean := evaluate(regions, edges, labels, tolerance=tolerance)["disparity"]) is None:
        raise InputError("the labelled patches seldom touch, so they trace no edges: see evaluate's agreement scores")
    return mean


def _any_given(edges: Any) -> bool:
    return edges is not None and not (isinstance(edges, list | tuple) and not edges)


def sample(
    classes: RasterLike | Result,
    out: PathLike | None = None,
    *,
    n: int = DEFAULT_SAMPLE,
    seed: int = 0,
    overwrite: bool = False,
    threads: int | None = None,
    memory: int | str | None = None,
) -> dict[str, Any]:
    """Draw `n` random points from a class map, with enough in its rare classes. Once labelled, they are a `reference`.

    Args:
        classes: A class map as `evaluate` takes it.
        out: A .csv or .gpkg file to write them to.
        seed, overwrite, threads, memory: As for `segment`.
    """
    from kmr.pipeline.sampling import draw_sample

    resources = Resources(threads=threads, memory=memory)  # type: ignore[arg-type]
    count, seed = whole_number("n", n, 1, MAX_SAMPLE), whole_number("seed", seed, 0)
    return draw_sample(classes, None if out is None else Path(out), count, seed, resources, overwrite)
