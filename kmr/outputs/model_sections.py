"""The optional sections of a model's JSON, each written and read back."""

from typing import Any

from kmr.method.projection import Projection
from kmr.outputs.model_fields import LARGEST, Fields


def write_projection(projection: Projection) -> dict[str, Any]:
    return {"origin": projection.origin.tolist(), "axes": projection.axes.tolist()}


def read_projection(section: dict[str, Any], bands: int) -> Projection:
    fields = Fields(section)
    return Projection(fields.numbers("origin", (bands,), -LARGEST, LARGEST), fields.rows("axes", bands))
