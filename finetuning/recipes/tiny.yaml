# For encoders of a few million weights, such as BERT-tiny, which barely move at the papers' rates.
learning_rate: [1e-3]
batch_size: [16]
schedule: linear
warmup_fraction: 0.1
stop_on: score
pooling: markers
