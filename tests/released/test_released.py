"""What users stored with a release opens, resumes and predicts. `record.py` made the files, with that release."""

import dataclasses
import json
import shutil
import tarfile
from pathlib import Path

import pytest
from pyarrow import csv

from clinmlm.core.settings.stored import completed
from clinmlm.finetuning import FinetuneSettings, Predictor
from clinmlm.models.tasks.base import Task
from clinmlm.preprocessing.settings import PreprocessSettings
from clinmlm.pretraining.settings import PretrainSettings
from clinmlm.workflows.studies.design import read_design
from clinmlm.workflows.studies.planning import plan
from tests.helpers import clinmlm, said_by
from tests.released.record import FINDINGS, FINETUNE, PRETRAIN, RESULTS, printed_by


@pytest.fixture(autouse=True, params=sorted(Path(__file__).parent.glob("*.tar.xz")), ids=lambda path: path.name[:7])
def release(request, tmp_path, monkeypatch):
    with tarfile.open(request.param) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def read(path):
    return json.loads(Path(path).read_text())


def table(path):
    """Less the notes' ids, which are not stored in any model."""
    return [{name: row[name] for name in row.keys() - {"note_id"}} for row in csv.read_csv(path).to_pylist()]


def assert_holds(now, before):
    """Keys may be added, and another CPU may round differently."""
    if isinstance(before, dict):
        for name in before.keys() - {"auc_interval", "caveats", "finding"}:  # an audit's judgement may improve
            assert_holds(now[name], before[name])
    elif isinstance(before, list):
        for pair in zip(now, before, strict=True):
            assert_holds(*pair)
    else:
        assert now == (pytest.approx(before, abs=2e-3) if isinstance(before, float) else before)


@pytest.mark.parametrize("name", ["inspect", "score"])
def test_a_command_prints_what_it_printed(name):
    assert_holds(json.loads(printed_by(name)), read(f"{name}.printed"))


def test_a_model_predicts_what_it_predicted():
    now, before = printed_by("predict"), Path("predict.printed").read_text()
    assert_holds(*([json.loads(line)["predicted"] for line in text.splitlines()] for text in (now, before)))


def test_stored_scores_are_compared_and_a_run_is_audited():
    now, before = json.loads(printed_by("compare")), read("compare.printed")
    assert_holds(now, {name: before[name] for name in ("difference", "paired_p", "welch_p")})
    assert json.loads(printed_by("audit")).keys() >= read("audit.printed").keys()


def test_a_models_mistakes_are_found_on_the_dev_notes_that_it_had(printed, refused):
    for name in (each for each in ("results", *RESULTS) if Path(each).exists()):
        flags = {"data": "verbs/rows.csv"} if name == "plain" else {}  # the others' notes lie beside them
        [run] = read(f"{name}/results.json")["runs"]
        assert f" {run['dev']:.4f} on " in printed("analyze", "errors", name, show_text=True, **flags)
        assert "holds patients" in Path(name, "errors.html").read_text()
    assert "A only" in printed("analyze", "errors", "study/results/base", "study/results/notes-entity")
    Path("entities").rename("moved")
    assert "does not say where entities is" in refused("analyze", "errors", "results")


def test_a_model_with_no_masked_lm_head_does_not_pass_an_audit(refused):
    model = next(Path("results").glob("cells/*/model"))
    assert "would show no leak" in refused("audit", corpus=PRETRAIN["corpus"], model=model, base="model")


def test_results_are_reused_and_gain_a_seed_under_their_own_settings(capsys, refused):
    before = read("results/results.json")
    assert "--dev_documents was" in refused("finetune", **FINETUNE, dev_documents=2)
    assert "1 of 2 trials to train" in said_by("finetune", capsys, **FINETUNE, seeds=[42, 1])
    now = read("results/results.json")
    assert_holds(now["runs"][0], before["runs"][0])
    assert now["settings"].items() >= (before["settings"] | {"seeds": [42, 1]}).items()


@pytest.mark.parametrize("release", [Path(__file__).with_name("dee5c98.tar.xz")], indirect=True, ids=["dee5c98"])
class TestFormatsSinceTheFirstRelease:
    @pytest.mark.parametrize("name", RESULTS)
    @pytest.mark.parametrize("is_finished", [True, False])
    def test_the_command_that_began_results_goes_on_with_them(self, name, is_finished, capsys):
        before = read(f"{name}/results.json")
        if not is_finished:  # and then no file names the grid
            Path(name, "results.json").unlink()
        assert "0 of 1 trials to train" in said_by("finetune", capsys, **RESULTS[name])
        assert_holds(read(f"{name}/results.json")["runs"], before["runs"])

    def test_unfinished_results_keep_the_papers_rate_where_their_recipe_named_none(self, capsys):
        Path("plain/results.json").unlink()
        Path("mine.yaml").write_text("epochs: 10")
        assert "0 of 1 trials to train" in said_by("finetune", capsys, **RESULTS["plain"], recipe="mine.yaml")

    def test_a_classifier_still_reads_only_the_opening_that_it_learned_from(self):
        opening = "She had fever on Monday. " * 30
        assert (
            Predictor("plain")(opening + "He denies rash.")[0]["probability"]
            == Predictor("plain")(opening)[0]["probability"]
        )

    def test_findings_are_made_again_and_their_table_is_known(self, refused):
        assert "is there already" in refused("predict", **FINDINGS, output="findings.csv")
        before = table("findings.csv"), table("findings.links.csv")
        clinmlm("predict", **FINDINGS, output="findings.csv", overwrite=True)
        assert_holds([table("findings.csv"), table("findings.links.csv")], list(before))

    def test_a_stopped_table_of_findings_ends_whole(self):
        """Killed as its files were moved into place, so that the links are there already."""
        before, about = table("findings.csv"), read("findings.csv.json")
        (work := Path("findings.csv.unfinished")).mkdir()
        Path("findings.csv").rename(work / "table-entities.csv")
        Path("findings.csv.json").unlink()
        (work / "state.json").write_text(json.dumps(about | {"time_types": ["Day"], "bytes": {}, "digest": ""}))
        for name in ("entities.jsonl", "links.jsonl", "lock"):
            (work / name).touch()
        clinmlm("predict", **FINDINGS, output="findings.csv")
        assert_holds(table("findings.csv"), before)
        assert not work.exists()

    def test_an_onnx_export_and_a_corpus_with_canaries_open(self, printed):
        text = "She denies chest pain on Monday."
        assert_holds(Predictor("onnx")(text), Predictor("results")(text))
        assert json.loads(printed("inspect", "canaries", json=True))["notes_read"] >= 60


@pytest.mark.slow
def test_a_study_goes_on_with_its_own_defaults_and_everything_is_reported(printed):
    results = Path("study/results/notes-entity/verbs/seed2")
    before = read(results / "results.json")["settings"]
    shutil.rmtree(results)
    if "one_pass" in before:  # for one release, the file names its paper's recipe, as the shipped studies have come to
        Path("study.yaml").write_text(Path("study.yaml").read_text() + "finetune: {recipe: swedish-clinical}\n")
    study, jobs = plan(read_design("study.yaml", []), Path("study"))
    [job] = (each for each in jobs if not each.is_finished())
    clinmlm(job.stage, *job.arguments)  # in this process, which is warm
    study.save()
    now = read(results / "results.json")["settings"]
    assert now.items() >= (before | {"max_chunks": 1, "keep_overlap": True}).items()
    assert "notes-entity" in printed("study", "study.yaml", output="study")
    clinmlm("report", PRETRAIN["corpus"], "finished", "results", output="report.html")
    assert "span_f1" in Path("report.html").read_text()


def test_a_study_keeps_its_defaults_for_more_seeds_and_arms(printed):
    grown = Path("study.yaml").read_text().replace("[1, 2]", "[1, 2, 3]")
    Path("study.yaml").write_text(grown.replace("arms:", "arms:\n  random: {masking: random, steps: 2}"))
    commands = printed("study", "study.yaml", output="study", dry_run=True)
    assert commands.count("--stop_on=loss") == commands.count("clinmlm finetune") == 5
    assert commands.count("--learning_rate=5e-05") == commands.count("clinmlm pretrain") == 1


def test_a_study_keeps_its_defaults_for_a_run_with_no_checkpoint(printed):
    [run] = Path("study/runs").glob("*/seed*")
    for folder in (*Path("study/results/notes-entity").iterdir(), run / "final", run / "checkpoints"):
        shutil.rmtree(folder)
    assert "--learning_rate=5e-05" in printed("study", "study.yaml", output="study", dry_run=True)


@pytest.mark.slow
def test_tagged_lines_give_the_same_corpus():
    clinmlm("preprocess", input="tagged.jsonl", heldout_fraction=0.3, tokenizer="model", output="corpus")
    now, before = (read(f"{folder}/manifest.json") for folder in ("corpus", PRETRAIN["corpus"]))
    assert_holds(now["counts"], before["counts"])


def test_a_model_card_opens():
    from huggingface_hub import ModelCard

    for path in ("finished/final/README.md", *Path("results").glob("cells/*/model/README.md")):
        assert ModelCard.load(path).data.library_name == "transformers"


def test_every_setting_that_a_release_lacks_states_its_old_behaviour():
    """If this fails, declare the new setting with `added_setting`."""
    pretraining = {f"--{name}" for name in PretrainSettings("", "", "").fixed()}
    assert pretraining <= completed(read("finished/run.json")["fixed"], PretrainSettings, "--").keys()
    finetuning = FinetuneSettings(task="ner", data=["x"], model=["x"], output="x").record()
    assert finetuning.keys() <= completed(read("results/results.json")["settings"], FinetuneSettings).keys()
    task = completed(read(next(Path("results").rglob("clinmlm_task.json"))), Task)
    assert {field.name for field in dataclasses.fields(Task)} <= task.keys()
    corpus = completed(read(f"{PRETRAIN['corpus']}/manifest.json")["settings"], PreprocessSettings)
    assert {field.name for field in dataclasses.fields(PreprocessSettings)} - corpus.keys() == {
        "input",
        "output",
        "overwrite",
    }
