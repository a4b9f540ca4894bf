"""What two real ranks send, when they send it, and what --dry_run says of it."""

import json
import math
import os
import re
import socket
import struct
from functools import partial
from pathlib import Path

import psutil
import pytest
import torch.distributed as dist

from tests.pretraining.faults import before_update
from tests.pretraining.made_up import save_model
from tests.pretraining.ranks import assert_same_run, train, write_config

pytestmark = pytest.mark.slow


def record_gradients(path, rank):
    """Of step 2: each gradient message's dtype and size, and whether the backward pass had yet to reach the input."""
    state, sent = {"step": 0, "ended": False}, []

    def noting(send, place):
        def note(*arguments, **options):
            tensor = options.get("tensor", options.get("input", arguments[place] if len(arguments) > place else None))
            if state["step"] == 2 and tensor.numel() > 16:
                sent.append([str(tensor.dtype), tensor.numel(), not state["ended"]])
            return send(*arguments, **options)

        return note

    def act(trainer, step):
        state.update(step=step, ended=False)
        if step == 1:
            words = trainer.engine.module.model.get_input_embeddings().weight
            words.register_hook(lambda _: state.update(ended=True))
        if step == 3 and rank == 0:
            path.write_text(json.dumps(sent))

    dist.all_reduce, dist.reduce_scatter_tensor = noting(dist.all_reduce, 0), noting(dist.reduce_scatter_tensor, 1)
    before_update(act)


def share_sent(path, holds):
    sent = json.loads(path.read_text())
    return sum(size for dtype, size, early in sent if holds(dtype, early)) / sum(size for _, size, _ in sent)


def bytes_received():
    """By this process's sockets, as the kernel counts them."""
    total = 0
    for connection in psutil.Process().net_connections("tcp"):
        with socket.socket(fileno=os.dup(connection.fd)) as own:
            total += struct.unpack_from("Q", own.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 256), 128)[0]
    return total


def on_another_host(rank):
    """Where the path of rank 0's memory leads to some other file."""
    if rank:
        Path.readlink = lambda _: Path("/dev/null")


def watch(folder, rank, is_apart=True):
    from clinmlm.pretraining.cluster.group import Cluster

    if is_apart:
        on_another_host(rank)
    received, waits, blocking_sum = {}, [], Cluster.sum

    def act(_, step):
        received[step] = bytes_received(), len(waits)
        if step == 9 and rank == 0:
            (folder / "steps.json").write_text(
                json.dumps([(a - b) / 7 for a, b in zip(received[9], received[2], strict=True)])
            )

    Cluster.sum = lambda *arguments: waits.append(1) or blocking_sum(*arguments)
    record_gradients(folder / "gradients.json", rank)
    before_update(act)


def dry_report(flags, ranks=1):
    lines = train(flags | {"dry_run": []}, ranks, before=hurry).stdout.splitlines()
    return dict(re.split(r"\s{2,}", line) for line in lines)


def hurry(_rank):
    from clinmlm.pretraining.engine import dry_run

    dry_run.MOST_TIMED_STEPS = dry_run.LOADER_STEPS = 2
    time_steps = dry_run._time_steps
    # The steps run, but a block is said to take 50 ms, so that no test depends on the host's speed.
    dry_run._time_steps = lambda job, trainer, copies=1: (
        time_steps(job, trainer, copies)[0],
        0.05 * copies * len(trainer.slots),
    )


def number(text):
    return float(re.search(r"[\d,.]*\d", text)[0].replace(",", ""))


@pytest.mark.parametrize(
    ("name", "micro_batch", "precision"),
    [("zero0", 4, "fp32"), ("zero1", 4, "bf16"), ("zero2", 2, "fp32"), ("zero3", 2, "fp32")],
)
def test_a_dry_run_counts_the_bytes_that_two_ranks_send_while_they_compute(
    flags, tmp_path, name, micro_batch, precision
):
    flags |= {"model": save_model(tmp_path / "model", hidden_size=96, intermediate_size=384), "precision": precision}
    flags |= {
        "ds_config": name if name == "zero3" else write_config(tmp_path, name),
        "micro_batch_size": micro_batch,
        "steps": 9,
        "log_every": 10,
    }
    train(flags, 2, before=partial(watch, tmp_path))
    received, waits = json.loads(Path(tmp_path, "steps.json").read_text())
    predicted = number(dry_report(flags | {"output": tmp_path / "none", "gpus": 2})["sent"])
    assert predicted == pytest.approx(received, rel=0.02) and waits == 0
    if micro_batch == 4:
        assert share_sent(tmp_path / "gradients.json", lambda _, early: early) > 0.5
        assert share_sent(tmp_path / "gradients.json", lambda dtype, _: ("bf" in dtype) == (precision == "bf16")) > 0.7


def test_ranks_of_one_host_send_no_gradient_and_train_as_those_of_two_do(flags, tmp_path):
    # RoFormer's table of positions is frozen, and so has no gradient.
    flags |= {"model": save_model(tmp_path / "model", "roformer"), "steps": 9, "micro_batch_size": 2}
    received = {}
    for is_apart in (True, False):
        train(flags | {"output": tmp_path / str(is_apart)}, 2, before=partial(watch, tmp_path, is_apart=is_apart))
        received[is_apart] = json.loads(Path(tmp_path, "steps.json").read_text())[0]
    assert received[False] < received[True] / 10
    assert_same_run(tmp_path / "False", tmp_path / "True")


def test_a_dry_run_tells_the_networks_share_and_the_batch_that_mends_it(flags):
    report = dry_report(flags | {"batch_size": 128, "gpus": 64, "link_gbps": 0.05})
    assert report["layout"] == "64 x cpu, 1 x 2 blocks each" and not flags["output"].exists()
    network = number(report["sent"]) * 8 / 0.05e9
    device = number(report["tokens"]) / flags["steps"] / number(report["device"])
    assert number(report["network"]) == pytest.approx(100 * network / (network + device), abs=1.5)
    assert device == pytest.approx(0.1, rel=0.01)
    blocks = number(report["batch that mends it"]) / 64
    assert blocks == math.ceil(9 * network / 0.05)


@pytest.mark.parametrize(("each_step", "each_pass"), [(5000, 0), (5000, 20), (10, 20), (5000, 60)])
def test_the_mending_batch_is_the_least_that_leaves_the_network_a_tenth(each_step, each_pass):
    from clinmlm.pretraining.engine.network import Traffic

    traffic = Traffic(each_step, each_pass)
    shares = {blocks: 1 / (1 + blocks * 0.0501 / (traffic.bytes(-(-blocks // 8)) / 1000)) for blocks in range(1, 9000)}
    assert traffic.mending_blocks(1000, 0.0501, 8) == next((n for n, share in shares.items() if share <= 0.1), None)
