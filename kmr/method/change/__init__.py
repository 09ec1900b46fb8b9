"""`kmr change`: where two dates differ by more than light and position explain. docs/change.md tells it in words."""
