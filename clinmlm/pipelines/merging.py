"""Merges spills, so that no task reads from more than a few.

If every task read from every spill, the reads would grow with the square of the input. A stack is some spills that
together hold each key's rows once; at first each spill is a stack by itself. A merge makes one stack of up to
MOST_STACKS, in tasks that each write one spill of the usual size.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from operator import attrgetter
from typing import Any

import pyarrow as pa

from clinmlm.core.storage import shuffle
from clinmlm.core.storage.shuffle import KEYS, SIDES, Spill, key_range, read_range, write_spill
from clinmlm.pipelines.steps import Step
from clinmlm.pipelines.workspace import Workspace

MOST_STACKS = 20


def plan_merges(work: Workspace, spills: int) -> None:
    """For the launcher. If there turn out to be more spills, each task reads from more, and the result is the same."""
    work.write("units/spills", spills)


def expected_spills(work: Workspace) -> int:
    return work.read_once("units/spills")


def _merges(work: Workspace) -> int:
    return next(merges for merges in range(64) if MOST_STACKS ** (merges + 1) >= expected_spills(work))


@dataclass(frozen=True)
class Shuffle:
    """Rows on their way from one step to the next. `producers` gives the numbers of the tasks that wrote them."""

    name: str
    schema: pa.Schema
    producers: Callable[[Workspace], Sequence[int]]
    secret: Callable[[Workspace], bytes] = attrgetter("secret")
    is_merged: bool = True  # one with few readers needs no `merge_steps`

    def path(self, work: Workspace, task: int, number: int = 0) -> str:
        return work.path(f"{self.name}/{task}-{number}.spill")

    def write(self, work: Workspace, task: int, table: pa.Table) -> None:
        """For a task whose rows all fit in memory."""
        self.report(work, task, write_spill(self.path(work, task), table, self.secret(work)))

    def report(self, work: Workspace, task: int, spills: list[Spill]) -> None:
        work.write(f"{self.name}/{task}", spills)

    def merge_steps(self, work: Workspace) -> Iterator[Step]:
        for level in range(_merges(work)):
            yield Step(
                f"merging {self.name} {level + 1}", partial(self._plan_merge, level), partial(self._merge, level)
            )

    def _plan_merge(self, level: int, work: Workspace) -> int:
        """Returns the number of tasks."""
        stacks = self._stacks(work, level)
        tasks: list[Any] = []
        if len(stacks) > MOST_STACKS:
            size = min(math.ceil(len(stacks) ** (1 / (_merges(work) - level + 1))), MOST_STACKS)
            groups = math.ceil(len(stacks) / size)
            stacks = [[spill for stack in stacks[group::groups] for spill in stack] for group in range(groups)]
            tasks = [(group, *keys) for group, spills in enumerate(stacks) for keys in _even_ranges(spills)]
        work.write(f"{self.name}/merge-{level}", [stacks, tasks])
        return len(tasks)

    def _merge(self, level: int, work: Workspace, task: int) -> None:
        groups, tasks = work.read_once(f"{self.name}/merge-{level}")
        group, low, high = tasks[task]
        table = read_range(_found(work, self.name, groups[group]), self.schema, low, high, self.secret(work))
        name = f"{self.name}/merged-{level}-{task}"
        work.write(name, write_spill(work.path(f"{name}.spill"), table, self.secret(work)))

    def finish(self, work: Workspace) -> int:
        """Makes the rows ready to be read, and returns their size."""
        spills = [spill for stack in self._stacks(work, _merges(work) * self.is_merged) for spill in stack]
        work.write(f"{self.name}/spills", spills)
        return sum(sum(spill.sizes) for spill in spills)

    def read(self, work: Workspace, low: int, high: int) -> pa.Table:
        return read_range(_spills(work, self.name), self.schema, low, high, self.secret(work))

    def read_from(self, work: Workspace, task: int, low: int, high: int) -> pa.Table:
        """Of what one task wrote, which needs no `finish`."""
        spills = _found(work, self.name, work.read_once(f"{self.name}/{task}"))
        return read_range(spills, self.schema, low, high, self.secret(work))

    def _stacks(self, work: Workspace, level: int) -> list[list[Spill]]:
        """After that many merges."""
        if not level:
            reports = work.read_each([f"{self.name}/{task}" for task in self.producers(work)])
            return [[Spill(*spill)] for spills in reports for spill in spills]
        groups, tasks = work.read(f"{self.name}/merge-{level - 1}")
        if tasks:
            groups = [[] for _ in groups]
            reports = work.read_each([f"{self.name}/merged-{level - 1}-{task}" for task in range(len(tasks))])
            for (group, *_), spills in zip(tasks, reports, strict=True):
                groups[group] += spills
        return [list(map(Spill._make, spills)) for spills in groups]


@lru_cache(maxsize=4)
def _spills(work: Workspace, name: str) -> list[Spill]:
    return _found(work, name, work.read(f"{name}/spills"))


def _found(work: Workspace, name: str, records: list[Any]) -> list[Spill]:
    """A stopped job's output may have been moved, or mounted elsewhere."""
    return [Spill(work.path(f"{name}/{path.rpartition('/')[2]}"), *rest) for path, *rest in records]


def _even_ranges(spills: list[Spill]) -> Iterable[tuple[int, int]]:
    sizes = [sum(spill.sizes[side] for spill in spills) for side in range(SIDES)]
    if sum(sizes) <= shuffle.SPILL_BYTES:
        return [(0, SIDES * KEYS)]
    counts = [math.ceil(size / shuffle.SPILL_BYTES) for size in sizes]
    ranges = ((side, key_range(part, count)) for side, count in enumerate(counts) for part in range(count))
    return [(side * KEYS + low, side * KEYS + high) for side, (low, high) in ranges]
