"""A job's steps as a Beam graph. Bulk data goes through files in the workspace, so only numbers are shuffled.

It has only Create, ParDo and GroupByKey, with one output each, which is what every runner supports.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import apache_beam as beam

from clinmlm.pipelines.merging import expected_spills
from clinmlm.pipelines.same_code import check_code, code_digests
from clinmlm.pipelines.steps import IDLE, Step
from clinmlm.pipelines.workspace import Workspace


def build(pipeline: beam.Pipeline, work: Workspace, steps: Sequence[Step]) -> None:
    first, *others = steps
    numbers = [number for number, _ in first.fan_out(work)]
    runner = type(pipeline.runner).__name__
    if runner == "DaskRunner":  # it keeps this number of partitions to the end
        numbers += [IDLE] * (expected_spills(work) - len(numbers))
    code = None if runner == "FnApiRunner" else code_digests()
    done = pipeline | "start" >> beam.Create(numbers) | first.name >> beam.Map(_run, first, work, code)
    for step in others:
        # Waits for the whole step before, then gives each task a key of its own, so that any worker may take it.
        done = (
            done
            | f"{step.name}: wait" >> beam.GroupByKey()
            | f"{step.name}: plan" >> beam.FlatMap(_fan_out, step, work)
            | f"{step.name}: spread" >> beam.GroupByKey()
            | f"{step.name}: numbers" >> beam.Keys()
            | step.name >> beam.Map(_run, step, work, code)
        )


def _run(number: int, step: Step, work: Workspace, code: dict[str, str] | None) -> tuple[int, int]:
    if code:
        check_code(code)
    return step.run(work, number)


def _fan_out(_: Any, step: Step, work: Workspace) -> Iterator[tuple[int, int]]:
    return step.fan_out(work)
