"""A worker process of the local runner: Beam's own, but silent, and gone as soon as the launcher is."""

import importlib
import io
import logging
import os
import signal
import sys
import threading
import time

from clinmlm.core.imports import quicken_imports


def _end_with(launcher: int) -> None:
    while os.getppid() == launcher:
        time.sleep(0.2)
    os._exit(1)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the launcher ends its workers
    threading.Thread(target=_end_with, args=[int(sys.argv[1])], daemon=True).start()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    logging.disable()
    # Beam names a TCP port for logs, where nothing listens, and the worker would wait a minute for it.
    os.environ.pop("LOGGING_API_SERVICE_DESCRIPTOR", None)
    quicken_imports()
    importlib.import_module("pyarrow")  # before Beam does, so that neither imports pandas
    from apache_beam.runners.worker import sdk_worker_main

    sys.stderr = io.StringIO()  # Beam prints a task's error here, and also sends it to the launcher
    sdk_worker_main.main(sys.argv[:1])
    os._exit(0)  # nothing is left to save, and tearing Beam down takes a second


if __name__ == "__main__":
    main()
