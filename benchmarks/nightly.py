"""`predict` as a job: how it grows, on two workers and on Spark, a night's update, the dry run, and under kills.

python -m benchmarks.nightly $DATA/mtsamples/mtsamples.tar.xz MEASURE [--notes 2000] [--chars N] [flags of predict]

The notes are the archive's texts over and over, each copy with other digits. --chars cuts them short.
"""

import argparse
import csv
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path

import duckdb
import psutil

from benchmarks import gold
from benchmarks.preprocessing import Cost, run_command
from clinmlm.core.settings.flags import parse_settings
from clinmlm.prediction import PredictSettings, predict
from tests.emulators import SparkCluster

KILLS = 12
Write = Callable[[Iterable[int]], None]  # makes notes.csv of these notes


def write_notes(texts: list[str], numbers: Iterable[int]) -> None:
    """A negative number is a changed version of that note."""
    with Path("notes.csv").open("w", encoding="utf-8", newline="") as stream:
        table = csv.writer(stream)
        table.writerow(["note_id", "patient", "text"])
        for number in numbers:
            copy, own = divmod(abs(number), len(texts))
            digits = str.maketrans("0123456789", "".join(random.Random(copy).sample("0123456789", 10)))
            table.writerow([abs(number), abs(number) // 10, texts[own].translate(digits) + " No fever." * (number < 0)])


def command(output: str, flags: list[str]) -> list[str]:
    return ["predict", "--input=notes.csv", f"--output={output}/", *flags]


def run(name: str, output: str, flags: list[str]) -> Cost:
    cost = run_command(command(output, flags))
    seconds = f"{cost.cpu_seconds:.1f} CPU s, {cost.wall_seconds:.1f} s"
    print(f"{name}: {seconds}, {cost.peak_bytes / 1e6:,.0f} MB at most", flush=True)
    return cost


def digest(output: str) -> tuple[int, int]:
    """The number of rows and the sum of their hashes, as DuckDB reads the folder."""
    return duckdb.sql(f"SELECT count(*), sum(hash(found)) FROM '{output}/*.parquet' found").fetchall()[0]


def sizes(output: str) -> dict[Path, int]:
    return {path: path.stat().st_size for path in Path(output).rglob("part-*")}


def on_one_core() -> None:
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})


def growth(write: Write, notes: int, flags: list[str]) -> None:
    on_one_core()
    costs = []
    for count in (notes // 10, notes):
        write(range(count))
        costs.append(run(f"{count:,} notes, {Path('notes.csv').stat().st_size / 1e6:.0f} MB", f"of{count}", flags))
    small, large = costs
    seconds, memory = large.cpu_seconds / small.cpu_seconds, large.peak_bytes / small.peak_bytes
    print(f"{seconds:.1f} times the time, {memory:.2f} times the memory")
    night(write, notes, flags, large)


def night(write: Write, notes: int, flags: list[str], first: Cost) -> None:
    """A thousandth more notes, as 20,000 are of 20 million; and a tenth as many of the latest have changed."""
    output, more = f"of{notes}", max(notes // 1000, 10)
    changed = range(notes - 2 * more, notes, 20)
    whole = [*(-number if number in changed else number for number in range(notes)), *range(notes, notes + more)]
    alone = range(notes + more, notes + 2 * more)
    for name, numbers, own in (("the whole input", whole, []), ("--append", alone, ["--append"])):
        write(numbers)
        before = sizes(output)
        cost = run(f"{more:,} new notes, {name}", output, [*flags, *own])
        written = sum(size for path, size in sizes(output).items() if path not in before)
        share, parts = written / sum(sizes(output).values()), len(list(Path(output).glob("*.parquet")))
        print(f"  {cost.cpu_seconds / first.cpu_seconds:.1%} of the first job; it wrote {share:.1%} of {parts} parts")


def workers(write: Write, notes: int, flags: list[str]) -> None:
    """With no flag for either: the job takes the cores that it is given. One core needs no Beam."""
    write(range(notes))
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    two = run("two cores", "two", flags)
    on_one_core()
    one = run("one core", "one", flags)
    print(f"{one.wall_seconds / two.wall_seconds:.2f} times as fast; the same rows: {digest('one') == digest('two')}")


def spark(write: Write, notes: int, flags: list[str]) -> None:
    """The cluster is up already; starting its executors and the driver counts. CPU and memory are the driver's."""
    write(range(notes))
    local = run("two local workers", "local", [*flags, "--direct_num_workers=2"])
    with SparkCluster(Path.cwd()) as cluster:
        os.environ.update(cluster.environment)
        own = run("Spark", "spark", [*flags, "--runner=PySparkRunner", f"--spark_master_url={cluster.url}"])
    ratio = own.wall_seconds / local.wall_seconds
    print(f"Spark takes {ratio:.2f} times as long; the same rows: {digest('local') == digest('spark')}")


def dry_run(write: Write, notes: int, flags: list[str]) -> None:
    on_one_core()
    write(range(notes))
    start = time.process_time()
    told = predict(parse_settings(PredictSettings, [*command("found", flags)[1:], "--dry_run"], "predict"))
    print(f"the dry run: {time.process_time() - start:.1f} CPU s")
    truth = {"worker_hours": run("the job", "found", flags).cpu_seconds / 3600, "notes": notes}
    truth |= {"rows": digest("found")[0], "bytes": sum(sizes("found").values())}
    print(", ".join(f"{name} {told[name] / value:.2f}" for name, value in truth.items()), "of the truth")


def kills(write: Write, notes: int, flags: list[str]) -> None:
    """A first job, an update and an --overwrite. Each try is two copies at once, and a random process is killed."""
    draws, changed = random.Random(0), [-number if number % 3 else number for number in range(notes // 10, notes)]
    for name, numbers, own in (
        ("first", range(notes), []),
        ("update", changed, []),
        ("overwrite", changed, ["--overwrite"]),
    ):
        write(numbers)
        seconds = run(f"unbroken {name}", "unbroken", [*flags, *own]).wall_seconds
        words, killed = [sys.executable, "-m", "clinmlm", *command("found", [*flags, *own])], []
        while len(killed) < KILLS // 3:
            copies = [psutil.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(2)]
            if not (alive := psutil.wait_procs(copies, draws.uniform(0.2, 0.7) * seconds)[1]):
                break
            with suppress(psutil.Error):
                (victim := draws.choice([alive[0], *alive[0].children()])).kill()
                killed.append("launcher" if victim is alive[0] else "worker")
            for copy in psutil.wait_procs(alive, 5)[1]:  # one that took over
                copy.kill()
            psutil.wait_procs(alive)
        run(f"after kills of: {', '.join(killed)}", "found", [*flags, *own])
        print(f"  the same rows: {digest('found') == digest('unbroken')}", flush=True)


def main() -> None:
    measures = {each.__name__: each for each in (growth, workers, spark, dry_run, kills)}
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("archive", type=Path, help="a tar archive of text files")
    parser.add_argument("measure", choices=measures)
    parser.add_argument("--notes", type=int, default=2000)
    parser.add_argument("--chars", type=int)
    arguments, flags = parser.parse_known_args()
    texts = [text[: arguments.chars] for text in gold.texts(arguments.archive, 10**8)]
    flags = [str(Path(flag).resolve()) if Path(flag).exists() else flag for flag in flags]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        os.chdir(folder)
        measures[arguments.measure](partial(write_notes, texts), arguments.notes, flags)


if __name__ == "__main__":
    main()
