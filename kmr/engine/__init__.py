"""The machinery under every step: blocks, their store, threads, Dask and memory. It knows no method."""
