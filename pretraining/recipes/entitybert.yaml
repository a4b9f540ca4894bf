# EntityBERT (Lin et al. 2021). The paper gives no batch size. Preprocess with this model's tokenizer.
model: microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext
masking: entity
entity_rate: 0.4
other_rate: 0.12
markers: on
packing: sentences
block_size: 100
steps: 200000
batch_size: 256
learning_rate: 5e-5
