# MIMIC-SMALL of Lin et al. 2021: a sample of the sentences that have an entity.
tokenizer: microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext
min_entities: 1
sample_sentences: 4600000
