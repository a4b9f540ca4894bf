"""Starting a module of this package in a process of its own."""

import os
import sys


def python_command(module: str, *arguments: str) -> list[str]:
    """The process imports what this one does, and not the files that happen to lie in the working folder."""
    return ["env", f"PYTHONPATH={os.pathsep.join(sys.path)}", sys.executable, "-P", "-m", module, *arguments]
