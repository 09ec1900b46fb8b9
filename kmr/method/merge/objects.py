"""`--merge` and `--levels`: merge seeds into objects. docs/internals/algorithms.md tells it in words."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from kmr.arrays import Array
from kmr.engine.blocks import Block, Blocks
from kmr.engine.memory import Require
from kmr.method.classifier import Classifier
from kmr.method.grow import IDS, LEVELS, Regions
from kmr.method.merge.coordinates import Coordinates
from kmr.method.merge.ladder import LOWEST_RUNG, RUNGS_PER_DOUBLING, RegionGraph
from kmr.method.merge.seeds import Seeding, find_seeds
from kmr.options import Options

_FIRST_SHARED_RUNG = -7
_GAUGING_RUNG = -4
"""Where the size of the scene's objects is gauged."""
_USUAL_SIZE, _SIZE_RATIO_PER_RUNG, _MOST_SHIFT = 500, 2, 3
"""Large objects hide stronger variation than small ones, so their scenes are merged up to three rungs further."""


def merge_objects(
    blocks: Blocks, classifier: Classifier, valid: int, options: Options, min_size: int, require: Require
) -> Regions:
    """`valid` counts the pixels, and `min_size` is in pixels."""
    stops = [round(RUNGS_PER_DOUBLING * math.log2(options.merge_scale * level)) for level in options.levels or (1,)]
    is_auto = options.merge == "auto"
    seeding = Seeding(
        Coordinates.fit(blocks, classifier.features, classifier.centers, valid),
        options.connectivity,
        spared_class=classifier.classes + 1 if options.keep_rejects else None,
        from_basins=is_auto,
        next_rung=max(LOWEST_RUNG, min(_FIRST_SHARED_RUNG, stops[0] - _MOST_SHIFT + 1)) if is_auto else LOWEST_RUNG,
    )
    graph, firsts, ids = find_seeds(blocks, seeding, require)
    if isinstance(options.merge, int):
        finest, *coarser = [_merge_down_to(graph, options.merge, min_size)[ids]]
    else:
        finest, *coarser = [level[ids] for level in _merge_up_to(graph, seeding.next_rung, stops, min_size)]
    spans = itertools.pairwise(firsts)
    blocks.apply(_give_ids, each=([level[first:stop] for level in (finest, *coarser)] for first, stop in spans))
    return Regions(blocks, np.maximum.accumulate(finest)[firsts - 1].astype(np.int64) + 1)


def _merge_down_to(graph: RegionGraph, count: int, min_size: int) -> Array:
    rounds, rung = [graph.absorb(min_size)], LOWEST_RUNG
    while graph.count > count and graph.contacts:
        rounds.append(graph.climb(rung, graph.count - count))
        rung += 1
    return _through(rounds)


def _merge_up_to(graph: RegionGraph, first: int, stops: Sequence[int], min_size: int) -> list[Array]:
    """Each region's ID at each of the rungs `stops`, once those are shifted to suit the scene."""
    rounds: list[Array] = []
    shift, earliest = None, max(first - 1, stops[0] - _MOST_SHIFT)
    for rung in itertools.count(first - 1):
        rounds.append(graph.climb(rung) if rung >= first else graph.unmerged().parents)
        if rung == earliest:
            rounds[-1] = graph.absorb(min_size)[rounds[-1]]
        if rung == _GAUGING_RUNG:
            shift = _shift(graph.sizes[1:])
        if shift is not None and rung >= stops[-1] + shift:
            break
    return [_through(rounds[: max(stop + (shift or 0), earliest) - first + 2]) for stop in stops]


def _shift(sizes: Array) -> int:
    """From the size of a typical pixel's region. A sea counts for no more than a very large field."""
    rungs = (np.log(sizes / _USUAL_SIZE) / math.log(_SIZE_RATIO_PER_RUNG)).clip(-_MOST_SHIFT - 1, _MOST_SHIFT + 1)
    return max(-_MOST_SHIFT, min(_MOST_SHIFT, round(float(np.average(rungs, weights=sizes)))))


def _through(rounds: Sequence[Array]) -> Array:
    """From the IDs before the first round to those after the last."""
    ids = rounds[-1]
    for earlier in rounds[-2::-1]:
        ids = ids[earlier]
    return ids


def _give_ids(block: Block, levels: list[Array]) -> None:
    """`levels` has an ID for each of the block's seeds."""
    by_piece = np.pad(levels, ((0, 0), (1, 0)))[:, block.get(IDS)]
    block.put(IDS, by_piece[0].copy())
    if len(levels) > 1:
        block.put(LEVELS, np.ascontiguousarray(by_piece[1:]))
