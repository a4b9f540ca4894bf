"""`clinmlm finetune`"""

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings import parse_settings
from clinmlm.finetuning.settings import RECIPES, FinetuneSettings


def run(argv: list[str]) -> None:
    settings = parse_settings(FinetuneSettings, argv, "finetune", RECIPES)
    from clinmlm.finetuning.plan import plan

    experiments = plan(settings)  # bad data is refused before torch loads
    from clinmlm.finetuning.grid import run_grid
    from clinmlm.finetuning.summary import results_table

    if results := run_grid(experiments):
        print(results_table(results))
    if failed := sum("failure" in run for each in results for run in each["runs"]):
        raise ClinmlmError(f"{settings.output}: the loss was not finite in {failed} runs; lower --learning_rate")
