"""The `kermes-server` command."""

import signal
import sys

from kermes import _native


def main() -> int:
    # The server shuts down cleanly on Ctrl-C by itself, and Python must not raise afterwards.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.serve(sys.argv[1:])
