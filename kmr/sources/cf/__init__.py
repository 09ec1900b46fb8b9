"""One reading of the CF conventions, for NetCDF, HDF5 and Zarr files and xarray objects. Start at `interpreting`."""
