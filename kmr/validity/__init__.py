"""Which bands and pixels of a scene count. Start at `selection`."""
