"""The encoder: loading it, its fast paths, and its loss."""
