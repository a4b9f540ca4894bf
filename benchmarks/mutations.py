"""Breaks ten things on purpose, and checks that the tests notice: python -m benchmarks.mutations [CHECKOUT]

Each fault is made in a copy of the checkout, and only the tests that should catch it are run.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

SOURCE = ("clinmlm", "preprocessing", "pretraining", "finetuning")
# The code, what it becomes, and the tests' file and pytest's -k.
FAULTS = {
    "a mask rate": (
        "float(settings.entity_rate)",
        "settings.entity_rate / 2",
        "test_released.py test_runs.py",
        "batches",
    ),
    "the order of blocks": (
        "np.divmod(index, self.batch_size)",
        "np.divmod(index // 2, self.batch_size)",
        "test_loader.py",
        "",
    ),
    "dropout after a resume": ("generator.manual_seed(seed)", "pass", "test_survival.py", "stops_in_and_between"),
    "the loss on several ranks": (
        "settings.mlm_loss * self.cluster.size / max(labels, 1)",
        "settings.mlm_loss / max(len(batch.labels), 1)",
        "test_layouts.py",
        "twenty_steps or each_stage",
    ),
    "a UTF-16 offset": ("text, {_TWO_UNITS: -1}, 0)", "text, {}, 0)", "test_xmi.py test_ctakes.py", ""),
    "an opt-out": ('note = Dropped("excluded_patient", note_id=note.id)', "pass", "test_job.py", "excluded"),
    "a patient's split": (
        "if note.group in taken]\n\n\ndef _without",
        "if note.group in taken][1:]\n\n\ndef _without",
        "test_splits.py",
        "",
    ),
    "a window's words": ("line[first - instance.first_word :]", "line[: covered - first]", "test_tasks.py", ""),
    "the paired test": ("stats.ttest_rel(second, first)", "stats.ttest_ind(second, first)", "test_compare.py", ""),
    "a resumed table": ("        os.truncate(path, ", "        (path, ", "test_findings.py", "killed"),
}


def is_caught(root: Path, code: str, fault: str, files: str, keywords: str) -> bool:
    [path] = {path.resolve() for folder in SOURCE for path in (root / folder).rglob("*.py") if code in path.read_text()}
    tests = [test for name in files.split() for test in (root / "tests").rglob(name)]
    sound = path.read_text()
    path.write_text(sound.replace(code, fault))
    try:
        command = [sys.executable, "-m", "pytest", "-xq", "--tb=no", "-k", keywords, *map(str, tests)]
        done = subprocess.run(
            command, cwd=root, env=os.environ | {"PYTHONPATH": str(root)}, capture_output=True, text=True
        )
    finally:
        path.write_text(sound)
    print(
        *(line for line in done.stdout.splitlines() if line.startswith(("FAILED", "ERROR"))), sep="\n", file=sys.stderr
    )
    return done.returncode == 1


def main(checkout: str = ".") -> None:
    with tempfile.TemporaryDirectory() as scratch:
        root = shutil.copytree(checkout, Path(scratch, "copy"), symlinks=True, ignore=shutil.ignore_patterns(".*"))
        missed = 0
        for name, fault in FAULTS.items():
            missed += not (caught := is_caught(root, *fault))
            print(f"{name}: {'caught' if caught else 'MISSED'}")
    sys.exit(bool(missed))


if __name__ == "__main__":
    main(*sys.argv[1:])
