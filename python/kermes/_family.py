"""Which process has the default stores: the one that first imported Kermes, for itself and all its workers.

A forked child inherits the answer, and any other finds it in the environment. A subprocess that is no worker
is a program of its own, unless it runs under `python -m kermes`.
"""

from __future__ import annotations

import os
import sys
from pathlib import Path

from kermes import _forks, _native

_PARENT = "KERMES_PARENT"
_RUNNER = "KERMES_RUNNER"
_FORK_SERVER = "from multiprocessing.forkserver"
_WORKER_SIGNS = ("--multiprocessing-fork", _FORK_SERVER, "--billiard-fork")
_FORKED_WITHOUT_EXEC = 0x40

# The last is the only one that can be this process's own.
_families: list[_native.Family] = []


def own() -> _native.Family:
    """Where this process's children attach."""
    if not _families or not _families[-1].is_here:
        _families.append(_native.Family())
    return _families[-1]


def _is_spawned() -> bool:
    return any(word.startswith(_WORKER_SIGNS) or word.endswith("popen_loky_posix") for word in sys.orig_argv)


def _status(process: int | str) -> list[bytes]:
    """The fields after its name, on Linux."""
    try:
        return Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()
    except OSError:
        return []


def _is_forked() -> bool:
    """A daemon is forked too, but its parent has gone."""
    status, parent = _status("self"), os.getppid()
    if not (status and parent and int(status[6]) & _FORKED_WITHOUT_EXEC):
        return False
    try:
        return Path("/proc/self/exe").samefile(f"/proc/{parent}/exe")
    except OSError:
        # A master that runs as another user hides its program. Only a daemon would have process 1 for it.
        return parent != 1


def _is_started_by(process: str) -> bool:
    """The environment may come from further up, through a program that never imported Kermes."""
    if process == str(os.getppid()):
        return True
    parent = _status(os.getppid())
    is_served = any(word.startswith(_FORK_SERVER) for word in sys.orig_argv)
    return is_served and (not parent or parent[1].decode() == process)


def _find_head() -> str | None:
    announcer, _, address = os.environ.get(_PARENT, "").partition(" ")
    if address and (_RUNNER in os.environ or (_is_spawned() and _is_started_by(announcer))):
        return address
    return None if _is_spawned() or _is_forked() else own().address


def _announce() -> None:
    os.environ[_PARENT] = f"{os.getpid()} {_head or ''}"


_head = _find_head()
_announce()
os.register_at_fork(after_in_child=_announce)
if sys.version_info >= (3, 12):
    _forks.excuse_own_threads()


def default_engine(port: int) -> _native.Engine:
    """The store in memory that stands for a local port."""
    if _head is None:
        raise RuntimeError(
            "this worker's parent did not import Kermes, so each worker would get a store of its own: set "
            "KERMES_PATH to a directory for them to share, or import kermes in the parent"
        )
    if _families and _families[0].is_here and _families[0].address == _head:
        return _families[0].default_engine(port)
    return _native.Engine.attach(_head, _native.Family.default_name(port))


def include_subprocesses() -> None:
    """Makes every Python subprocess install Kermes and share the default stores."""
    startup = str(Path(__file__).with_name("_startup"))
    others = [
        entry for entry in os.environ.get("PYTHONPATH", "").split(os.pathsep) if entry not in ("", startup)
    ]
    os.environ.update({_RUNNER: "1", "PYTHONPATH": os.pathsep.join([startup, *others])})
