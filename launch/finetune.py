"""The same as `clinmlm finetune`, for launchers that take a script."""

import sys

from clinmlm.cli import main

if __name__ == "__main__":
    main(["finetune", *sys.argv[1:]])
