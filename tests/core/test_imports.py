import json
import subprocess
import sys

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from clinmlm.core.imports import hiding

PROGRAM = """
import gc, sys
from clinmlm.core.imports import quicken_imports
quicken_imports()
from clinmlm.pretraining.cluster.group import import_deepspeed
import_deepspeed()
import clinmlm.pretraining.engine.rank, numba.np.arraymath, transformers.models
print(sorted(name for name in ("accelerate", "mlflow", "scipy.linalg", "sklearn") if sys.modules.get(name)))
print(gc.isenabled(), gc.get_freeze_count() > 5 * len(gc.get_objects()))
print(transformers.models.BertConfig is transformers.BertConfig)
from scipy.linalg import det
print(det([[2.0]]))
sys.exit("the last line")
"""


@pytest.mark.slow
def test_a_command_imports_nothing_that_it_does_not_use_and_ends_with_its_own_last_line():
    done = subprocess.run([sys.executable, "-c", PROGRAM], capture_output=True, text=True, check=False)
    assert (done.stdout, done.stderr) == ("[]\nTrue True\nTrue\n2.0\n", "the last line\n")


def test_a_hidden_module_comes_back_as_it_was():
    sys.modules.pop("colorsys", None)
    with hiding("json", "colorsys"):
        for name in ("json", "colorsys"):
            with pytest.raises(ModuleNotFoundError):
                __import__(name)
    assert __import__("json") is json
    assert __import__("colorsys").rgb_to_hsv(0, 0, 0) == (0, 0, 0)


@pytest.mark.slow
@pytest.mark.parametrize("first", ["pandas", "pyarrow"])
def test_pyarrow_leaves_pandas_alone_until_it_is_wanted(first):
    program = f"""
import sys
from clinmlm.core.imports import quicken_imports
quicken_imports()
import {first}, pyarrow
table = pyarrow.table({{"a": [1]}})
print("pandas" in sys.modules, len(table.to_pandas()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == f"{first == 'pandas'} 1\n"


@pytest.mark.slow
def test_a_commands_own_process_reads_times_in_nanoseconds(tmp_path):
    """Arrow gives those only through pandas, which the other tests have imported."""
    late = pa.array([1_700_000_000_123_456_700], pa.timestamp("ns"))
    pq.write_table(pa.table({"note_id": ["1"], "note_date": late, "text": ["Fever."]}), tmp_path / "notes.parquet")
    command = [sys.executable, "-m", "clinmlm", "predict", "--input", "notes.parquet", "--output", "found.csv"]
    subprocess.run(command, cwd=tmp_path, check=True)
    assert ",2023-11-14," in (tmp_path / "found.csv").read_text()
