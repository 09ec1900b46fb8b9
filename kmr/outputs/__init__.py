"""The files that a run writes, and their publishing. Start at `output`."""
