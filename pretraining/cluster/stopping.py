"""Requests to save and stop: a signal, or the death of the launcher."""

import os
import signal
import threading
import time
from types import FrameType

import psutil

STOP_SIGNALS = (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT)
ORPHAN_SECONDS = 120  # to save in, once the launcher is gone
_LAUNCHERS = (
    "deepspeed",
    "deepspeed.launcher.launch",
    "deepspeed.launcher.runner",
    "torchrun",
    "torch.distributed.run",
)


class StopRequest:
    """A handler only notes the signal. The ranks compare notes every step, so they all stop at the same one."""

    def __init__(self) -> None:
        self.signal = 0

    def listen(self) -> None:
        for number in STOP_SIGNALS:
            signal.signal(number, self._note)
        if launchers := _launchers():
            threading.Thread(target=self._watch, args=[launchers], daemon=True).start()

    def _note(self, number: int, _frame: FrameType | None) -> None:
        if number == self.signal == signal.SIGINT:
            raise KeyboardInterrupt
        self.signal = number

    def _watch(self, launchers: list[psutil.Process]) -> None:
        """A signal to `deepspeed` ends it alone, and would leave its ranks training on."""
        while all(map(_is_alive, launchers)):
            time.sleep(0.2)
        self.signal = self.signal or signal.SIGTERM
        time.sleep(ORPHAN_SECONDS)
        os._exit(1)


def _launchers() -> list[psutil.Process]:
    """Not just any parent: a run under nohup must outlive its shell."""
    found = []
    for parent in psutil.Process().parents()[:2]:
        try:
            if not any(word.rpartition("/")[2] in _LAUNCHERS for word in parent.cmdline()[:4]):
                break
        except psutil.Error:
            break
        found.append(parent)
    return found


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
