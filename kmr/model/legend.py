"""The names and colours of classes, the same in every output."""

import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kmr.arrays import Array
from kmr.model.palette import NODATA, REJECT, Colour, distinct_colours

LONGEST_NAME = 200


class Entry(NamedTuple):
    """One class of a model."""

    clusters: tuple[int, ...]
    """Those that it is made of, from 0."""
    name: str | None = None
    colour: Colour | None = None
    """None leaves it to kmr."""


@dataclass(frozen=True)
class Legend:
    """Both tuples go by a pixel's value: nodata, the classes, reject."""

    names: tuple[str, ...]
    colours: tuple[Colour, ...]
    is_named: bool = False

    @classmethod
    def of(cls, names: list[str | None], colours: list[Colour]) -> "Legend":
        shown = (name or f"class {number}" for number, name in enumerate(names, 1))
        return cls(("nodata", *shown, "reject"), (NODATA, *colours, REJECT), any(names))

    @classmethod
    def plain(cls, classes: int) -> "Legend":
        return cls.of([None] * classes, distinct_colours(classes))

    @property
    def classes(self) -> int:
        return len(self.names) - 2

    @property
    def rgba(self) -> Array:
        """A row for each value. Nodata is transparent."""
        return np.array([(*colour, 255 if value else 0) for value, colour in enumerate(self.colours)], np.uint8)


def clean_name(text: object) -> str:
    """On one line. Raises ValueError."""
    name = " ".join(unicodedata.normalize("NFC", text).split()) if isinstance(text, str) else ""
    if not 0 < len(name) <= LONGEST_NAME or any(unicodedata.category(char) in ("Cc", "Cs", "Cn") for char in name):
        raise ValueError(f"{text!r:.40} is no name: one needs 1 to {LONGEST_NAME} printable characters")
    if name.casefold() in ("nodata", "reject"):
        raise ValueError(f"{name!r} is the name of a value that every map has: choose another")
    return name


def joined_by_name(entries: Iterable[Entry]) -> tuple[Entry, ...]:
    """Entries of one name, in any letter case, become the first of them. Raises ValueError."""
    found: dict[object, Entry] = {}
    for entry in entries:
        key = entry.name.casefold() if entry.name else entry.clusters
        first = found.get(key, entry._replace(clusters=()))
        if first.colour and entry.colour and first.colour != entry.colour:
            raise ValueError(f"{entry.name!r} has two colours: give it one")
        found[key] = Entry(tuple(sorted(first.clusters + entry.clusters)), first.name, first.colour or entry.colour)
    return tuple(found.values())
