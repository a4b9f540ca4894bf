"""Scores a saved model on dev in each precision that `predict` may use, and stores the scores with the model."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import numpy as np
import torch

from clinmlm.models.annotations import Annotation, LabelledNote
from clinmlm.models.decoder import Decoder, Instances
from clinmlm.models.inference.loading import load_encoder
from clinmlm.models.inference.precisions import MAX_COST, choose_precision, precisions_to_score
from clinmlm.models.task_file import store_precisions


class Scored(NamedTuple):
    model: Decoder  # in the precision that the tests are scored in
    precision: str
    dev: dict[str, float]  # by precision


def score_precisions(
    folder: Path, dev: Sequence[LabelledNote], instances: Instances, device: str, named: str | None
) -> Scored:
    """It gives the model as `predict` would run it on this device, unless a precision is `named`."""
    models: dict[str, Decoder] = {}
    answers = {}
    for precision, place in (precisions_to_score(folder, device) | ({named: device} if named else {})).items():
        model = models[precision] = load_encoder(folder, precision, place, threads=torch.get_num_threads())
        if precision == "fp32":  # which comes first
            model.load_mix(folder)
        model.mix = models["fp32"].mix
        logits = model.logits_of(instances)
        if precision == "fp32" or np.isfinite(np.concatenate(logits)).all():  # fp16 can overflow
            answers[precision] = model.decode(dev, instances, logits)
    task = models["fp32"].task
    scores = {precision: task.headline(task.beside_gold(dev, own)) for precision, own in answers.items()}
    costs = {precision: scores["fp32"] - score for precision, score in scores.items()}
    if scores["fp32"] < MAX_COST:  # it cannot fall so far, whatever a precision does
        costs = {}
    elif sum(len(task.gold(note)) for note in dev) * MAX_COST < 1:  # too few labels to show so small a cost
        costs = {each: max(cost, _mean_change(answers["fp32"], answers[each])) for each, cost in costs.items()}
    store_precisions(folder, {each: {"dev": scores[each], "cost": costs.get(each)} for each in scores})
    chosen = named or choose_precision(folder, costs, device)
    return Scored(models[chosen], chosen, scores)


def _mean_change(before: list[list[Annotation]], after: list[list[Annotation]]) -> float:
    """Of the answers' probabilities. One that is not given has none."""
    old, new = (
        {(number, each.key): each.probability or 0.0 for number, own in enumerate(answers) for each in own}
        for answers in (before, after)
    )
    return fmean([abs(old.get(key, 0) - new.get(key, 0)) for key in old | new] or [0])
