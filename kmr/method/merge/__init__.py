"""Merge regions after they are grown."""
