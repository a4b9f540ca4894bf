"""python -m benchmarks.speed [--corpus CORPUS] [--annotated DATA] [--rows ROW...]: prints a Markdown table.

A training row's peer is the fastest stock Trainer: in fp32 or bf16, compiled or not, with clinmlm's allocator, and
with no padding or with batches sorted by length. Each variant first runs a heat on two layers of the model. The
fastest, and any that are near it, then take turns with clinmlm on the whole model.
"""

import argparse
import os
import tempfile
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from pathlib import Path

import cpuinfo
import torch

from benchmarks.speed.race import Lap, Side, race
from benchmarks.speed.rows import CPU_ROWS, GPU_ROWS, VARIANTS, Inputs, Row
from tests.pretraining.made_up import make_corpus

HEAT_ROUNDS, NEAR_IN_HEAT = 2, 0.85
COLUMNS = "row", "side", "tokens/s", "ratio (range of rounds)", "GFLOP/s", "at best", "in products", "peak GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--corpus", help="made with BERT's uncased tokenizer; random pieces unless given")
    parser.add_argument("--annotated", type=Path, help="notes with entities, for the row `ner`")
    parser.add_argument("--rows", nargs="+", help="all that suit this machine unless given")
    parser.add_argument("--rounds", type=int, default=5, help="0 runs the heats alone")
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS, help="of the peer, to try")
    options, on_gpu = parser.parse_args(), torch.cuda.is_available()
    quiet = {"TQDM_DISABLE": "1", "TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_TELEMETRY": "1"}
    os.environ.update(quiet, OMP_NUM_THREADS="1")  # for the sides' processes
    rows = GPU_ROWS | {"kernel": CPU_ROWS["kernel"]} if on_gpu else CPU_ROWS
    rows = {name: row for name, row in rows.items() if name != "ner" or (options.annotated and options.corpus)}
    if unknown := set(options.rows or ()) - rows.keys():
        parser.error(f"no row {unknown.pop()} with these flags on this machine; choose from {', '.join(rows)}")
    versions = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers", "deepspeed"))
    device = torch.cuda.get_device_name() if on_gpu else _cpu()
    print(f"{device}; {versions}; {'real' if options.corpus else 'random'} text")
    print(f"\n| {' | '.join(COLUMNS)} |\n{'|---' * len(COLUMNS)}|", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        corpus = options.corpus or make_corpus(Path(scratch, "corpus"), [100] * 4, 16_000, 30_522)
        inputs = Inputs(str(corpus), Path(scratch), options.annotated, options.variants)
        for name in options.rows or rows:
            for cells in _lines(rows[name](inputs), options.rounds):
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


def _lines(row: Row, rounds: int) -> Iterator[list[str]]:
    peers = row.peers
    if len(row.heat) > 1:
        rates = []
        for side in row.heat:  # one at a time, for memory's sake
            rates.append(max(_rate([lap]) for lap in race([side], HEAT_ROUNDS)[0]))
            yield [f"heat: {side.name}", f"{rates[-1]:,.0f}", *[""] * (len(COLUMNS) - 3)]
        peers = [side for side, rate in zip(peers, rates, strict=True) if rate >= NEAR_IN_HEAT * max(rates)]
    if not rounds:
        return
    all_laps = race(sides := [*peers, *row.ours], rounds)
    standard = max(all_laps[: len(peers) or 1], key=_rate)
    for side, laps in zip(sides, all_laps, strict=True):
        yield _cells(side, laps, standard)


def _cells(side: Side, laps: list[Lap], standard: list[Lap]) -> list[str]:
    ratios = [_rate([own]) / _rate([other]) for own, other in zip(laps, standard, strict=True)]
    rate, best_rate = _rate(laps), laps[0].notes.get("best_rate")
    in_products = sum(lap.notes.get("product_seconds", 0) for lap in laps) / sum(lap.cpu_seconds for lap in laps)
    return [
        side.name,
        f"{rate:,.0f}",
        f"{rate / _rate(standard):.2f} ({min(ratios):.2f} to {max(ratios):.2f})",
        f"{rate * side.token_flops / 1e9:,.0f}" if side.token_flops else "",
        f"{best_rate / 1e9:,.0f}" if best_rate else "",
        f"{in_products:.0%}" if in_products else "",
        f"{laps[-1].peak_bytes / 2**30:.1f}",
    ]


def _rate(laps: Sequence[Lap]) -> float:
    """A CPU's side has one core, so it is timed in CPU seconds, to which other processes add little."""
    seconds = sum(lap.seconds if torch.cuda.is_available() else lap.cpu_seconds for lap in laps)
    return sum(lap.tokens for lap in laps) / seconds


def _cpu() -> str:
    info = cpuinfo.get_cpu_info()
    flags = [flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if flag in info.get("flags", ())]
    return f"one core of {info.get('brand_raw')}, family {info.get('family')}, with {', '.join(flags) or 'no AVX2'}"


if __name__ == "__main__":
    main()
