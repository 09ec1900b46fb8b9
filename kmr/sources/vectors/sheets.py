"""Find the coordinates in a CSV or a spreadsheet, as people lay them out. GDAL cuts the text into cells."""

import contextlib
import itertools
import re
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely

from kmr.arrays import Array
from kmr.errors import InputError
from kmr.sources.tables import IS_MISSING, SUMMING_WORDS, read_number
from kmr.sources.vectors.layers import Layer

NO_HEADING = "needs a heading with columns x and y in the map's CRS, or lon and lat, or a geometry in WKT"
_MOST_TITLE_ROWS, _SPARE_COLUMNS = 100, 2
_LAST_ROW = "#end"
"""Added to a CSV. If it does not arrive, GDAL has stopped early, which it does without an error."""
_SEPARATORS = {"\t": "TAB", ";": "SEMICOLON", ",": "COMMA", "|": "PIPE", " ": "SPACE"}
_QUALIFIER = (
    r"(?:point|coord(?:inate)?s?|utm|gps|dd|deg(?:rees)?|decimal|wgs(?:19)?84|m|cent(?:roid|er|re)|map|plot|site)"
)
_GEOMETRY = re.compile(r"\{|(MULTI)?(POINT|POLYGON|LINESTRING|GEOMETRYCOLLECTION)\b", re.IGNORECASE)
_LOCATIONS = [
    ("EPSG:4326", ("lon|long|lng|longitude", "lat|latitude")),
    (None, ("x|east|easting|utme", "y|north|northing|utmn")),
    (None, ("wkt|geom|geometry|thegeom|wktgeom|geo",)),
]
"""In order of preference: a CRS, where None is not stated, and the names of the columns."""


@dataclass(frozen=True)
class Sheet:
    layer: Layer
    heading: list[str]
    first_row: int
    """Of those below the heading, from 0."""
    columns: tuple[int, ...]
    """Those of x and y, or that of a geometry as text."""
    crs: str | None
    fields: list[str]
    """The names of the columns that say nothing of where a row lies."""

    @classmethod
    def of(cls, layer: Layer) -> "Sheet | None":
        """None if no row near the top names coordinates."""
        top = [column[:_MOST_TITLE_ROWS].to_pylist() for column in next(layer.batches(), [])]
        for number, row in enumerate(zip(*top, strict=True), 1):
            heading = [str(cell or "").strip() for cell in row]
            if found := _locations(heading):
                taken = {column for _, columns in found for column in columns}
                fields = [name for column, name in enumerate(heading) if name and column not in taken]
                # Beside polygons, x and y are only their centroids.
                has_polygons = any("polygon" in str(cell)[:30].lower() for cell in top[found[-1][1][0]])
                crs, columns = found[-1] if has_polygons else found[0]
                return cls(layer, heading, number, columns, crs, fields)
        return None

    def read(self, name: str, field: str | None) -> Iterator[tuple[Array, list]]:
        """Some rows at a time: their geometries, with None where a row has no coordinates, and their `field`."""
        width, start = len(self.heading) - _SPARE_COLUMNS, 0
        is_text, last = not self.layer.name, None
        for batch in self.layer.batches():
            rows = enumerate(zip(*(column.to_pylist() for column in batch), strict=True), start + 1)
            kept = [(line, row) for line, row in rows if line > self.first_row and self._is_feature(row)]
            start += len(batch[0])
            last = batch[0][-1].as_py()
            if long := [line for line, row in kept if is_text and any(row[width:])]:
                raise InputError(
                    f"{name}, line {long[0]}, has more cells than the heading: quote any that holds a comma"
                )
            cells = [[(row[column] or "").strip() for _, row in kept] for column in self.columns]
            lines = [line for line, _ in kept]
            shapes = self._points(name, lines, *cells) if len(cells) == 2 else _parsed(name, lines, *cells)
            label = self.heading.index(field) if field else 0
            yield shapes, [row[label] for _, row in kept]
        if is_text and last != _LAST_ROW:
            raise InputError(f"{name}, line {start}, opens a quote that is never closed")

    def attributes(self) -> dict[str, list]:
        """The cells of each field, as text."""
        rows = (
            row for batch in self.layer.batches() for row in zip(*(each.to_pylist() for each in batch), strict=True)
        )
        kept = list(filter(self._is_feature, itertools.islice(rows, self.first_row, None)))
        return {field: [row[self.heading.index(field)] for row in kept] for field in self.fields}

    def _is_feature(self, row: tuple) -> bool:
        """Blank rows, comments, footnotes, totals and repeats of the heading are not."""
        place = (row[self.columns[0]] or "").strip()
        if place.lstrip("-")[:1].isdigit() or _GEOMETRY.match(place):
            return True
        first, *others = ((cell or "").strip() for cell in row)
        is_comment = first.startswith("#") and not IS_MISSING.fullmatch(first)
        is_heading = place == self.heading[self.columns[0]]
        return any(others) and not (is_comment or is_heading or SUMMING_WORDS.fullmatch(first))

    def _points(self, name: str, lines: list[int], xs: list[str], ys: list[str]) -> Array:
        try:
            points = np.array([xs, ys], np.float64).T
        except ValueError:
            points = np.full((len(lines), 2), np.nan)
        for row in np.flatnonzero(~np.isfinite(points).all(axis=1)).tolist():
            if not (IS_MISSING.fullmatch(xs[row]) and IS_MISSING.fullmatch(ys[row])):
                # No angle has thousands, so there a comma is surely the decimal mark.
                cells = (cell.replace(",", ".") if self.crs else cell for cell in (xs[row], ys[row]))
                points[row] = [read_number(f"{name}, line {lines[row]}", cell, False) for cell in cells]
        if self.crs and len(wrong := np.flatnonzero((abs(points) > (360, 90)).any(axis=1))):
            raise InputError(f"{name}, line {lines[wrong[0]]}, holds no longitude and latitude in degrees")
        shapes = shapely.points(points)
        shapes[np.isnan(points[:, 0])] = None
        return shapes


def text_layer(text: str, stack: contextlib.ExitStack) -> Layer | None:
    """A CSV as rows of text, until `stack` closes. None if no separator makes a heading of one of its first lines."""
    top = text.split("\n", _MOST_TITLE_ROWS)[:_MOST_TITLE_ROWS]
    for line in top:
        bare = re.sub(r'"[^"]*"', "", line)
        mark = max("\t;,|", key=bare.count) if re.search(r"[\t;,|]| and ", bare) else " "
        if _locations(line.split(mark)):
            break
    else:
        return None
    # GDAL takes the width from the first line, drops any cells beyond it, and does not count blank lines.
    numbered = mark.join(f"c{column}" for column in range(bare.strip(" ").count(mark) + 1 + _SPARE_COLUMNS))
    body = re.sub(r"(?m)^ +| +$", "", text) if mark == " " else re.sub(r"(?m)^$", mark, text)
    path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kmr-")), "rows.csv")
    path.write_text(f"{numbered}\n{body}\n{_LAST_ROW}\n", encoding="utf-8", newline="")
    options = {"SEPARATOR": _SEPARATORS[mark], "HEADERS": "YES", "MERGE_SEPARATOR": str(mark == " ")}
    return Layer(str(path), None, options | {"MAX_LINE_SIZE": "-1"})


def _locations(heading: list[str]) -> list[tuple[str | None, tuple[int, ...]]]:
    """Each way in which a heading says where its rows lie. A unit may follow a name, in brackets."""
    keys = [re.sub(r"[(\[].*|[\W_]", "", name.lower()) for name in heading]

    def column(names: str) -> int:
        patterns = names, f"{_QUALIFIER}*(?:{names}){_QUALIFIER}*"
        return next((n for pattern in patterns for n, key in enumerate(keys) if re.fullmatch(pattern, key)), -1)

    found = [(crs, tuple(map(column, names))) for crs, names in _LOCATIONS]
    return [(crs, columns) for crs, columns in found if -1 not in columns]


def _parsed(name: str, lines: list[int], cells: list[str]) -> Array:
    """From WKT, or from GeoJSON as Earth Engine exports it."""
    texts = np.array(cells, object)
    is_json = np.array([cell.startswith("{") for cell in cells], bool)
    shapes = shapely.from_wkt(texts, on_invalid="fix")
    shapes[is_json] = shapely.from_geojson(texts[is_json], on_invalid="ignore")
    for line, cell in itertools.compress(zip(lines, cells, strict=True), shapely.is_missing(shapes)):
        if not IS_MISSING.fullmatch(cell):
            raise InputError(f"{name}, line {line}: {cell[:40]!r} is no geometry in WKT or GeoJSON")
    return shapes
