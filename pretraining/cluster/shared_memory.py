"""Memory that all the ranks of one host can write."""

import mmap
import os
import secrets
from contextlib import ExitStack, suppress
from pathlib import Path

import torch
from torch import Tensor

from clinmlm.pretraining.cluster.group import Cluster


def shared_floats(cluster: Cluster, count: int) -> Tensor | None:
    """The same memory on every rank, or None on every rank if any cannot reach rank 0's, as from another host.

    It has no name in /dev/shm, so a container's limit there does not apply, and a kill leaves nothing behind.
    """
    name, path, memory = f"clinmlm-{secrets.token_hex()}", None, None
    with ExitStack() as stack:
        if cluster.is_main:
            with suppress(OSError):
                file = stack.enter_context(os.fdopen(os.memfd_create(name), "rb+"))
                file.truncate(count * torch.float32.itemsize)
                path = Path(f"/proc/{os.getpid()}/fd/{file.fileno()}")
        name, path = cluster.broadcast((name, path))
        with suppress(OSError):
            if path and name in path.readlink().name:  # on another host, the path may be some other process's file
                memory = mmap.mmap(stack.enter_context(path.open("rb+")).fileno(), 0)
        is_shared = all(cluster.gather(memory is not None))
    return torch.frombuffer(memory, dtype=torch.float32) if is_shared else None
