"""clinmlm's pretraining beside its Hugging Face peers. See docs/performance.md."""
