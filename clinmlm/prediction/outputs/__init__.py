"""What `predict` writes: a folder of parts, a single file, or lines."""
