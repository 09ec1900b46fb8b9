"""What is particular to a satellite or a sensor: one file for each, which `known` finds. Start at `mission`."""
