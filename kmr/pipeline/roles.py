"""Settle how much say each role among a scene's bands has."""

from collections.abc import Sequence

from kmr.errors import InputError
from kmr.method.say import Say
from kmr.options import Options
from kmr.scene.scene import Scene
from kmr.sources.bands import Role


def say_of(scene: Scene, bands: Sequence[int], options: Options) -> Say | None:
    """None if the bands have one role. A band whose role is unknown counts as reflective."""
    used = [scene.bands[band] for band in bands]
    roles = [str(Role.REFLECTIVE if band.role == Role.UNKNOWN else band.role) for band in used]
    weights = _weights(options.weights or (), list(dict.fromkeys(roles)), scene.name)
    if len(weights) == 1:
        return None
    is_joined = len(scene.origin.drivers) > 1 and not options.mosaic
    is_plain = not (is_joined or scene.origin.product or options.weights or any(band.is_computed for band in used))
    is_optical = tuple(role == Role.REFLECTIVE for role in roles)
    return Say(tuple(roles), tuple(weights[role] for role in roles), is_optical, is_plain)


def _weights(given: Sequence[str], roles: list[str], scene: str) -> dict[str, float]:
    pairs = [each.rpartition("=") for each in given]
    named = {
        role or own: float(weight) for (role, _, weight), own in zip(pairs, roles + [""] * len(pairs), strict=False)
    }
    is_short = bool(pairs) and not pairs[0][0] and len(pairs) < len(roles)
    if given and (is_short or len(roles) == 1 or not named.keys() <= set(roles)):
        raise InputError(
            f"--weights {','.join(given)} does not fit the roles of {scene}, which are: {', '.join(roles)}. "
            "--band-names says what each band is"
        )
    return dict.fromkeys(roles, 1.0) | named
