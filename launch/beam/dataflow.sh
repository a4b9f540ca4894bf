#!/bin/sh
# `clinmlm preprocess` on Dataflow, with workers that have no public address. See docs/runners.md.
#   PROJECT=my-project REGION=europe-north1 TEMP_LOCATION=gs://bucket/tmp IMAGE=clinmlm-worker \
#     launch/beam/dataflow.sh --input gs://... --tokenizer MODEL --output gs://...
# A task is CPU-bound and holds a whole shard, so each worker process gets one at a time.
exec clinmlm preprocess \
  --runner=DataflowRunner \
  --project="${PROJECT:?give the Google Cloud project}" \
  --region="${REGION:?give the region}" \
  --temp_location="${TEMP_LOCATION:?give a gs:// folder for the files of Dataflow}" \
  --sdk_container_image="${IMAGE:?give the worker image}" \
  --sdk_location=container \
  --experiments=disable_logging_submission_environment \
  --no_use_public_ips \
  --machine_type=n2-standard-4 \
  --number_of_worker_harness_threads=1 \
  --num_workers=8 \
  "$@"
