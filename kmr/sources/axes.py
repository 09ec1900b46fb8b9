"""Which of an array's three axes hold the bands, the rows and the columns."""

import re
from collections.abc import Sequence

from kmr.errors import InputError

_NAMES = {
    "band": r".*band.*|wave.*|wvl|wl|lambda|chan.*|spec.*|freq.*|time|t|date|z|level|layer.*|depth",
    "y": r"y|y_?dim.*|r?lat.*|.*rows?|.*lines?|.*scans?|(down|along)_?track.*|north.*|height|[nj]y?|nj",
    "x": r"x|x_?dim.*|r?lon.*|.*col(umn)?s?|.*samples?|.*pixels?.*|a?cross_?track.*|east.*|width|nx|n?i",
}


def axis_order(axes: str) -> tuple[int, ...]:
    """From `--axes`, such as y,x,band: the places of the bands, the rows and the columns."""
    return tuple(map(axes.split(",").index, _NAMES))


def settle_axes(
    name: str, shape: Sequence[int], dimensions: Sequence[str | None], wavelengths: set[int]
) -> tuple[int, ...]:
    """As `axis_order`, from the dimensions' names, or else from the lengths of the file's wavelength variables."""
    roles = [role_of(dimension) for dimension in dimensions]
    known = {role: roles.index(role) for role in _NAMES if roles.count(role) == 1}
    free = [axis for axis in range(3) if axis not in known.values()]
    spectral = [axis for axis in free if shape[axis] in wavelengths]
    if "band" not in known and len(spectral) == 1:
        known["band"] = free.pop(free.index(spectral[0]))
    if "band" not in known and len(free) > 1:
        raise unsettled(name, shape)
    return tuple(known[role] if role in known else free.pop(0) for role in _NAMES)


def unsettled(name: str, shape: Sequence[int]) -> InputError:
    return InputError(
        f"{name} is {' x '.join(map(str, shape))}, and nothing says which axis holds the bands: "
        "give their order, such as --axes y,x,band or --axes band,y,x"
    )


def role_of(dimension: str | None) -> str | None:
    # Columns come first, since `pixels_per_line` also ends like a name for rows.
    return next((role for role in ("band", "x", "y") if re.fullmatch(_NAMES[role], (dimension or "").lower())), None)
