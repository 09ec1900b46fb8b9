"""What is measured on finished maps."""
