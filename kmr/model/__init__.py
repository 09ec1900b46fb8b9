"""The model, its file and its legend. Start at `model`."""
