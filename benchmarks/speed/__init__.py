"""clinmlm's pretraining beside its Hugging Face peers."""
