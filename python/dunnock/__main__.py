"""The `dunnock` command, which the package carries as a program."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and the program would inherit that.
    os.execv(Path(__file__).with_name("dunnock"), ["dunnock", *sys.argv[1:]])


if __name__ == "__main__":
    main()
