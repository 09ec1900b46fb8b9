"""Find the scenes among folders, globs and lists. Start at `discovery`."""
