"""The `clinmlm` command. A command's module, and so its heavy imports, load only when it runs."""

import importlib
import os
import re
import sys
from collections.abc import Sequence

from clinmlm.core.errors import ClinmlmError, ReportedError, TemporaryError
from clinmlm.core.imports import quicken_imports

__all__ = ["main"]

GROUPS = {
    "Try it": {
        "demo": "run the whole job on made-up notes",
        "doctor": "check that clinmlm works on this host",
    },
    "From notes to findings, in order": {
        "lexicon": "compile your lists of terms and codes into one file",
        "preprocess": "turn notes into a corpus",
        "inspect": "check a corpus and describe it",
        "pretrain": "continue pretraining an encoder on a corpus",
        "finetune": "fine-tune and score encoders on annotated notes",
        "analyze": "see a model's mistakes (`analyze errors`), or study its tokens and attention",
        "report": "write one HTML page on a corpus, a run, results or a study",
        "audit": "test what a model remembers, or whether a corpus holds test documents",
        "predict": "write a table of the findings in new notes, by rule or by fine-tuned models",
    },
    "Make a model better or smaller": {
        "vocabulary": "give a model a tokenizer that suits the notes",
        "distill": "teach a small model what a larger NER model finds",
    },
    "Measure": {
        "compare": "test whether one model's scores beat another's",
        "score": "score prediction files",
        "study": "run a whole experiment, over corpora, models, seeds and tasks",
    },
    "Other formats": {
        "tag": "print each note's sentences and entities as JSON",
        "export": "write a fine-tuned model as ONNX",
        "convert": "make a model of a checkpoint that an earlier release wrote",
    },
}
COMMANDS = {name: summary for group in GROUPS.values() for name, summary in group.items()}
_FULL_DISK = re.compile("No space left on device|Disk quota exceeded|File too large")
USAGE = "\n\n".join(
    [
        "usage: clinmlm COMMAND [flags]",
        *(
            "\n".join([f"{heading}:", *(f"  {name:<12}{summary}" for name, summary in group.items())])
            for heading, group in GROUPS.items()
        ),
        "`clinmlm COMMAND --help` opens with an example and the few flags that you need.",
    ]
)


def main(argv: Sequence[str] | None = None) -> None:
    """Runs `clinmlm.cli.COMMAND.run(arguments)`. A fault that the user can mend is one line on stderr and exit 1."""
    # The DeepSpeed launcher puts --local_rank first; LOCAL_RANK says the same.
    words = [word for word in (sys.argv[1:] if argv is None else argv) if not word.startswith("--local_rank=")]
    command, *arguments = words or ["--help"]
    if command in ("-h", "--help"):
        print(USAGE)
        return
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    if argv is None:  # the process is the command's own
        quicken_imports()
    try:
        if command not in COMMANDS:
            raise ClinmlmError(f"no command {command}; choose from {', '.join(COMMANDS)}")
        importlib.import_module(f"clinmlm.cli.{command}").run(arguments)
        sys.stdout.flush()  # here, where a failure can still be explained
    except BrokenPipeError:  # the reader, such as `head`, has had enough
        _discard_output()
        sys.exit(141)
    except ReportedError:
        sys.exit(1)
    except TemporaryError as error:
        print(f"clinmlm: error: {error}", file=sys.stderr)
        sys.exit(error.STATUS)
    except ClinmlmError as error:
        sys.exit(f"clinmlm: error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        path = getattr(error, "filename", None)
        if isinstance(error, OSError) and path:
            sys.exit(f"clinmlm: error: {path}: {error.strerror}; check the path, its permissions and free space")
        if not _FULL_DISK.search(str(error)):  # libraries in Rust and C++ have errors of their own kinds
            raise
        try:
            sys.stdout.flush()
        except OSError:
            _discard_output()
        sys.exit("clinmlm: error: the disk of the output, or of TMPDIR, is full; make room, and run the command again")


def _discard_output() -> None:
    """Or Python would fail again as it exits."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
