"""The same as `clinmlm predict`, for launchers that take a script."""

import sys

from clinmlm.cli import main

if __name__ == "__main__":
    sys.argv.insert(1, "predict")
    main()
