"""Where a job's steps run: on the Beam runner that its flags name, or in the launcher itself.

Beam takes seconds to import, so that waits until it is needed.
"""

from collections.abc import Iterable, Sequence
from contextlib import closing
from typing import Any

from clinmlm.core.processes import without_collector
from clinmlm.core.settings.base import setting_names
from clinmlm.core.terminal import quiet
from clinmlm.pipelines.progress import ProgressBar
from clinmlm.pipelines.steps import Step
from clinmlm.pipelines.workspace import Workspace
from clinmlm.pseudonyms.settings import InputSettings


class Runner:
    def __init__(self, flags: Sequence[str], command: str, settings: InputSettings, output: str) -> None:
        """Checks the flags, before a job reads or makes anything."""
        self.flags, self._command, self._settings = flags, command, settings
        self.is_local = True
        if flags:
            runners, options = self._parsed()
            runners.check_runner(options, settings, output)
            self.is_local = runners.is_local(options)

    def run(self, work: Workspace, steps: Sequence[Step], most_workers: int) -> None:
        """As one Beam pipeline. `most_workers` is how many local processes are worth starting."""
        runners, options = self._parsed()
        with quiet(), without_collector():
            from clinmlm.pipelines import running

            pipeline = runners.make_pipeline(options, most_workers)
        running.run(pipeline, work, steps)

    def _parsed(self) -> tuple[Any, Any]:
        with quiet(), without_collector():
            from clinmlm.pipelines import runners

            return runners, runners.parse_options(self.flags, self._command, setting_names(self._settings))


def run_here(work: Workspace, steps: Iterable[Step]) -> None:
    """For work that takes less time than workers take to start. The tasks and their marks are the same."""
    with closing(ProgressBar(work, steps := list(steps))) as progress:
        for step in steps:
            for number, _ in step.fan_out(work):
                step.run(work, number)
                progress.show()
