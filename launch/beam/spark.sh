#!/bin/sh
# `clinmlm preprocess` on a Spark cluster whose nodes run Docker. It has never run.
# The launcher needs Java. Input and output must be in a bucket, since the containers see no folder of the host.
# To try the job server locally, set CLINMLM_SPARK_JAR and run `pytest -k test_sparks_job_server`.
#   SPARK_MASTER=spark://host:7077 JOB_SERVER_JAR=beam-runners-spark-3-job-server-2.78.0.jar IMAGE=clinmlm-worker \
#     launch/beam/spark.sh --input s3://... --tokenizer MODEL --output s3://...
# With COMMAND=predict it runs `clinmlm predict`.
exec clinmlm "${COMMAND:-preprocess}" \
  --runner=SparkRunner \
  --spark_master_url="${SPARK_MASTER:?give the URL of the Spark master}" \
  --spark_job_server_jar="${JOB_SERVER_JAR:?give the path of the Spark job server jar of Beam}" \
  --environment_type=DOCKER \
  --environment_config="${IMAGE:?give the worker image}" \
  --environment_cache_millis=600000 \
  --sdk_worker_parallelism=0 \
  --sdk_location=container \
  --experiments=disable_logging_submission_environment \
  "$@"
