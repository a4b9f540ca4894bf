"""Notes to a corpus: read, split, tag, tokenize, filter and shard."""
