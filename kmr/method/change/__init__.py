"""`kmr change`: where two dates differ by more than light and position explain.

docs/internals/algorithms.md tells it in words.
"""
