"""From shards to masked batches. Needs numba and numpy, but not torch."""
