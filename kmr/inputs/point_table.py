"""Read labelled points from a CSV."""

import re
from collections.abc import Callable

import numpy as np

from kmr.errors import InputError
from kmr.files.documents import read_text
from kmr.inputs.tables import read_number, split_rows
from kmr.inputs.vectors import Vectors

_COLUMNS = {  # By CRS, where None is the map's.
    "EPSG:4326": ("lon|long|lng|longitude", "lat|latitude"),
    None: ("x|east|easting", "y|north|northing"),
}


def read_points(path: str, choose_field: Callable[[list[str]], str]) -> Vectors:
    """Its heading names a longitude and a latitude, or an x and a y. Titles above that are passed over."""
    rows = split_rows(read_text(path))
    for start, (_, heading) in enumerate(rows[:100], 1):
        places = {crs: [_column(heading, pattern) for pattern in pair] for crs, pair in _COLUMNS.items()}
        if found := [(crs, pair) for crs, pair in places.items() if -1 not in pair]:
            rows, (crs, pair) = [row for row in rows[start:] if row[1] != heading], found[0]
            break
    else:
        raise InputError(f"{path} needs a heading with columns x and y in the map's CRS, or lon and lat")
    taken = {column for pair in places.values() for column in pair}
    label = heading.index(choose_field([name for column, name in enumerate(heading) if column not in taken and name]))
    points, labels = [], []
    for line, cells in rows:
        if any(cells[len(heading) :]):
            raise InputError(f"{path}, line {line}, has more cells than the heading: quote any that holds a comma")
        cells += [""] * (len(heading) - len(cells))
        points.append([read_number(f"{path}, line {line}", cells[column], False) for column in pair])
        if crs and (abs(points[-1][1]) > 90 or abs(points[-1][0]) > 360):
            raise InputError(f"{path}, line {line}, holds no longitude and latitude in degrees")
        labels.append(re.sub(r"^(\d+)[.,]0+$", r"\1", cells[label]))
    return Vectors(np.reshape(points, (-1, 2)), np.arange(len(points)), [], np.zeros(0, int), labels, crs, (path,))


def _column(heading: list[str], pattern: str) -> int:
    """A unit may follow the name, in brackets."""
    matches = (re.fullmatch(rf"({pattern})\s*([(\[].*)?", name, re.IGNORECASE) for name in heading)
    return next((column for column, match in enumerate(matches) if match), -1)
