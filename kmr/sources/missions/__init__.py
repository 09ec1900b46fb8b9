"""Satellite products as they are delivered. Each mission's file says what its metadata means; start at `product`."""
