"""The `switchyard` command."""

import signal
import sys

from . import _native


def main() -> None:
    # The command handles Ctrl-C itself, and Python's handler would raise it again afterwards.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(["switchyard", *sys.argv[1:]]))


if __name__ == "__main__":
    main()
