"""Made-up notes and labelled sentences for `clinmlm demo`, drawn at random from model-written phrases."""
