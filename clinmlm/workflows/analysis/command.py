"""The analyses. Each gives its tables, and with --output writes a page as `clinmlm report` does."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from simple_parsing import choice, field

from clinmlm.core.errors import ClinmlmError
from clinmlm.core.settings.base import Settings
from clinmlm.finetuning.readers.settings import ReadingSettings
from clinmlm.finetuning.training.plan import short_names
from clinmlm.models.taggers import BUILT_IN
from clinmlm.models.tasks import TASKS
from clinmlm.preprocessing.settings import TagSettings
from clinmlm.workflows.pages.blocks import Section


@dataclass(kw_only=True)
class PiecesSettings(ReadingSettings):
    """Counts the tokens that each tokenizer needs for a sentence and for an entity, on each corpus.

    $ clinmlm analyze pieces --tokenizer base base-with-words --input notes/
    """

    tokenizer: list[str]
    """Hugging Face names or folders."""
    input: list[str] = field(default_factory=list)
    """Notes, as for `preprocess`. Each is a corpus of its own."""
    tagger: str = BUILT_IN
    """Finds their entities, as in `preprocess`."""
    data: list[Path] = field(default_factory=list)
    """Labelled corpora, as for `finetune`, whose gold entities count."""
    task: str | None = choice(*TASKS, default=None)
    """What --data is labelled for."""
    output: Path | None = None
    """Also write this HTML page."""


@dataclass(kw_only=True)
class AblateSettings(ReadingSettings):
    """Tests what a clinical vocabulary is worth. It copies a model twice, for you to fine-tune: without the entity
    words that only it keeps whole, and with another tokenizer.

    $ clinmlm analyze ablate --model pubmedbert --reference bert --task ner --data annotated/ --output copies
    """

    model: str
    """A WordPiece model with an in-domain vocabulary, such as PubMedBERT."""
    reference: str
    """The general tokenizer to compare with, and to swap in."""
    task: str = choice(*TASKS)
    """What --data is labelled for."""
    data: Path
    """A labelled corpus. The entities are those of its given training split, or else of all of it."""
    output: Path
    """The folder for the two models."""


@dataclass(kw_only=True)
class ErrorsSettings(Settings):
    """Shows where a model goes wrong on its dev notes, and which labels look mistaken. Given two models, it counts
    what one gets right and the other wrong on the test notes.

    $ clinmlm analyze errors results --show_text
    $ clinmlm analyze errors results/base results/final --output errors.html
    """

    results: Path = field(positional=True)
    """One model's results: the --output of `finetune`, or a folder in it."""
    other: Path | None = field(positional=True, default=None)
    """Another model's results, to compare with."""
    show_text: bool = field(default=False, action="store_true")
    """Write a private page with each mistake marked in its sentence. Without it, only counts are given."""
    output: Path | None = None
    """The HTML page to write. With --show_text it is RESULTS/errors.html unless given."""

    # --- For one model ---
    seed: int | None = None
    """The seed whose model to look at. Unset: the best on dev, which `predict` uses."""
    data: Path | None = None
    """The annotated notes that `finetune` read, if they have moved, or the results do not say where they are."""
    text_dir: Path | None = None
    """The same for the --text_dir of `finetune`."""

    def __post_init__(self) -> None:
        super().__post_init__()
        given = [name for name in ("show_text", "seed", "data", "text_dir") if getattr(self, name)]
        if self.other and given:
            raise ClinmlmError(f"--{given[0]} is for one model; remove it, or give one results folder")


@dataclass(kw_only=True)
class AttentionSettings(Settings):
    """Plots what one attention head looks at in one sentence, for each model.

    $ clinmlm analyze attention --model base run/final --text 'steroid <e> injection </e> <t> date </t>'
    """

    model: list[str]
    """Encoders by name or folder, or results folders."""
    text: str
    """The sentence, with any markers. The page will show it."""
    layer: int = -1
    """The layer, counted from 0; -1 is the last."""
    head: int = 0
    """The attention head, counted from 0."""
    output: Path = Path("attention.html")
    """The HTML page."""


def pieces(settings: PiecesSettings) -> Section:
    if not (settings.input or settings.data) or (settings.data and not settings.task):
        raise ClinmlmError("there is no corpus to count; give --input, or --task and --data")
    from clinmlm.core.encoders.pretrained import load_tokenizer
    from clinmlm.preprocessing.steps.selection import usable_notes
    from clinmlm.workflows.analysis.pieces import Texts, count_pieces, gold_texts, pieces_section, tagged_texts

    def corpora() -> Iterator[Iterable[Texts]]:
        reading = {name: getattr(settings, name) for name in ("encoding", "quotes", "keep_markup")}
        for path in settings.input:
            tagging = TagSettings(
                input=[path], text_column=settings.asked_text_column, tagger=settings.tagger, **reading
            )
            yield tagged_texts(usable_notes(tagging), tagging)
        for labelled in settings.data:
            yield gold_texts(settings.task or "", labelled, settings)

    tokenizers = {name: load_tokenizer(each) for name, each in _named(settings.tokenizer).items()}
    names = _named([*settings.input, *settings.data])
    tallies = {name: count_pieces(texts, tokenizers) for name, texts in zip(names, corpora(), strict=True)}
    return _written(pieces_section(tallies), settings.output)


def ablate(settings: AblateSettings) -> str:
    from clinmlm.workflows.analysis.pieces import gold_texts
    from clinmlm.workflows.refitting import SWAPPED, WITHOUT_WORDS, write_ablations

    entities = [each for note in gold_texts(settings.task, settings.data, settings, "train") for each in note.entities]
    removed = write_ablations(settings.model, settings.reference, entities, settings.output)
    return (
        f"{settings.output / WITHOUT_WORDS} lacks {removed:,} entity words.\n"
        f"{settings.output / SWAPPED} has the tokenizer of {settings.reference}."
    )


def errors(settings: ErrorsSettings) -> Section | str:
    if settings.other:
        return _written(_disagreements(settings.results, settings.other), settings.output)
    from clinmlm.workflows.analysis.mistakes.command import describe_mistakes
    from clinmlm.workflows.analysis.mistakes.dev_set import read_dev_set

    dev = read_dev_set(settings.results, settings.seed, settings.data, settings.text_dir, settings.show_text)
    return describe_mistakes(dev, settings.output, settings.show_text)


def _disagreements(a: Path, b: Path) -> Section:
    from clinmlm.workflows.analysis.comparison import read_pairs
    from clinmlm.workflows.analysis.disagreements import disagreement_tables

    pairs = read_pairs(a, b)
    if not all(measure.task for pair in pairs for measure in pair):
        raise ClinmlmError("a CSV file of scores holds no predictions; give two results folders")
    tables = [table for pair in pairs for table in disagreement_tables(*pair)]
    return Section("Errors", [f"A: {a}. B: {b}.", *tables])


def attention(settings: AttentionSettings) -> Section:
    from clinmlm.workflows.analysis.attention import attention_section

    section = attention_section(_named(settings.model), settings.text, settings.layer, settings.head)
    return _written(section, settings.output, has_text=True)


def _named(paths: Iterable[str | Path]) -> dict[str, str]:
    given = list(map(str, paths))
    return dict(zip(short_names(list(map(Path, given))), given, strict=True))


def _written(section: Section, output: Path | None, has_text: bool = False) -> Section:
    from clinmlm.workflows.pages.page import write_page

    if output:
        write_page(output, section.title, [section], has_text)
    return section
