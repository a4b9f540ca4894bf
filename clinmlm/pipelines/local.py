"""The local runner: Beam's FnApiRunner, with workers that only the job's owner can reach and that end with it."""

import logging
import os
import shlex
import tempfile
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from typing import Any
from unittest.mock import patch
from urllib.parse import quote

import grpc
import psutil
from apache_beam.options.pipeline_options import DirectOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner
from apache_beam.runners.portability.fn_api_runner.fn_runner import BundleManager
from apache_beam.runners.portability.fn_api_runner.worker_handlers import GrpcWorkerHandler, SubprocessSdkWorkerHandler
from apache_beam.transforms.environments import SubprocessSDKEnvironment

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.processes import python_command, usable_cores

_WORKER_MODULE = "clinmlm.pipelines.local_worker"
_LONGEST_TEMPORARY_FOLDER = 80  # a socket's whole path may have 107 bytes


def local_runner(direct: DirectOptions, most_workers: int) -> FnApiRunner:
    cores = usable_cores()
    given = " ".join(direct._flags)
    if "--direct_num_workers" not in given:
        direct.direct_num_workers = min(cores, most_workers)
    elif direct.direct_num_workers < 0:
        raise ClinmlmError(f"--direct_num_workers is {direct.direct_num_workers}; give 1 or more, or 0 for all cores")
    direct.direct_num_workers = direct.direct_num_workers or cores
    if "--direct_running_mode" not in given and direct.direct_num_workers > 1:
        direct.direct_running_mode = "multi_processing"
    if direct.direct_running_mode != "multi_processing":
        return FnApiRunner()
    direct.direct_running_mode = "in_memory"  # the mode in which Beam keeps the environment that it is given
    threads = os.environ.get("OMP_NUM_THREADS") or max(cores // direct.direct_num_workers, 1)  # a model's share
    worker = python_command(_WORKER_MODULE, str(os.getpid()))
    command = shlex.join(["exec", "env", f"OMP_NUM_THREADS={threads}", *worker])
    return FnApiRunner(SubprocessSDKEnvironment.from_command_string(command))


@contextmanager
def _private_sockets() -> Iterator[None]:
    """Beam would listen on every interface, with no password, and hand tasks and their key to whoever came."""
    make_server, numbers = grpc.server, count(1)
    is_short = len(os.fsencode(tempfile.gettempdir())) <= _LONGEST_TEMPORARY_FOLDER
    with tempfile.TemporaryDirectory(prefix="clinmlm-", dir=None if is_short else "/tmp") as folder:
        host = f"unix:{quote(folder)}/s"  # Beam adds a colon and the port, which so become part of the file's name

        def server_on_a_socket(*arguments: Any, **options: Any) -> Any:
            server, port = make_server(*arguments, **options), next(numbers)
            server.add_insecure_port(f"{host}:{port}")
            server.add_insecure_port = lambda _: port
            return server

        with (
            patch.object(grpc, "server", server_on_a_socket),
            patch.object(GrpcWorkerHandler, "host_from_worker", lambda _: host),
        ):
            yield


@contextmanager
def local_workers(failures: list[BaseException | None]) -> Iterator[None]:
    """Beam would wait for ever for a worker that died, and leave the others running."""
    process_bundle = BundleManager.process_bundle

    def reporting_at_once(manager: BundleManager, *arguments: Any, **options: Any) -> Any:
        """Before Beam raises an error it waits for the other workers, and for ever for one that is still starting."""
        try:
            return process_bundle(manager, *arguments, **options)
        except RuntimeError as error:
            if isinstance(manager._worker_handler, SubprocessSdkWorkerHandler):  # threads cannot be ended
                failures.append(error)
            raise

    usual_hook = threading.excepthook

    def hook(failure: threading.ExceptHookArgs) -> None:
        if any("apache_beam" in frame.filename for frame in traceback.extract_tb(failure.exc_traceback)):
            failures.append(failure.exc_value)
        else:
            usual_hook(failure)

    threading.excepthook = hook
    try:
        with _private_sockets(), patch.object(BundleManager, "process_bundle", reporting_at_once):
            yield
    except BaseException:
        # Beam's threads now fail one by one, at times that nothing tells, so the hook stays and their logs are muted.
        for name in ("apache_beam", "grpc"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        _end_workers()
        raise
    threading.excepthook = usual_hook


def _end_workers() -> None:
    workers = []
    for child in psutil.Process().children():
        with suppress(psutil.Error):
            if _WORKER_MODULE in " ".join(child.cmdline()):
                child.kill()
                workers.append(child)
    psutil.wait_procs(workers, timeout=5)
