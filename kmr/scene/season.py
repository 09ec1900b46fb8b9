"""A season: the periods into which a series' dates fall."""

import datetime
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from kmr.errors import InputError
from kmr.options import Options

Date = datetime.date


@dataclass(frozen=True)
class Season:
    """A series' scene has the bands of its first period, then those of its second, and so on."""

    start: Date
    period: str
    """`month`, `all`, or a number of days such as `16d`."""
    count: int
    """Of periods."""
    bands: tuple[int, ...] = ()
    """Those of one date that each period has, from 0."""
    band_count: int = 0
    """How many bands a date has in all."""
    dates: tuple[Date, ...] = ()
    """Of the observations. A model keeps none."""

    @classmethod
    def of(cls, dates: Sequence[Date], options: Options, like: "Season | None") -> "Season":
        """The periods that the options ask for. Those of a model, or of a fit's first series, move to these dates."""
        start, end = (Date.fromisoformat(each) if each else None for each in (options.start, options.end))
        within = [date for date in dates if (start or date) <= date <= (end or date)]
        if not within:
            raise InputError(f"no date is within --start and --end: the series runs from {min(dates)} to {max(dates)}")
        if not like or like.period == "all":
            season = cls(start or min(within), like.period if like else options.period or "month", 1)
            season = replace(season, count=season.index_of(end or max(within)) + 1)
            return season if start or season.period != "month" else replace(season, start=season.start.replace(day=1))
        years = range(min(within).year - 1, max(within).year + 1)
        starts = [start] if start else [_in_year(like.start, year) for year in years]
        seasons = (cls(each, like.period, like.count) for each in starts)
        season = max(seasons, key=lambda each: sum(map(each.holds, within)))
        if not any(map(season.holds, within)):
            raise InputError(f"no date is within the model's season, from {like.start:%d %B}: move it with --start")
        return season

    def index_of(self, date: Date) -> int:
        if self.period == "month":
            return 12 * (date.year - self.start.year) + date.month - self.start.month
        return 0 if self.period == "all" else (date - self.start).days // int(self.period.removesuffix("d"))

    def holds(self, date: Date) -> bool:
        return date >= self.start and self.index_of(date) < self.count

    @property
    def labels(self) -> list[str]:
        """For each period: its month, or its first day."""
        if self.period == "month":
            months = (divmod(12 * self.start.year + self.start.month - 1 + n, 12) for n in range(self.count))
            return [f"{year}-{month + 1:02}" for year, month in months]
        days = 0 if self.period == "all" else int(self.period.removesuffix("d"))
        return [(self.start + datetime.timedelta(n * days)).isoformat() for n in range(self.count)]

    @property
    def dates_by_period(self) -> list[int]:
        """How many days of each period have an observation."""
        indexes = [self.index_of(date) for date in set(self.dates)]
        return [indexes.count(index) for index in range(self.count)]

    def describe(self) -> dict[str, Any]:
        dates = [date.isoformat() for date in sorted(set(self.dates))]
        return {"start": self.start.isoformat(), "period": self.period, "periods": self.labels, "dates": dates}

    def blurred(self, wanted: int) -> int:
        """The most bands, up to `wanted` if it can be, that blurring leaves without mixing two of a date's bands.

        It takes the bands in the order of `by_band`, so neighbouring periods are what is averaged.
        """
        each = max(1, wanted // len(self.bands))
        return len(self.bands) * max(runs for runs in range(1, each + 1) if not self.count % runs)

    @property
    def by_band(self) -> tuple[int, ...]:
        """The scene's bands, with all periods of one band together."""
        return tuple(period * len(self.bands) + n for n in range(len(self.bands)) for period in range(self.count))


def _in_year(date: Date, year: int) -> Date:
    return Date(year, date.month, min(date.day, 28) if date.month == 2 else date.day)
