"""The `mambacheck` command: the executable, with this interpreter for file.py:object."""

import os
import signal
import sys

from mambacheck._command import environment, executable


def main() -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and exec would keep that
    os.execve(executable(), ["mambacheck", *sys.argv[1:]], environment())


if __name__ == "__main__":
    main()
