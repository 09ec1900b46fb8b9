"""Readers, which fill windows of a grid with pixels. Start at `reader`."""
