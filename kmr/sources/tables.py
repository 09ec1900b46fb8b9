"""Cells and numbers of a CSV as people and spreadsheets save it."""

import csv
import re
from collections.abc import Iterator

from kmr.errors import InputError

_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)([eE][+-]?\d+)?")
_RECORD = re.compile(r'(?:(?<![^,;\t\n])"(?:[^"]++|"")*+"(?=[,;\t\n])|[^\n])*+\n')
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")
MEANT_AS_NUMBER = re.compile(r"[+-]?([\d.,' \xa0]*\d\.?(e[+-]?\d+)?|nan|inf(inity)?|#?n/?a|#[\w/]+[!?])", re.IGNORECASE)
IS_MISSING = re.compile(r"|[-?]|[#<]?n/?a>?|nan|<?null>?", re.IGNORECASE)
"""As R, pandas, Excel and ArcGIS write a missing value."""
SUMMING_WORDS = re.compile(r"(grand )?(totals?|sums?|means?|averages?)\W*", re.IGNORECASE)


def split_rows(text: str) -> list[tuple[int, list[str]]]:
    """Each line's number and cells, but for blank lines and comments."""
    lines = [(number, line.strip(" ")) for number, line in _records(text) if line.strip(',;\t" ')]
    lines = [(number, line) for number, line in lines if not re.match(r'"?#(?!N/A|[A-Z/0]+[!?])', line)]
    numeric = [line for _, line in lines if re.search(r"\d", line)] or [line for _, line in lines]
    delimiter = next((mark for mark in "\t;|," if 2 * sum(mark in line for line in numeric) > len(numeric)), " ")
    readers = ((number, csv.reader([line], delimiter=delimiter, skipinitialspace=True)) for number, line in lines)
    return [(number, [cell.strip().replace("\N{MINUS SIGN}", "-") for cell in next(row)]) for number, row in readers]


def _records(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its number. A quoted cell may go on over several, which are then one."""
    number = 1
    for match in _RECORD.finditer(text + "\n"):
        yield number, match[0][:-1].replace("\n", " ")
        number += match[0].count("\n")


def read_number(where: str, cell: str, has_commas: bool) -> float:
    if not _NUMBER.fullmatch(cell := cell.replace("\N{MINUS SIGN}", "-")):
        raise InputError(f"{where}: {cell[:40]!r} is not a plain, finite number" if cell else f"{where} lacks a value")
    if _GROUPED.fullmatch(cell) or (has_commas and "." in cell):
        raise InputError(f"{where}: the decimal mark in {cell!r} is unclear: use points, and no thousands separators")
    return float(cell.replace(",", "."))
