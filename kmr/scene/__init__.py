"""What is to be mapped: sources joined, cropped and masked as the options ask. Start at `view`."""
