#!/bin/sh
# Builds the worker image with the Python and the libraries' versions of this environment, in which jobs are launched.
# From the top of a clone; for a GPU, or a model that is no BERT, add EXTRA="torch transformers"; for S3, EXTRA=boto3:
#   IMAGE=europe-north1-docker.pkg.dev/my-project/images/clinmlm-worker:1 launch/beam/build.sh
set -e
versions=$(python - <<'END'
import os, re, sys
from importlib.metadata import distributions

def key(name):
    return re.sub("[-_.]+", "-", name).lower()

own = {key(each.name): each.version.partition("+")[0] for each in distributions()}
names = re.findall(r"(?m)^[\w-]+", open("launch/beam/requirements.txt").read()) + os.environ.get("EXTRA", "").split()
pins = [f"{name}=={own[key(name)]}" if key(name) in own else name for name in names]
print("{}.{}".format(*sys.version_info), own["apache-beam"], *pins)
END
)
read -r python beam libraries <<END
$versions
END
exec docker build --platform linux/amd64 -f launch/beam/Dockerfile -t "${IMAGE:?give the name of the image}" \
  --build-arg PYTHON="$python" --build-arg BEAM="$beam" --build-arg EXTRA="$libraries" "$@" .
