"""One experiment on one device: its encoded notes, and the training of a trial."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from filelock import FileLock

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.formats.results import DEV_PREDICTIONS, FORMAT_VERSION, LOSES_TO_RULE
from clinmlm.core.storage import make_folder
from clinmlm.core.storage.folders import discard, remove_partial_folders, whole_folder
from clinmlm.core.storage.records import write_json
from clinmlm.core.terminal import say
from clinmlm.finetuning.baselines.fitting import Baselines
from clinmlm.finetuning.training.defaults import THRESHOLDS
from clinmlm.finetuning.training.embeddings import only_used_embeddings
from clinmlm.finetuning.training.loop import fit
from clinmlm.finetuning.training.mixing import chosen_mix
from clinmlm.finetuning.training.plan import Experiment, Trial
from clinmlm.finetuning.training.splits import Split
from clinmlm.models.annotations import LabelledNote
from clinmlm.models.classifier import Classifier, make_builder
from clinmlm.models.devices import find_devices
from clinmlm.models.scoring.predictions import write_predictions
from clinmlm.models.tasks.base import Instance, count_targets
from clinmlm.models.tasks.ner import Ner
from clinmlm.tagging.linking import learn_codes

TRIAL_FILE = "cell.json"  # written last, so it marks a finished trial
MODEL_FOLDER = "model"
MAX_LABELS = 50_000


class Runner:
    def __init__(self, experiment: Experiment, device: str) -> None:
        self.experiment = experiment
        self.task = experiment.task
        [self.device] = find_devices([device], experiment.precision)
        settings = experiment.settings
        assert settings.max_length
        self.builder, self._known = make_builder(experiment.model, self.task, settings.max_length, settings.keep_case)
        self._encoded: dict[LabelledNote, list[Instance]] = {}
        self.baselines = Baselines(experiment, lambda note: self.instances([note])[0])

    def train(self, trial: Trial) -> None:
        folder = self.experiment.trial_folder(trial)
        make_folder(str(folder))
        with FileLock(folder.with_name(f".{trial.name}.lock")):  # the same command may have been started twice
            if not (folder / TRIAL_FILE).exists():
                write_json(folder / TRIAL_FILE, self._train(trial, folder))

    def _train(self, trial: Trial, folder: Path) -> dict[str, Any]:
        experiment, task = self.experiment, self.task
        split = experiment.split(trial)
        train, dev = self.flat(split.train), self.flat(split.dev)
        labels = sorted(count_targets(train))
        if not dev or not (1 if task.head == "multilabel" else 2) <= len(labels) <= MAX_LABELS:
            raise ClinmlmError(
                f"{experiment.data}: gives {len(labels):,} labels to learn and {len(dev):,} dev instances;"
                f" check that it has 2 to {MAX_LABELS:,} labels, in the right column"
            )
        torch.manual_seed(trial.seed)
        classifier = Classifier.start(experiment.model, task, self.builder, self._known, labels, self.device)
        self._drop_padding_if_asked(classifier)
        if experiment.settings.frozen_encoder:
            for name, weights in classifier.head.encoder_of(classifier.module).named_parameters():
                weights.requires_grad_(name.startswith("pooler."))  # which is new, and part of the head
        dev_gold = task.beside_gold(split.dev, [[] for _ in split.dev])

        thresholds = [task.threshold] if experiment.settings.threshold else THRESHOLDS

        def score_dev(logits: list[torch.Tensor]) -> float:
            """At the best threshold, which the classifier is left with."""
            scores = {}
            for threshold in thresholds:
                classifier.task = replace(task, threshold=threshold)
                decoded = classifier.decode(split.dev, self.instances(split.dev), logits)
                notes = [note._replace(predicted=items) for note, items in zip(dev_gold, decoded, strict=True)]
                scores[classifier.task] = task.headline(notes)
            classifier.task = max(scores, key=scores.__getitem__)
            return scores[classifier.task]

        with only_used_embeddings(classifier, [*train, *dev]):
            history, best = fit(
                classifier,
                train,
                dev,
                score_dev,
                experiment.settings,
                learning_rate=trial.learning_rate,
                batch_size=trial.batch_size,
                seed=trial.seed,
                name=experiment.title + trial.name,
            )
        discard(folder / MODEL_FOLDER)  # from a start that was cut short
        remove_partial_folders(folder)
        record: dict[str, Any] = {"dev": best.dev if best else None}
        if best:
            if len(thresholds) > 1:
                score_dev(classifier.all_logits(dev))
            if isinstance(task, Ner) and not experiment.settings.encoder_only:
                record = self._add_crf(classifier, split, experiment.title + trial.name)
            answers = classifier.predict(split.dev, self.instances(split.dev))
            write_predictions(folder / DEV_PREDICTIONS, task.name, task.beside_gold(split.dev, answers))
            against_rule = self._against_rule(split, best.dev, experiment.title + trial.name)
            record |= against_rule
            with whole_folder(folder / MODEL_FOLDER) as partial:
                classifier.save(partial, **against_rule, **self._word_threshold(classifier, split.dev))
                if isinstance(task, Ner):
                    learn_codes([(note.text, note.mentions) for note in split.train], partial)
        return {
            "version": FORMAT_VERSION,
            **trial._asdict(),
            **record,
            "best_epoch": best.epoch if best else None,
            "train_instances": len(train),
            "train_truncated": sum(instance.truncated for instance in train),
            "max_length": self.builder.max_length,
            "precision": str(self.device.dtype).removeprefix("torch."),
            "epochs": [epoch._asdict() for epoch in history],
        }

    def _add_crf(self, classifier: Classifier, split: Split, name: str) -> dict[str, Any]:
        mix, logits = self.baselines.even_mix(split), classifier.all_logits(self.flat(split.dev))
        chances = classifier.encoder_chances(split.dev, self.instances(split.dev), logits)
        mix, dev = chosen_mix(mix, list(map(mix.evidence, split.dev, chances)))
        step = "with" if mix.note_step else "without"
        say(f"{name}, mixed with the CRF at a weight of {mix.encoder_weight:g}, {step} the note step: dev {dev:.4f}")
        classifier.mix = mix
        return {"dev": dev, "encoder_weight": mix.encoder_weight, "note_step": mix.note_step}

    def _against_rule(self, split: Split, dev: float, name: str) -> dict[str, float]:
        """`predict` falls back on the rule for a model that loses to it."""
        if not (rule := self.baselines.rule(split)):
            return {}
        score = self.task.headline(self.task.beside_gold(split.dev, list(map(rule, split.dev))))
        if score > dev:
            say(f"{name}: the rule scores {score:.4f} on dev, above its {dev:.4f}, so `predict` would use the rule")
        return {"rule_dev": score, LOSES_TO_RULE: score > dev}

    def _word_threshold(self, classifier: Classifier, dev: list[LabelledNote]) -> dict[str, float]:
        """The highest at which --target_recall of dev's entity words are found."""
        if not (recall := self.experiment.settings.target_recall) or not isinstance(self.task, Ner):
            return {}
        pairs = zip(dev, classifier.chances(dev, self.instances(dev)), strict=True)
        words = [word for note, chances in pairs for word in self.task.word_chances(note, chances, classifier.labels)]
        gold = sorted((chance for chance, is_gold in words if is_gold), reverse=True) or [0.5]
        threshold = gold[math.ceil(recall * len(gold)) - 1]
        found = [is_gold for chance, is_gold in words if chance >= threshold]
        precision = sum(found) / max(len(found), 1)
        say(
            f"from a probability of {threshold:.3g}, {recall:g} of dev's entity words are found,"
            f" at a precision of {precision:.3f}"
        )
        return {"word_threshold": threshold, "word_recall": sum(found) / len(gold), "word_precision": precision}

    def _drop_padding_if_asked(self, classifier: Classifier) -> None:
        """Unasked, a CPU does so too, if the model can."""
        asked = self.experiment.settings.unpadded
        if (asked or (asked is None and self.device.name == "cpu")) and (fault := classifier.drop_padding()) and asked:
            raise ClinmlmError(f"{self.experiment.model}: {fault}; leave out --unpadded, and give a new --output")

    def instances(self, notes: Sequence[LabelledNote]) -> list[list[Instance]]:
        """Each note is encoded once for all trials."""
        for note in notes:
            if note not in self._encoded:
                self._encoded[note] = self.task.instances(note, self.builder)
        return [self._encoded[note] for note in notes]

    def flat(self, notes: Sequence[LabelledNote]) -> list[Instance]:
        return [instance for own in self.instances(notes) for instance in own]
