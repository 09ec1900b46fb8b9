"""What kmr must know of file formats at first hand."""
