"""A driver for each kind of location. `kmr.sources.opening` lists them."""
