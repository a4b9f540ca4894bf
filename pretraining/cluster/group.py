"""This rank's place in the job, and the small messages that ranks exchange beside DeepSpeed's own."""

import contextlib
import logging
import os
import socket
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
import torch.distributed as dist

from clinmlm.core.devices import open_device, usable_gpus
from clinmlm.core.errors import ClinmlmError, TemporaryError
from clinmlm.core.imports import hiding
from clinmlm.core.processes import keep_freed_memory
from clinmlm.core.storage.buckets import BucketAwayError
from clinmlm.core.terminal import say
from clinmlm.pretraining.cluster.meeting import meet
from clinmlm.pretraining.cluster.place import ALONE, Place, find_place


@dataclass(frozen=True)
class Cluster:
    rank: int
    size: int
    local_rank: int
    device: torch.device
    hosts: dist.ProcessGroup  # gloo, so that a message between hosts never waits for a GPU

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def sum(self, values: Any) -> np.ndarray:
        return self.sum_later(values)()

    def sum_later(self, values: Any) -> Callable[[], np.ndarray]:
        """Sends the values at once. The function that it gives waits for their sum."""
        total = np.array(values, np.float64)
        work = dist.all_reduce(torch.from_numpy(total), group=self.hosts, async_op=True) if self.size > 1 else None

        def wait() -> np.ndarray:
            if work is not None:
                work.wait()
            return total

        return wait

    def wait(self) -> None:
        """Until every rank is here."""
        dist.barrier(self.hosts)

    def gather(self, value: Any) -> list[Any]:
        values = [value] * self.size
        if self.size > 1:
            dist.all_gather_object(values, value, group=self.hosts)
        return values

    def broadcast(self, value: Any) -> Any:
        """Rank 0's value. For a large one, since `gather` makes room for the largest once for each rank."""
        values = [value]
        if self.size > 1:
            dist.broadcast_object_list(values, 0, group=self.hosts)
        return values[0]

    def hardware(self) -> str:
        if self.device.type == "cuda":
            return f"{self.size} x {torch.cuda.get_device_properties(self.device).name}"
        return f"{(cores := self.size * torch.get_num_threads())} CPU core{'s' * (cores > 1)}"

    def say(self, message: str) -> None:
        if self.is_main:
            say(f"clinmlm: {message}")

    @contextlib.contextmanager
    def failing_together(self) -> Iterator[None]:
        """Ends with a barrier. If the block fails on any rank, all stop, with one line on each node."""
        fault, may_pass = None, False
        try:
            yield
        except ClinmlmError as error:
            fault = str(error)
        except BucketAwayError as error:
            fault = f"{error.filename}: {error.strerror} again and again; nothing is lost, and the same command goes on"
            may_pass = True
        except OSError as error:
            fault = f"{error.filename or 'writing'}: {error.strerror}; check the path, its permissions and free space"
        faults = self.gather(fault and (fault, f"on {socket.gethostname()}, rank {self.rank}", may_pass))
        if failed := [fault for fault in faults if fault]:
            message, place, may_pass = min(failed, key=lambda fault: fault[2])
            raise self.fault(message if len(failed) == self.size else f"{place}: {message}", may_pass)

    def fault(self, message: str, may_pass: bool = False) -> BaseException:
        """For an error that every rank raises."""
        if may_pass:
            return SystemExit(TemporaryError.STATUS) if self.local_rank else TemporaryError(message)
        return SystemExit(1) if self.local_rank else ClinmlmError(message)


def join_cluster(timeout_seconds: int, run: str = ".") -> Cluster:
    """Joins the ranks that a launcher started; with no launcher, this process is the only rank."""
    place, timeout = find_place(), timedelta(seconds=timeout_seconds)
    has_address = all(map(os.environ.get, ["MASTER_ADDR", "MASTER_PORT"]))
    if place.size > 1 and place.launch is None and not has_address:
        raise ClinmlmError(
            f"WORLD_SIZE is {place.size}, but MASTER_ADDR or MASTER_PORT is not set; set both or, {ALONE}"
        )
    device = _open_own_device(place)
    backend, index = ("nccl", device.index) if device.type == "cuda" else ("gloo", place.local_rank)
    # DeepSpeed reads its place from these. It takes the local rank for its GPU's number, and wants Open MPI to agree.
    os.environ.update(RANK=str(place.rank), WORLD_SIZE=str(place.size), LOCAL_RANK=str(index))
    os.environ.pop("OMPI_COMM_WORLD_LOCAL_RANK", None)
    deepspeed = import_deepspeed()
    if not dist.is_initialized():
        if place.size == 1:  # it has nobody to meet, so it needs no port and no network
            os.environ.setdefault("GLOO_SOCKET_IFNAME", socket.if_indextoname(1))
        store = dist.HashStore() if place.size == 1 else None if has_address else meet(place, Path(run), timeout)
        dist.init_process_group(backend, store=store, rank=place.rank, world_size=place.size, timeout=timeout)
    # Otherwise DeepSpeed probes the compilers, and builds a C++ extension that training has no use for.
    deepspeed.ops.__compatible_ops__ = {"deepspeed_shm_comm": False}
    deepspeed.init_distributed(backend, auto_mpi_discovery=False, verbose=False, timeout=timeout)
    # The group that DeepSpeed would make for its gradients has torch's timeout, up to half an hour, and not ours.
    deepspeed.utils.groups._WORLD_GROUP = dist.new_group(timeout=timeout)
    hosts = cast(dist.ProcessGroup, dist.new_group(backend="gloo", timeout=timeout))
    cluster = Cluster(place.rank, place.size, place.local_rank, device, hosts)
    if device.type == "cpu":
        _share_cores(cluster)
        keep_freed_memory()
    elif place.size > 1:
        _require_own_gpu(cluster)
    return cluster


@contextlib.contextmanager
def in_cluster(timeout_seconds: int, run: str, tidies_failures: bool) -> Iterator[Cluster]:
    """A process group that was there before stays."""
    was_there, is_done = dist.is_initialized(), False
    try:
        yield (cluster := join_cluster(timeout_seconds, run))
        cluster.gather(None)  # a launcher ends every rank as soon as one exits with a status
        is_done = True
    finally:
        if dist.is_initialized() and not was_there and (is_done or tidies_failures):
            dist.destroy_process_group()
            import_deepspeed().comm.comm.cdb = None  # or DeepSpeed would take the next group for this one


def is_lost_contact(error: Exception) -> bool:
    return isinstance(error, dist.DistError) or (isinstance(error, RuntimeError) and "gloo" in str(error).lower())


@contextlib.contextmanager
def explain_failures(timeout_seconds: int) -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError:
        fix = "lower --micro_batch_size, add --activation_checkpointing or use a higher ZeRO stage"
        raise ClinmlmError(f"the GPU is out of memory; {fix}") from None
    except RuntimeError as error:
        if not is_lost_contact(error):
            raise
        if "EADDRINUSE" in str(error):
            port = f"port {os.environ.get('MASTER_PORT')} on {socket.gethostname()}"
            raise ClinmlmError(f"{port} is in use, perhaps by another job; give another --master_port") from None
        raise ClinmlmError(
            f"rank {os.environ['RANK']} on {socket.gethostname()} lost contact with the other ranks: one died, or was "
            f"silent for {timeout_seconds} s ({str(error).splitlines()[0][-120:]}); the same command resumes the run"
        ) from None


def import_deepspeed() -> Any:
    # DeepSpeed logs to the stdout of the moment of its import, and warns about every CPU.
    logging.getLogger("DeepSpeed").addFilter(lambda record: record.levelno >= logging.ERROR)
    with contextlib.redirect_stdout(sys.stderr), hiding("mlflow"):  # which takes seconds, and only its tuner uses
        import deepspeed
    return deepspeed


def _open_own_device(place: Place) -> torch.device:
    # The `deepspeed` launcher fills CUDA_VISIBLE_DEVICES in, so an empty one may not reach this rank.
    gpus = 0 if os.environ.get("DS_ACCELERATOR") == "cpu" else usable_gpus("DS_ACCELERATOR=cpu")
    if not gpus:
        return torch.device("cpu")
    index = 0 if gpus == 1 and place.launch is not None else place.local_rank  # srun can show each task only its own
    if index >= gpus:
        raise ClinmlmError(f"local rank {index} on {socket.gethostname()} sees {gpus} GPUs; start fewer ranks")
    return open_device(f"cuda:{index}")


def _require_own_gpu(cluster: Cluster) -> None:
    cards = cluster.gather(str(torch.cuda.get_device_properties(cluster.device).uuid))
    if len(set(cards)) < cluster.size:
        raise cluster.fault(f"{cluster.size} ranks have {len(set(cards))} GPUs between them; start one for each GPU")


def _share_cores(cluster: Cluster) -> None:
    """srun and mpirun may bind each rank to cores of its own, and the other launchers do not."""
    host, cores = socket.gethostname(), os.sched_getaffinity(0)
    sharers = sum(other == host and bool(theirs & cores) for other, theirs in cluster.gather((host, cores)))
    if "OMP_NUM_THREADS" not in os.environ:
        torch.set_num_threads(max(1, min(torch.get_num_threads(), len(cores)) // sharers))
