"""The arguments that `run` gives each script that tries the gateway on llama.cpp."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path


def run(main: Callable[[str, Path, Path], bool], description: str | None, path_help: str) -> None:
    """Calls `main` with the arguments, and exits with 1 unless it returns true."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("command", help="the command that serves the gateway")
    parser.add_argument("server", type=Path, help="the llama-server program")
    parser.add_argument("path", type=Path, help=path_help)
    given = parser.parse_args()
    sys.exit(0 if main(given.command, given.server, given.path) else 1)
