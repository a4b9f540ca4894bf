"""Runs each side in a process of its own, one lap at a time and by turns, so that all meet the same machine."""

import contextlib
import multiprocessing
import os
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch

EndLap = Callable[..., None]


class Lap(NamedTuple):
    tokens: int  # real ones, with no padding
    seconds: float
    peak_bytes: int
    cpu_seconds: float  # of the side's own process
    notes: dict[str, float]


@dataclass(frozen=True)
class Side:
    """`work(end_lap)` sets itself up and then works on, calling `end_lap(tokens, **notes)` after each lap."""

    name: str
    work: Callable[[EndLap], None]
    token_flops: float = 0.0
    environment: dict[str, str] = field(default_factory=dict)


def race(sides: Sequence[Side], rounds: int) -> list[list[Lap]]:
    """Each side's laps. A first lap, which holds set-up and compiling, is left out."""
    context = multiprocessing.get_context("spawn")
    with contextlib.ExitStack() as stack:
        lines = []
        for side in sides:
            line, far_end = context.Pipe()
            process = context.Process(target=_serve, args=[side.work, far_end])
            with mock.patch.dict(os.environ, side.environment):
                process.start()
            far_end.close()
            stack.callback(process.join)
            lines.append(stack.enter_context(line))
        for line in lines:
            line.recv()
        laps: list[list[Lap]] = [[] for _ in sides]
        for _ in range(rounds):
            for line, found in zip(lines, laps, strict=True):
                line.send("go")
                found.append(line.recv())
        return laps


def _serve(work: Callable[..., Any], line: Connection) -> None:
    multiprocessing.set_start_method("fork", force=True)  # the default that a DataLoader would meet
    start, cpu_start, laps = 0.0, 0.0, 0

    def end_lap(tokens: int, **notes: float) -> None:
        nonlocal start, cpu_start, laps
        on_gpu = torch.cuda.is_initialized()
        if on_gpu:
            torch.cuda.synchronize()
        seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
        lap = Lap(tokens, seconds, torch.cuda.max_memory_allocated() if on_gpu else _peak_bytes(), cpu_seconds, notes)
        if not laps:  # forget the peak of set-up
            torch.cuda.reset_peak_memory_stats() if on_gpu else Path("/proc/self/clear_refs").write_text("5")
        line.send(lap)
        line.recv()
        start, cpu_start, laps = time.perf_counter(), time.process_time(), laps + 1

    with contextlib.suppress(EOFError, BrokenPipeError), contextlib.redirect_stdout(sys.stderr):
        work(end_lap)


def _peak_bytes() -> int:
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])
