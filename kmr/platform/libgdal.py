"""The functions of GDAL's C API that rasterio does not wrap, from the copy of GDAL that rasterio has loaded."""

import functools
from ctypes import c_char_p, c_int, c_int64, c_size_t, c_uint64, c_void_p
from typing import Any

import rasterio._base

from kmr.platform.system import linked_gdal

_SIGNATURES = {
    "CPLErrorReset": (None,),
    "CPLGetLastErrorMsg": (c_char_p,),
    "CPLGetThreadLocalConfigOption": (c_char_p, c_char_p, c_char_p),
    "CPLSetThreadLocalConfigOption": (None, c_char_p, c_char_p),
    "CPLZLibInflate": (c_void_p, c_void_p, c_size_t, c_void_p, c_size_t, c_void_p),
    "CSLDestroy": (None, c_void_p),
    "CSLFetchNameValue": (c_char_p, c_void_p, c_char_p),
    "GDALGetCacheMax64": (c_int64,),
    "GDALSetCacheMax64": (None, c_int64),
    "OCTDestroyCoordinateTransformation": (None, c_void_p),
    "OCTNewCoordinateTransformation": (c_void_p, c_void_p, c_void_p),
    "OCTTransformEx": (c_int, c_void_p, c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    "OSRNewSpatialReference": (c_void_p, c_char_p),
    "OSRRelease": (None, c_void_p),
    "OSRSetAxisMappingStrategy": (None, c_void_p, c_int),
    "VSICurlClearCache": (None,),
    "VSICurlPartialClearCache": (None, c_char_p),
    "VSIErrorReset": (None,),
    "VSIFCloseL": (c_int, c_void_p),
    "VSIFOpenExL": (c_void_p, c_char_p, c_char_p, c_int),
    "VSIFReadL": (c_size_t, c_void_p, c_size_t, c_size_t, c_void_p),
    "VSIFReadMultiRangeL": (c_int, c_int, c_void_p, c_void_p, c_void_p, c_void_p),
    "VSIFSeekL": (c_int, c_void_p, c_uint64, c_int),
    "VSIFTellL": (c_uint64, c_void_p),
    "VSIGetFileMetadata": (c_void_p, c_char_p, c_char_p, c_void_p),
    "VSIGetLastErrorMsg": (c_char_p,),
    "VSIGetLastErrorNo": (c_int,),
}


@functools.cache
def libgdal() -> Any:
    library = linked_gdal(rasterio._base.__file__)
    for name, (result, *arguments) in _SIGNATURES.items():
        function = getattr(library, name)
        function.restype, function.argtypes = result, arguments
    return library
