"""The stage's entry point. It imports torch only when it runs a model, and Beam only when it starts workers."""

from collections.abc import Sequence
from typing import Any

from clinmlm.core.errors import ClinmlmError
from clinmlm.prediction.settings import PredictSettings


def predict(settings: PredictSettings, beam_options: Sequence[str] = ()) -> dict[str, Any]:
    """Writes or updates the table of findings that `output` names, and gives the counts of its notes and rows.

    With `dry_run` it writes nothing, and gives the estimates.
    """
    if settings.dry_run:
        from clinmlm.prediction.job.estimating import estimate

        return estimate(settings, beam_options)
    if not settings.output:
        raise ClinmlmError("--output is missing; name the table of findings, or use a Predictor")
    from clinmlm.prediction.job.launching import write_table

    return write_table(settings, beam_options)
