"""What a location holds: bands, a grid, masks and lazy readers. Start at `opening`."""
