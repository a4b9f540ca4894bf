# MIMIC-BIG of Lin et al. 2021: every sentence with two or more entities.
tokenizer: microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext
min_entities: 2
