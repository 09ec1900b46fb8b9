"""K-Means Re-clustering, with no paths and no printing. Start at `paper`."""
