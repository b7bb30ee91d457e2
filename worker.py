"""Run a worker: `python worker.py APP`, or with the app named in SOJOURN_APP."""

import os
import sys

from sojourn.cli import main

if __name__ == "__main__":
    sys.argv[1:] = ["worker", *(sys.argv[1:] or filter(None, [os.environ.get("SOJOURN_APP", "").strip()]))]
    main()
