"""The edits that are made to a legend by hand, as they are typed."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from kmr.errors import UsageError
from kmr.model.legend import clean_name
from kmr.model.palette import Colour, from_hex
from kmr.naming.draft import Draft
from kmr.parsing import parse_ranges, whole_number

T = TypeVar("T")
MOST_PARTS = 250
_FORMS = {"name": "1=water", "join": "3,4=crop", "color": "water=#2b6cb0", "split": "5:3"}


@dataclass(frozen=True)
class Edits:
    """A selector is a class's number or name."""

    names: list[tuple[str, str]]
    joins: list[tuple[list[str], str | None]]
    colours: list[tuple[str, Colour]]
    splits: list[tuple[str, int]]

    @classmethod
    def parse(cls, name: Any = None, join: Any = None, color: Any = None, split: Any = None) -> "Edits":
        """Each is text as on the command line, a list of such, or a mapping from selectors."""
        joins = _pairs("join", join, "(.+?)(?:=(.*))?", lambda name: None if name is None else clean_name(name))
        return cls(
            _pairs("name", name, "(.+?)=(.*)", clean_name),
            [(_members(selectors), name) for selectors, name in joins],
            _pairs("color", color, "(.+)=(.*)", from_hex),
            _pairs("split", split, "(.+):(.*)", lambda parts: whole_number("split", parts, 2, MOST_PARTS)),
        )

    def apply(self, draft: Draft) -> None:
        """All but the splits."""
        changes: list[tuple[list[int], str | None]] = [(draft.find(selector), name) for selector, name in self.names]
        changes += [([index for each in members for index in draft.find(each)], name) for members, name in self.joins]
        given: dict[int, str] = {}
        for indexes, name in changes:
            for index in indexes if name else ():
                if name and given.setdefault(index, name) != name:
                    raise UsageError(f"class {index + 1} is given two names, {given[index]!r} and {name!r}")
                draft.name(index, given[index])
        for indexes, name in changes:
            if not name:
                draft.join(indexes)
        for selector, colour in self.colours:
            draft.paint(draft.find(selector, prefers_present=True)[0], colour)


def _pairs(option: str, given: Any, pattern: str, convert: Callable[[Any], T]) -> list[tuple[str, T]]:
    if isinstance(given, Mapping):
        pairs = [
            (",".join(map(str, key)) if isinstance(key, tuple) else str(key), value) for key, value in given.items()
        ]
    else:
        texts = [given] if isinstance(given, str) else list(given or ())
        matches = [re.fullmatch(pattern, str(text), re.DOTALL) for text in texts]
        if None in matches:
            raise UsageError(f"--{option} takes a form such as {_FORMS[option]}, not {texts[matches.index(None)]!r}")
        pairs = [(match[1], match[2]) for match in matches if match]
    try:
        return [(" ".join(selector.split()), convert(value)) for selector, value in pairs]
    except UsageError:
        raise
    except ValueError as error:
        raise UsageError(f"--{option}: {error}") from error


def _members(text: str) -> list[str]:
    """Such as `3,4`, `3..6` or `oak,pine`."""
    is_numeric = re.fullmatch(r"[\d,;.\s-]+", text)
    members = (
        list(map(str, parse_ranges("join", text, 10**5))) if is_numeric else [each.strip() for each in text.split(",")]
    )
    if len(members) < 2:
        raise UsageError(f"--join takes two or more classes, such as {_FORMS['join']}, not {text!r}")
    return members
