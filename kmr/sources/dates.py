"""The dates in the names of files and folders."""

import contextlib
import datetime
import os
import re
from collections.abc import Iterator, Sequence

from kmr.errors import InputError

_MONTHS = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTH_NAMES = "|".join([*_MONTHS, "sept", *(name[:3] for name in _MONTHS)])
_YEAR, _NAMED, _GAP = (
    r"(?P<year>(?:19[7-9]|20\d)\d)",
    rf"(?<![a-z])(?P<month>{_MONTH_NAMES})(?![a-z])",
    r"[-_./, ]{0,2}",
)
_FORMS = (
    rf"{_YEAR}[-_./]?(?P<month>[01]\d)[-_./]?(?P<day>[0-3]\d)(?:\d{{4}}|\d{{6}})?",
    rf"{_YEAR}([-./])(?P<month>\d\d?)\2(?P<day>\d\d?)",
    rf"(?P<first>\d\d?)([-_./])(?P<second>\d\d?)\2{_YEAR}",
    rf"(?P<day>\d\d?){_GAP}{_NAMED}{_GAP}{_YEAR}",
    rf"{_NAMED}{_GAP}(?P<day>\d\d?)[-_., ]+{_YEAR}",
    rf"{_YEAR}{_GAP}{_NAMED}{_GAP}(?P<day>\d\d?)",
    rf"(?:(?<=\.)|(?<=\.A)|(?<=doy)){_YEAR}(?P<ordinal>[0-3]\d\d)",  # As HLS and MODIS count the days.
    rf"(?P<first>[0-3]\d)(?P<second>[0-3]\d){_YEAR}",
    rf"{_YEAR}[-_/](?P<month>[01]\d)",
    rf"{_NAMED}{_GAP}{_YEAR}",
    rf"{_YEAR}{_GAP}{_NAMED}",
    _YEAR,
)
"""Days come first, then months, and last a bare year, which may as well be any number."""


def dates_in(names: Sequence[str]) -> list[str | None]:
    """For each name, its date in ISO's form: a day, a month or a year.

    Whether 02-09-2023 is in September follows from the other names, such as 15-03-2023. If it does not, it is refused.
    """
    readings = [_readings(name) for name in names]
    orders = {next(iter(each)) for each in readings if len(each) == 1} - {""}
    dates = []
    for name, found in zip(names, readings, strict=True):
        if len(set(found.values())) > 1 and len(orders) != 1:
            raise InputError(f"the date of {name} may be {' or '.join(found.values())}: name it as YYYY-MM-DD")
        dates.append(next(iter(found.values()), None) if len(set(found.values())) < 2 else found[min(orders)])
    return dates


def date_in(name: str) -> str | None:
    return dates_in([name])[0]


def _readings(name: str) -> dict[str, str]:
    """The most exact date in a path, and of those the nearest its end. Its key is what comes first, if that is open."""
    base = os.path.basename(name)
    for form in _FORMS:
        pattern = re.compile(rf"(?<!\d){form}(?!\d)", re.IGNORECASE)
        for match in (*pattern.finditer(base), *reversed(list(pattern.finditer(name)))):
            if found := dict(_valid(match.groupdict())):
                return found
    return {}


def _valid(parts: dict[str, str]) -> Iterator[tuple[str, str]]:
    year, orders = int(parts["year"]), {"": (parts.get("month"), parts.get("day"))}
    if year > datetime.date.today().year + 1:
        return
    if "first" in parts:
        orders = {"day": (parts["second"], parts["first"]), "month": (parts["first"], parts["second"])}
    if "ordinal" in parts:
        date = datetime.date(year, 1, 1) + datetime.timedelta(int(parts["ordinal"]) - 1)
        yield from [("", date.isoformat())] if date.year == year else []
        return
    for order, (month, day) in orders.items():
        if month and month.isalpha():
            month = str(1 + [name[:3] for name in _MONTHS].index(month[:3].lower()))
        with contextlib.suppress(ValueError):
            date = datetime.date(year, int(month or 1), int(day or 1))
            yield order, date.isoformat()[: 10 if day else 7 if month else 4]
