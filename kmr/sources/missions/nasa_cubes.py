"""EMIT, PACE and AVIRIS-3, whose files keep to CF and need only be recognised."""

import re
from typing import TYPE_CHECKING

from kmr.sources.missions.mission import Mission

if TYPE_CHECKING:
    from kmr.sources.formats.containers import Container


class NasaCubes(Mission):
    def as_cf(self, container: "Container") -> str | None:
        facts = container.attributes.get("", {})
        stated = " ".join(str(facts.get(key, "")) for key in ("instrument", "sensor", "platform", "title"))
        return found[0] if (found := re.search(r"EMIT|PACE|\bOCI\b|AVIRIS[- ]?\w*", stated)) else None
