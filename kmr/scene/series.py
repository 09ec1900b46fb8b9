"""`--series`: make one scene of the dates of a season."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from kmr.errors import InputError, listed
from kmr.options import MAX_BANDS
from kmr.scene.area import look_at
from kmr.scene.compositing import Observation, SeriesReader
from kmr.scene.dates import Dated, chunks_of, ground_of, leading, placed, require_like_units, scenes_of
from kmr.scene.matching import BandSet, Match
from kmr.scene.picture import false_colour, true_colour, wanted_bands
from kmr.scene.scene import Scene, candidate_bands
from kmr.scene.season import Date, Season
from kmr.scene.view import View
from kmr.sources.bands import Band
from kmr.sources.source import Origin


def make_series(origin: Origin, given: Sequence[Dated], view: View, like: Season | None) -> Scene:
    """`like` is the season of a model or of a fit's first series. `view.match` is then for its whole scene."""
    options = view.options
    season = Season.of([each.date for each in given], options, like)
    last = Date.fromisoformat(options.end) if options.end else Date.max
    dated = sorted(
        (each for each in given if season.holds(each.date) and each.date <= last), key=lambda each: each.date
    )
    match = _of_one_date(view.match, like) if view.match and like else view.match
    scenes = scenes_of(dated, view._replace(options=replace(options, preview=False, rgb=None), match=match))
    first = leading(scenes)
    require_like_units(scenes, first)
    ground = look_at(ground_of(scenes, first, origin), options.res, options.bounds, view.area)

    used = _used_bands(scenes)
    own = used[next(n for n, scene in enumerate(scenes) if scene is first)]
    if season.count * len(own) > MAX_BANDS:
        raise InputError(f"{season.count:,} periods make over {MAX_BANDS:,} bands: set --start, --end or --period")
    bands, dates = [first.bands[index] for index in own], []
    periods: list[list[Observation]] = [[] for _ in range(season.count)]
    days = [(each.date, (each.sources[0].origin.product or {}).get("platform") or "") for each in dated]
    for day, scene, its_bands in sorted(zip(days, scenes, used, strict=True), key=lambda each: each[0]):
        if tile := placed(scene, ground.grid):
            periods[season.index_of(day[0])].append(Observation.of(tile, its_bands, day, bands))
            dates.append(day[0])
    if not dates:
        raise InputError(f"no date of {origin.name} covers the area")
    season = replace(season, bands=own, band_count=len(first.bands), dates=tuple(dates))
    area = [mask.reader for mask in ground.masks]
    reader = SeriesReader(periods, bands, ground.grid, area, screens=options.clouds != "keep")
    reader.follow(*chunks_of(first, ground.grid))

    parts = [*(source.origin for each in given for source in each.sources), *(scene.origin for scene in scenes)]
    origin = ground.origin.including(*(part._replace(notes=()) for part in parts))
    origin = origin.noting(*_notes(season, scenes, len(given) - len(dates)))
    whole = _period_bands(bands, season, reader)
    chosen = season.by_band if options.blur_bands else None
    if view.match:
        chosen = view.match.used if like else tuple(range(len(whole)))
    shown = _shown(whole, season, options.rgb, origin.name) if options.preview else None
    return Scene(origin, whole, reader, chosen=chosen, shown=shown, finds_fill=False, season=season)


def _of_one_date(match: Match, season: Season) -> Match:
    """From the bands of a series' scene back to those of each of its dates."""

    def spread(values: list) -> list:
        by_band = dict(zip(season.bands, values, strict=False))
        return [by_band.get(band) for band in range(season.band_count)]

    about, suffix = match.band_set, f"_{season.labels[0]}"
    names = [re.sub(r"^band\d+$", "", (name or "").removesuffix(suffix)) or None for name in about.names]
    colours, wavelengths = spread(about.common_names), spread(about.wavelengths)
    band_set = BandSet(
        spread(names), colours, wavelengths, spread(about.scales), spread(about.offsets), [], about.level
    )
    return Match(band_set, season.bands, match.owner)


def _used_bands(scenes: Sequence[Scene]) -> list[tuple[int, ...]]:
    """For each date, its bands in the series' order. Unless they were asked for, none that any date marks as bad."""
    chosen = np.array([candidate_bands([scene]) for scene in scenes])
    goods = [[scene.bands[n].good is not False for n in own] for scene, own in zip(scenes, chosen, strict=True)]
    is_good = np.all(goods, axis=0)
    return list(map(tuple, (chosen if scenes[0].chosen or not is_good.any() else chosen[:, is_good]).tolist()))


def _period_bands(bands: Sequence[Band], season: Season, reader: SeriesReader) -> tuple[Band, ...]:
    """Named for their periods, such as B04_2023-05, unless the series is one composite."""
    plain = [replace(band, dtype=reader.dtypes[0], nodata=reader.nodata, invalid=None, opaque=None) for band in bands]
    plain = [replace(band, is_default=True, good=True) for band in plain]
    if season.period == "all":
        return tuple(plain)
    pairs = itertools.product(season.labels, zip(season.bands, plain, strict=True))
    return tuple(replace(band, name=f"{band.name or f'band{n + 1}'}_{label}") for label, (n, band) in pairs)


def _shown(bands: Sequence[Band], season: Season, wanted: Sequence[int | str] | None, name: str) -> tuple[int, ...]:
    """Those of the period with the most dates. With too few bands for that, three periods of the first band."""
    size, counts = len(season.bands), season.dates_by_period
    if wanted and all(isinstance(each, int) for each in wanted):
        return wanted_bands(wanted, bands, name)
    if size < 3 and not wanted:
        return tuple(size * int(share * season.count) for share in (0.25, 0.5, 0.75))
    best = max(range(season.count), key=lambda n: (counts[n], -abs(2 * n - season.count)))
    own = bands[:size]
    shown = wanted_bands(wanted, own, name) if wanted else true_colour(own, range(size)) or false_colour(range(size))
    return tuple(best * size + band for band in shown)


def _notes(season: Season, scenes: Sequence[Scene], idle: int) -> list[str]:
    """Of the dates' notes that differ only in the name of their mask, one is kept."""
    notes = list({note.rpartition(" is read as ")[2]: note for scene in scenes for note in scene.origin.notes}.values())
    days = sorted(set(season.dates))
    periods = "one composite" if season.period == "all" else f"{season.count} periods"
    notes.append(f"{len(days)} dates from {days[0]} to {days[-1]}, in {periods}")
    if idle:
        notes.append(f"{idle} of the scenes lie outside the season or the area, and are not used")
    if empty := [label for label, count in zip(season.labels, season.dates_by_period, strict=True) if not count]:
        notes.append(f"no date falls in {listed(empty, 6)}, so the values there are interpolated")
    return notes
