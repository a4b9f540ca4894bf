"""An experiment's baselines. Trials that have the same training notes share them."""

from functools import cache, cached_property, lru_cache

from clinmlm.finetuning.baselines import Baseline, Instances
from clinmlm.finetuning.baselines.rule import rule_baseline
from clinmlm.finetuning.baselines.tagger import tagger_baseline
from clinmlm.finetuning.training.crf import train_crf
from clinmlm.finetuning.training.defaults import THRESHOLDS
from clinmlm.finetuning.training.mixing import chosen_mix
from clinmlm.finetuning.training.plan import Experiment
from clinmlm.finetuning.training.splits import Split
from clinmlm.models.annotations import LabelledNote
from clinmlm.models.mixing.features import Matches
from clinmlm.models.mixing.mix import Mix
from clinmlm.models.tasks.base import count_targets
from clinmlm.models.tasks.ner import Ner

Notes = tuple[LabelledNote, ...]
_KEPT = 16  # training sets; there is one for each fold, and for each seed's sample


class Baselines:
    def __init__(self, experiment: Experiment, instances: Instances) -> None:
        self._experiment, self._instances = experiment, instances
        self._mixes, self._fitted = lru_cache(_KEPT)(self._train_crf), lru_cache(_KEPT)(self._fit)

    def even_mix(self, split: Split) -> Mix:
        """With the CRF that is both a baseline and a part of the model."""
        return self._mixes(tuple(split.train))

    def of(self, split: Split) -> dict[str, Baseline]:
        """By the names that they have in results."""
        return self._fitted(tuple(split.train), tuple(split.dev))

    def rule(self, split: Split) -> Baseline | None:
        task = self._experiment.task
        labels = {each.label for note in split.train for each in task.gold(note)}
        return rule_baseline(task, labels, self._experiment.settings.context_rules)

    @cached_property
    def _matches(self) -> Matches:
        return Matches(self._experiment.terms.lexicon)

    def _train_crf(self, train: Notes) -> Mix:
        labels = sorted(count_targets(each for note in train for each in self._instances(note)))
        return Mix(train_crf(train, self._matches, labels), self._matches, labels)

    def _fit(self, train: Notes, dev: Notes) -> dict[str, Baseline]:
        task, split = self._experiment.task, Split(list(train), list(dev), [])
        if not isinstance(task, Ner):
            from clinmlm.finetuning.baselines.linear import linear_baseline  # scikit-learn takes seconds to import

            has_threshold = task.head == "multilabel" or (task.name == "tlink" and task.one_pass)
            thresholds = THRESHOLDS if has_threshold else [task.threshold]
            fitted = {"linear": linear_baseline(task, split, self._instances, thresholds), "rule": self.rule(split)}
            return {name: cache(baseline) for name, baseline in fitted.items() if baseline}
        mix = self._mixes(train)
        crf, _ = chosen_mix(mix, list(map(mix.evidence, dev)), weights=[0.0])
        tagger = tagger_baseline(self._matches.taggers, split)
        return {"tagger": cache(tagger), "crf": cache(lambda note: crf.entities(crf.evidence(note)))}
