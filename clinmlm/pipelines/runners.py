"""Beam's options with defaults that suit our jobs, and the runner that they name."""

import argparse
import importlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn
from unittest.mock import patch

import apache_beam as beam
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions, SetupOptions, StandardOptions
from apache_beam.runners import create_runner

from clinmlm.core import storage
from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.yaml_file import unknown_setting
from clinmlm.pipelines.dataflow import options as dataflow_options
from clinmlm.pipelines.local import local_runner
from clinmlm.pipelines.spark import PySparkRunner
from clinmlm.pseudonyms.settings import InputSettings


class _Parser(argparse.ArgumentParser):
    def add_value_provider_argument(self, *names: Any, **options: Any) -> None:
        self.add_argument(*names, **options)

    def error(self, message: str) -> NoReturn:
        raise ClinmlmError(f"{message}; see Beam's pipeline options")


def parse_options(flags: Sequence[str], command: str, settings: Sequence[str] = ()) -> PipelineOptions:
    """Beam ignores a flag that it does not know, and so would a misspelling of one of the command's `settings`."""
    if any("dask" in flag.lower() for flag in flags):
        try:
            importlib.import_module("apache_beam.runners.dask.dask_runner")  # defines the --dask options
        except (ImportError, AttributeError):
            raise ClinmlmError("the Dask runner is not installed; install clinmlm[dask]") from None
    parser = _Parser(allow_abbrev=False, add_help=False, conflict_handler="resolve")
    for kind in PipelineOptions.__subclasses__():
        kind._add_argparse_args(parser)
    if unknown := parser.parse_known_args(list(flags))[1]:
        known = [*(f"--{name}" for name in settings), *parser._option_string_actions]
        raise unknown_setting(unknown[0], known, f"clinmlm {command}")
    options = PipelineOptions(list(flags))
    options.view_as(SetupOptions).save_main_session = False  # all the code is in the package
    return options


def check_runner(options: PipelineOptions, settings: InputSettings, output: str) -> None:
    """Before a job reads or makes anything."""
    if _kind(options) == "dataflow":
        dataflow_options.check(options, settings, output)
        from clinmlm.pipelines.dataflow.job import settle_earlier_job  # needs the extra

        settle_earlier_job(options, storage.absolute(output))


def is_local(options: PipelineOptions) -> bool:
    return _kind(options) in ("direct", "fnapi")


def _kind(options: PipelineOptions) -> str:
    return (options.view_as(StandardOptions).runner or "direct").lower().rpartition(".")[2].removesuffix("runner")


def make_pipeline(options: PipelineOptions, most_workers: int) -> beam.Pipeline:
    """`most_workers` is how many local processes are worth starting, where the options do not say."""
    pipeline = _pipeline(options, most_workers)
    Path(pipeline.local_tempdir).rmdir()  # only other languages' transforms use it, and a stopped job would leave it
    return pipeline


def _pipeline(options: PipelineOptions, most_workers: int) -> beam.Pipeline:
    name, kind = options.view_as(StandardOptions).runner, _kind(options)
    if is_local(options):  # Beam's DirectRunner would first try to download Prism
        return beam.Pipeline(local_runner(options.view_as(DirectOptions), most_workers), options)
    if kind == "pyspark":
        is_given = any(flag.startswith("--spark_master_url") for flag in options._flags)  # Beam has a default
        return beam.Pipeline(
            PySparkRunner(options.get_all_options()["spark_master_url"] if is_given else None), options
        )
    if kind == "dask":
        return beam.Pipeline(_dask_runner(options), options)  # Beam does not know it by its short name
    if kind == "dataflow":
        dataflow_options.add_defaults(options)
    try:
        return beam.Pipeline(create_runner(name), options)
    except (ValueError, ImportError, RuntimeError) as error:
        raise ClinmlmError(f"--runner {name}: {' '.join(str(error).split())}") from None


def _dask_runner(options: PipelineOptions) -> Any:
    from apache_beam.runners.dask import dask_runner
    from dask import config, distributed

    dask = options.view_as(dask_runner.DaskOptions)
    if not dask.npartitions and not dask.partition_size:
        dask.partition_size = 1  # or one worker gets every unit
    if dask.address or dask.scheduler_file or config.get("scheduler-address", None):
        return dask_runner.DaskRunner()

    class DaskRunner(dask_runner.DaskRunner):
        """Starts a cluster of its own, which by default would run code for anyone on this machine."""

        def run_pipeline(self, *arguments: Any) -> Any:
            closed = partial(distributed.Client, security=True, dashboard_address=None, threads_per_worker=1)
            with patch.object(distributed, "Client", closed):
                return super().run_pipeline(*arguments)

    return DaskRunner()
