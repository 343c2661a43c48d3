"""Keeps Kermes's own threads from setting off Python's warning about forking a process with threads.

They are safe to fork under, and a program that only imports Kermes has one. Any other thread still warns.
"""

from __future__ import annotations

import contextlib
import os
import re
import threading
import warnings
from pathlib import Path

_MESSAGE = r"This process \(pid=\d+\) is multi-threaded, use of fork"
_FILTER = ("ignore", re.compile(_MESSAGE, re.IGNORECASE), DeprecationWarning, None, 0)


def _is_foreign(thread: Path) -> bool:
    try:
        return not (thread / "comm").read_bytes().startswith(b"kermes")
    except OSError:
        # It has just ended.
        return False


def _has_foreign_threads() -> bool:
    """Where the system does not name them, any thread may be."""
    threads, own = Path("/proc/self/task"), str(threading.get_native_id())
    if threading.active_count() > 1 or not threads.is_dir():
        return True
    return any(thread.name != own and _is_foreign(thread) for thread in threads.iterdir())


def _before_fork() -> None:
    with contextlib.suppress(OSError, ValueError):
        if _has_foreign_threads():
            warnings.filters.remove(_FILTER)  # type: ignore[attr-defined]
        else:
            warnings.filterwarnings("ignore", _MESSAGE, DeprecationWarning)


def excuse_own_threads() -> None:
    os.register_at_fork(before=_before_fork)
