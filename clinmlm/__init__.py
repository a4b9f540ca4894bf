"""Clinical notes in, a better clinical encoder out."""
