# The quickest way found to a better model: the tagger's types and context, beside a light masked-LM loss.
type_loss: 1
context_loss: 2  # more helps negation, and costs NER
mlm_loss: 0.1
masking: entity  # a hidden entity's type must be told from its sentence, as that of a new word must
entity_rate: 0.15
other_rate: 0.02
mask_rate: 0.05  # for the other maskings, and for untagged text in a mix
dropout: 0
precision: fastest
steps: 1000  # or four passes over the notes, if that is less
batch_size: 32
schedule: wsd
warmup_steps: 20
decay_fraction: 0.4
reference_rate: 1e-4
embedding_rate_factor: 2  # at much more, the model learns the tagger's words by heart
adam_beta2: 0.95
adam_epsilon: 1e-5  # at 1e-8, the embeddings of words that the notes lack drift at the full rate
