#!/bin/sh
# `clinmlm preprocess` on Dataflow, with workers that have no public address. See docs/runners.md.
#   PROJECT=my-project REGION=europe-north1 TEMP_LOCATION=gs://bucket/tmp \
#     IMAGE=europe-north1-docker.pkg.dev/my-project/images/clinmlm-worker:1 \
#     launch/beam/dataflow.sh --input gs://... --tokenizer MODEL --output gs://...
# With COMMAND=predict it runs `clinmlm predict`.
exec clinmlm "${COMMAND:-preprocess}" \
  --runner=DataflowRunner \
  --project="${PROJECT:?give the Google Cloud project}" \
  --region="${REGION:?give the region}" \
  --temp_location="${TEMP_LOCATION:?give a gs:// folder for the files of Dataflow}" \
  --sdk_container_image="${IMAGE:?give the worker image}" \
  --no_use_public_ips \
  --machine_type=n2-standard-4 \
  "$@"
