"""python -m benchmarks.speed.profile: where the steps of `clinmlm pretrain` spend their time."""

import argparse
import contextlib
import tempfile
from pathlib import Path

import torch

from benchmarks.speed import ours
from benchmarks.speed.rows import MODELS, Inputs
from tests.pretraining.made_up import make_corpus

LAP_STEPS = 5


class _Done(Exception):
    pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", choices=list(MODELS), default="base")
    parser.add_argument("--block_size", type=int, default=100)
    options, on_gpu = parser.parse_args(), torch.cuda.is_available()
    profile, laps = torch.profiler.profile(), 0

    def end_lap(_tokens: int, **_notes: float) -> None:
        nonlocal laps
        if (laps := laps + 1) == 2:  # the first two hold the compiling and tuning
            profile.start()
        elif laps == 3:
            profile.stop()
            raise _Done

    with tempfile.TemporaryDirectory() as scratch, contextlib.suppress(_Done):
        inputs = Inputs(str(make_corpus(Path(scratch, "corpus"), [100] * 4, 16_000, 30_522)), Path(scratch))
        settings = inputs.settings(options.model, batch_size=256 if on_gpu else 16, block_size=options.block_size)
        ours.train(settings, None, LAP_STEPS, end_lap)
    for side in ["device", "cpu"] if on_gpu else ["cpu"]:
        print(f"{LAP_STEPS} steps, by {side} time")
        print(profile.key_averages().table(f"self_{side}_time_total", row_limit=25, max_name_column_width=70))


if __name__ == "__main__":
    main()
