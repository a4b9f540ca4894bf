# Swedish Clinical KB-BERT (Lamproudis et al. 2021), for a corpus made with the recipe of the same name.
model: KB/bert-base-swedish-cased
masking: random
mask_rate: 0.15
markers: off
packing: notes
block_size: 512
steps: 40000
warmup_steps: 10000
batch_size: 256
learning_rate: 1e-4
weight_decay: 0.01
dropout: 0.1
export_every: 4000
