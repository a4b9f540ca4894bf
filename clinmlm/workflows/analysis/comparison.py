"""Whether model B's scores beat model A's: over seeds and test patients, with Holm's correction across tasks.

The fields of a `Comparison` are the keys of `compare --json`.
"""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import fmean, stdev

import numpy as np
from scipy import stats
from simple_parsing import field

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings
from clinmlm.core.terminal import printable, warn
from clinmlm.workflows.analysis import intervals, resampling
from clinmlm.workflows.analysis.intervals import ALPHA, LEAST_PATIENTS, Spread
from clinmlm.workflows.analysis.scores import Measure, read_scores

FORMAT_VERSION = 1
_NO_SPREAD = 1e-12  # scores that differ by less differ by rounding alone

Interval = tuple[float, float]


@dataclass(frozen=True)
class Side:
    scores: dict[int, float | None]  # None: the seed failed
    mean: float | None
    sd: float | None

    @classmethod
    def of(cls, measure: Measure) -> "Side":
        good = list(measure.good.values())
        return cls(measure.scores, fmean(good) if good else None, stdev(good) if len(good) > 1 else None)


@dataclass
class Comparison:
    """The difference, B less A, and its interval are over the paired seeds; with under two pairs, over all seeds."""

    name: str
    metric: str
    a: Side
    b: Side
    pairs: int
    difference: float | None = None
    interval: Interval | None = None
    paired_p: float | None = None
    welch_p: float | None = None
    holm_p: float | None = None
    bootstrap_interval: Interval | None = None
    documents: int | None = None  # patients or documents in the smallest test set
    notes: int | None = None  # in that set
    overall_interval: Interval | None = None  # over seeds and test patients together
    overall_p: float | None = None  # which goes with it, after Holm's correction
    patients_needed: int | None = None  # where that interval holds 0 or is lacking
    notes_needed: int | None = None
    from_table: bool = False  # a CSV file tells nothing of the test set

    @property
    def verdict(self) -> str:
        if self.difference is None:
            return "no score on one side"
        if self.holm_p is None:
            return "no test: too few seeds" if min(map(_good_seeds, (self.a, self.b))) < 2 else "no test: no spread"
        if self.holm_p >= ALPHA:
            return "no difference shown"
        direction = "higher" if self.difference > 0 else "lower"
        holds = self.from_table or (self.overall_p is not None and self.overall_p < ALPHA)
        return direction if holds else f"{direction} on these documents only"


def _good_seeds(side: Side) -> int:
    return sum(score is not None for score in side.scores.values())


@dataclass
class CompareSettings(Settings):
    """Tests whether model B's scores differ from model A's by more than chance, task by task.

    $ clinmlm compare results/base results/final
    """

    a: Path = field(positional=True)
    """The baseline: one model's results folder, an arm's in a study, or a CSV file with `seed` and `score` columns."""
    b: Path = field(positional=True)
    """The same for the other model."""
    json: bool = field(default=False, action="store_true")
    """Print one JSON object."""


def compare_folders(settings: CompareSettings) -> tuple[list[Comparison], Comparison | None]:
    """Every task's comparison; and the headline's, where there is just one."""
    pairs = read_pairs(settings.a, settings.b)
    comparisons = compare(pairs)
    headlines = [each for each, (measure, _) in zip(comparisons, pairs, strict=True) if measure.is_headline]
    return comparisons, headlines[0] if len(headlines) == 1 else None


def as_record(comparisons: list[Comparison], headline: Comparison | None) -> dict[str, object]:
    tasks = [asdict(each) | {"verdict": each.verdict} for each in comparisons]
    top = tasks[comparisons.index(headline)] if headline else dict.fromkeys(tasks[0])
    return {"version": FORMAT_VERSION, **top, "tasks": tasks}


def read_pairs(first: Path, second: Path) -> list[tuple[Measure, Measure]]:
    a, b = read_scores(first), read_scores(second)
    if not (pairs := shared_measures(a, b, (first, second))):
        raise ClinmlmError(f"{first} and {second}: share no task; give each one model's results folder")
    if alone := [measure.name for place, measure in (a | b).items() if place not in a.keys() & b.keys()]:
        warn(f"only one side has {printable(', '.join(alone))}, so that is left out")
    return pairs


def shared_measures(
    a: Mapping[str, Measure], b: Mapping[str, Measure], names: Sequence[object]
) -> list[tuple[Measure, Measure]]:
    """Refuses scores that do not compare. `names` are A's and B's, for the message."""
    pairs = [(a[place], b[place]) for place in a if place in b]
    for first, second in pairs:
        if first.task and second.task and (first.task, first.metric) != (second.task, second.metric):
            raise ClinmlmError(
                f"{names[0]} holds {first.task} and {names[1]} {second.task}; compare one task's results"
            )
        if len(first.test_sets | second.test_sets) > 1:
            raise ClinmlmError(
                f"{names[0]} and {names[1]}: {first.name} was scored on different test sets;"
                " fine-tune both with the same --data, --split_seed and --folds"
            )
    return pairs


def compare(pairs: Sequence[tuple[Measure, Measure]]) -> list[Comparison]:
    comparisons = [_compare_one(a, b) for a, b in pairs]
    over_seeds = _corrected([each.welch_p if each.paired_p is None else each.paired_p for each in comparisons])
    overall = _corrected([each.overall_p for each in comparisons])
    for comparison, *own in zip(comparisons, over_seeds, overall, strict=True):
        comparison.holm_p, comparison.overall_p = own
    return comparisons


def _corrected(p_values: Sequence[float | None]) -> list[float | None]:
    """A task that gave no test still counts in the family, which errs on the side of caution."""
    adjusted = holm([1 if p is None else p for p in p_values])
    return [None if raw is None else p for raw, p in zip(p_values, adjusted, strict=True)]


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return np.minimum(adjusted, 1).tolist()


def _compare_one(a: Measure, b: Measure) -> Comparison:
    shared = sorted(a.good.keys() & b.good.keys())
    result = Comparison(
        a.name if a.task else b.name, a.metric if a.task else b.metric, Side.of(a), Side.of(b), len(shared)
    )
    if not a.good or not b.good:
        return result
    seeds_a, seeds_b = (shared, shared) if len(shared) > 1 else (list(a.good), list(b.good))
    first, second = np.array([a.good[seed] for seed in seeds_a]), np.array([b.good[seed] for seed in seeds_b])
    result.difference = difference = float(second.mean() - first.mean())
    over_seeds = None
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # one side may have no spread
        if None not in (result.a.sd, result.b.sd) and max(result.a.sd or 0, result.b.sd or 0) > _NO_SPREAD:
            welch = stats.ttest_ind(list(b.good.values()), list(a.good.values()), equal_var=False)
            result.welch_p = float(welch.pvalue)
            if (len(first), len(second)) == (len(a.good), len(b.good)):  # or it is another difference's interval
                over_seeds = Spread(stats.sem(first) ** 2 + stats.sem(second) ** 2, welch.df)
        if len(shared) > 1 and np.ptp(second - first) > _NO_SPREAD:
            result.paired_p = float(stats.ttest_rel(second, first).pvalue)
            over_seeds = Spread(stats.sem(second - first) ** 2, len(shared) - 1)
    result.interval = _around(difference, over_seeds.margin()) if over_seeds else None
    result.from_table = not (a.task and b.task)
    if not result.from_table:
        tests = ([test for seed in seeds for test in side.tests[seed]] for side, seeds in ((a, seeds_a), (b, seeds_b)))
        if sets := resampling.paired_tallies(*tests):
            result.bootstrap_interval = resampling.bootstrap_interval(sets)
            add_patients(result, over_seeds, sets)
    return result


def add_patients(result: Comparison, over_seeds: Spread | None, sets: Sequence[resampling.Terms]) -> None:
    """Fills in what the test patients add to the doubt, and how many would end it."""
    result.documents, result.notes = min((len(terms[0][1].documents), terms[0][1].notes) for terms in sets)
    patients, difference, over_patients = result.documents, result.difference or 0, resampling.patient_spread(sets)
    if over_seeds and patients >= LEAST_PATIENTS:
        result.overall_interval = _around(difference, intervals.margin(over_seeds, over_patients))
        result.overall_p = intervals.p_value(difference, over_seeds, over_patients)
        if result.overall_p < ALPHA:
            return
    variance = over_patients.variance if patients >= LEAST_PATIENTS else resampling.item_variance(sets)
    if abs(difference) > _NO_SPREAD and (patients < LEAST_PATIENTS or 2 * over_patients.margin() > abs(difference)):
        result.patients_needed = intervals.patients_needed(difference, over_seeds or Spread(0, 1), variance, patients)
        result.notes_needed = intervals.rounded_up(result.patients_needed * result.notes / patients)


def _around(middle: float, margin: float) -> Interval:
    return middle - margin, middle + margin
