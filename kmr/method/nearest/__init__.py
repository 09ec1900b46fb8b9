"""Find each pixel's nearest center quickly, with the answer that float64 gives."""
