"""Cubes in NetCDF, HDF5 and Zarr, whose axes GDAL would take in the order that they are stored. Start at `cube`."""
