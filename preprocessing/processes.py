"""Starting a module of this package in a process of its own, and sparing a process needless work."""

import gc
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def python_command(module: str, *arguments: str) -> list[str]:
    """The process imports what this one does, and not the files that happen to lie in the working folder."""
    return ["env", f"PYTHONPATH={os.pathsep.join(sys.path)}", sys.executable, "-P", "-m", module, *arguments]


@contextmanager
def without_collector() -> Iterator[None]:
    """For imports and tagging, which make many objects and no cycles. Looking for them took an eighth of the job."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
