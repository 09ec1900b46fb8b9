"""Compile, store and call kernels."""
