"""The process behind ``regsysid`` and ``python -m regsysid``."""

import gc
import sys

from regsysid._workers import collect_seldom


def run() -> None:
    """Run the command, and exit without sweeping up objects that the exit frees anyway."""
    collect_seldom()
    from regsysid.cli.main import main

    status = main()
    gc.freeze()
    sys.exit(status)


if __name__ == "__main__":
    run()
