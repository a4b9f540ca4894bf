"""Makes the large libraries quicker to import, which is most of a command's start."""

import atexit
import functools
import gc
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

from clinmlm.core.processes import without_collector

# Each large module, and what it imports wherever that is installed, for work that we never ask of it.
_UNUSED: dict[str, tuple[str, ...]] = {
    "apache_beam": ("pandas",),  # for its data frames
    "deepspeed": (),
    "numba": (),
    "numba.np.arraymath": ("scipy.linalg",),  # for np.convolve, which has a plain loop too
    "pyarrow": (),
    "torch": (),
    "transformers": ("scipy", "sklearn", "trio"),  # for detecting objects, generating text and asynchronous requests
    "transformers.modeling_utils": ("scipy", "sklearn"),
}
_LISTS_MODELS = "transformers.utils.import_utils"


def quicken_imports() -> None:
    """For a process that runs nothing but clinmlm, since the libraries remember what they did not find."""
    for name in ("accelerate", "kernels"):  # which transformers needs only for Trainer, and for code from the hub
        sys.modules.setdefault(name, None)  # type: ignore[arg-type]
    sys.meta_path.insert(0, _Finder())
    atexit.register(_end_quietly)  # the first to be registered runs last


@contextmanager
def hiding(*names: str) -> Iterator[None]:
    """These modules seem not to be installed."""
    imported = {name: sys.modules[name] for name in names if name in sys.modules}
    sys.modules.update(dict.fromkeys(names))  # type: ignore[arg-type]
    try:
        yield
    finally:
        for name in names:
            del sys.modules[name]
        sys.modules.update(imported)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, _target: object = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in _UNUSED or name == _LISTS_MODELS else None
        if spec and spec.loader:
            spec.loader.exec_module = functools.partial(_execute, spec.loader.exec_module)  # type: ignore[method-assign]
        return spec


class _WithoutPandas:
    """Compiled code takes the None that `hiding` leaves for the module itself."""

    def find_spec(self, name: str, _path: object, _target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name)


def _execute(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
    with without_collector(), hiding(*_UNUSED.get(module.__name__, ())):
        execute(module)
        gc.freeze()  # or each full collection, and the exit, would walk through a million objects that never die
    if module.__name__ == "pyarrow" and "pandas" not in sys.modules:  # it would ask whether its first list is a Series
        sys.meta_path.insert(0, without_pandas := _WithoutPandas())
        module.array([0])  # it looks for pandas again only when it is asked for a data frame
        sys.meta_path.remove(without_pandas)
    if module.__name__ == _LISTS_MODELS and (read := getattr(module, "create_import_structure_from_path", None)):
        # transformers reads every model's source twice, since its own cache has fewer places than it has models.
        vars(module)[read.__name__] = functools.cache(read)


def _end_quietly() -> None:
    """What is frozen is never taken apart, and libraries that are built with nanobind would list it as leaked."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
