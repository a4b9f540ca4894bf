# RandMask, the control of Lin et al. 2021: the same marked blocks, masked at random.
model: microsoft/BiomedNLP-BiomedBERT-base-uncased-abstract-fulltext
masking: random
mask_rate: 0.15
markers: on
packing: sentences
block_size: 100
steps: 200000
batch_size: 256
learning_rate: 5e-5
