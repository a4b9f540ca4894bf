# What each part of `--recipe fast` adds, on two CPU cores. `python -m benchmarks.open_data` lays out the data.
version: 1
paths:
  open:
model: google/bert_uncased_L-2_H-128_A-2
seeds: [3, 4, 12, 13, 42]
pretrain_once: true
score_tagger: true

corpora:
  clinical:
    input: ${open}/clinical.jsonl
    lexicon:  # the first to list a term decides its type, so HPO, which lists diseases as signs, comes last
      - ${open}/lexicons/mesh.tsv.gz
      - ${open}/lexicons/mondo.tsv.gz
      - ${open}/lexicons/symp.tsv.gz
      - ${open}/lexicons/wikipedia_drugs.tsv.gz
      - ${open}/lexicons/maxo.tsv.gz
      - ${open}/lexicons/uberon.tsv.gz
      - ${open}/lexicons/hp.obo.gz

# Every arm has the recipe's optimizer. The first four have the steps that take about the same time in bf16.
pretrain: {recipe: fast, log_every: 50, eval_every: 3000, loader_workers: 0}
arms:
  random: {steps: 560, type_loss: 0, mlm_loss: 1, masking: random, mask_rate: 0.15, markers: "off"}
  entity: {steps: 460, type_loss: 0, mlm_loss: 1, masking: entity, entity_rate: 0.4, other_rate: 0.12, markers: "off"}
  types: {steps: 770, mlm_loss: 0, masking: random, mask_rate: 0.15}
  fast: {steps: 680}
  longer: {steps: 2720}  # the recipe again, for four times as long
control_arms: [random, entity, types]

finetune: {recipe: tiny, task: ner}
tasks:
  # With few documents, small batches and no early stop gave the base model its best dev score.
  # Base and fast choose their rate on dev for each seed. Random, entity and types have the one that won on dev with
  # the first seed. Longer has the rate that fast chose.
  ncbi:
    data: ${open}/ncbi_disease
    train_documents: 40
    dev_documents: 20
    learning_rate: [5e-4, 1e-3]
    batch_size: 4
    patience: 10
    models: &rates
      base: {}
      clinical-fast: {}
      clinical-random: {learning_rate: 5e-4}
      clinical-entity: {learning_rate: 1e-3}
      clinical-types: {learning_rate: 1e-3}
      clinical-longer: {learning_rate: 5e-4}
  bc5cdr:
    data: ${open}/bc5cdr
    train_documents: 40
    dev_documents: 20
    learning_rate: [5e-4, 1e-3]
    batch_size: 4
    patience: 10
    models: *rates
  maccrobat:
    data: ${open}/maccrobat
    entity_types: &six [Disease_disorder, Sign_symptom, Medication, Biological_structure, Diagnostic_procedure,
      Therapeutic_procedure]
    train_documents: 15
    dev_documents: 20
    learning_rate: [5e-4, 1e-3]
    batch_size: 4
    patience: 10
    models:
      base: {}
      clinical-fast: {}
      clinical-random: {learning_rate: 1e-3}
      clinical-entity: {learning_rate: 1e-3}
      clinical-types: {learning_rate: 1e-3}
      clinical-longer: {learning_rate: 5e-4}

  # The base model has the better of 5e-4 and 1e-3, on dev with the first seed.
  ncbi-all:
    data: ${open}/ncbi_disease
    dev_documents: 50
    batch_size: 8
    epochs: 6
    models: {base: {learning_rate: 5e-4}, clinical-longer: {learning_rate: 5e-4}}
  bc5cdr-all:
    data: ${open}/bc5cdr
    dev_documents: 50
    batch_size: 8
    epochs: 6
    models: {base: {learning_rate: 1e-3}, clinical-longer: {learning_rate: 5e-4}}
  maccrobat-all:
    data: ${open}/maccrobat
    entity_types: *six
    dev_documents: 50
    batch_size: 8
    epochs: 6
    models: {base: {learning_rate: 1e-3}, clinical-longer: {learning_rate: 5e-4}}

  # This has the rate and epochs of open-english.yaml.
  tlink:
    task: tlink
    data: ${open}/e3c
    one_pass: false
    window: 10
    class_weights: balanced
    learning_rate: 5e-4
    epochs: 4
    models: [base, clinical-longer]
  wikigold:
    data: ${open}/wikigold
    epochs: 6
    models: [base, clinical-fast, clinical-longer]
control_tasks: [wikigold]
