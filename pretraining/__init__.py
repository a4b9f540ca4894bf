"""A corpus to an encoder: order, masking, the fast path, the loop and checkpoints."""
