# The worker image for Spark and Dataflow. build.sh gives it the launcher's versions, which it must have.
ARG PYTHON=3.11
ARG BEAM=2.78.0
FROM apache/beam_python${PYTHON}_sdk:${BEAM}

ARG EXTRA=""
COPY launch/beam/requirements.txt /tmp/
RUN pip install --no-cache-dir -r /tmp/requirements.txt ${EXTRA}

# The source is named folder by folder, so that no notes in the clone reach the image.
COPY setup.py pyproject.toml README.md LICENSE /tmp/clinmlm/
COPY clinmlm/__init__.py /tmp/clinmlm/clinmlm/
COPY clinmlm/core /tmp/clinmlm/clinmlm/core
COPY clinmlm/notes /tmp/clinmlm/clinmlm/notes
COPY clinmlm/tagging /tmp/clinmlm/clinmlm/tagging
COPY clinmlm/models /tmp/clinmlm/clinmlm/models
COPY clinmlm/pseudonyms /tmp/clinmlm/clinmlm/pseudonyms
COPY clinmlm/pipelines /tmp/clinmlm/clinmlm/pipelines
COPY clinmlm/prediction /tmp/clinmlm/clinmlm/prediction
COPY preprocessing /tmp/clinmlm/clinmlm/preprocessing
RUN pip install --no-cache-dir --no-deps /tmp/clinmlm && rm -r /tmp/clinmlm
