"""The algorithm: no paths and no printing."""
