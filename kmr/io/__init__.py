"""Scenes in, and maps, tables and polygons out."""
