"""Segment multispectral and hyperspectral rasters by K-Means Re-clustering."""

import importlib
from typing import TYPE_CHECKING, Any

from kmr.errors import InputError, KmrError, OutputError, UsageError
from kmr.version import __version__

if TYPE_CHECKING:
    from kmr.api import apply, change, fit, info, legend, report, segment, view
    from kmr.evaluation import disparity, evaluate, sample
    from kmr.model.model import Model
    from kmr.pipeline.result import Result

# Loaded on first use, so that `kmr --help` need not wait for NumPy and GDAL.
_HOMES = dict.fromkeys(["apply", "change", "fit", "info", "legend", "report", "segment", "view"], "kmr.api")
_HOMES |= dict.fromkeys(["disparity", "evaluate", "sample"], "kmr.evaluation")
_HOMES |= {"Model": "kmr.model.model", "Result": "kmr.pipeline.result"}
__all__ = [
    "InputError",
    "KmrError",
    "Model",
    "OutputError",
    "Result",
    "UsageError",
    "__version__",
    "apply",
    "change",
    "disparity",
    "evaluate",
    "fit",
    "info",
    "legend",
    "report",
    "sample",
    "segment",
    "view",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'kmr' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
