import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import run_clinmlm


def test_help_imports_no_library():
    script = "import sys; old = {*sys.modules}; import clinmlm.cli as c; c.main(['-h']); print(*{*sys.modules} - old)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    imported = {name.partition(".")[0] for name in done.stdout.splitlines()[-1].split()}
    assert imported - sys.stdlib_module_names == {"clinmlm"}


def test_the_offline_guard_sees_an_attempt(offline):
    script = "import sys; sys.audit('socket.getaddrinfo', 'made-up.invalid', 443)"  # the event alone, with no look-up
    assert subprocess.run([sys.executable, "-c", script], env=offline, capture_output=True).returncode == 1
    log = Path(offline["NETWORK_LOG"])
    assert "made-up.invalid" in log.read_text()
    log.write_text("")


@pytest.mark.slow
def test_doctor_tries_every_stage_with_no_network(offline):
    done = run_clinmlm("doctor", env=offline)
    assert done.returncode == 0, done.stdout + done.stderr
    passed = [line.split()[0] for line in done.stdout.splitlines() if " ok: " in line]
    assert passed == ["devices", "model", "beam", "kernel", "deepspeed", "export"]
    assert "ZeRO 2" in done.stdout and "\ntorch " in done.stdout


def test_doctor_names_what_is_broken(refused, capsys, monkeypatch, tmp_path):
    monkeypatch.setattr("importlib.metadata.requires", lambda _: ["numpy<1", "no-such-package", "pyyaml"])
    assert "numpy, no-such-package, model failed" in refused("doctor", model=tmp_path)
    out = capsys.readouterr().out
    assert "FAILED: install numpy<1" in out and f"FAILED: {tmp_path}: cannot be loaded" in out and "beam" not in out
