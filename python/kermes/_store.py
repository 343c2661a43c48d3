"""`Store`: what a Redis server would be, as an object."""

from __future__ import annotations

import atexit
import os
import secrets
import threading
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from kermes import _native

StrPath = str | os.PathLike[str]
Setting = str | bytes | int | bool | os.PathLike[str]

# A directory is opened once in a process, however many `Store`s name it.
_by_directory: WeakValueDictionary[Path, _native.Engine] = WeakValueDictionary()
_opening = threading.RLock()
_pickled: WeakValueDictionary[str, Store] = WeakValueDictionary()


class Store:
    """Sixteen databases with their settings, users and scripts.

    With `path`, the data is kept in that directory. Without it, the data lasts as long as the store. Other
    keywords are Redis's settings, with `_` for `-`: `Store(notify_keyspace_events="KEA")`. An
    unknown name or a bad value raises `ValueError`.
    """

    def __init__(self, path: StrPath | None = None, **settings: Setting) -> None:
        texts = [(name.replace("_", "-"), _text(value)) for name, value in settings.items()]
        self._path = None if path is None else Path(path).resolve()
        self._engine = _native.Engine(None, texts) if self._path is None else _open(self._path, texts)
        self._token: str | None = None

    @property
    def path(self) -> Path | None:
        """The directory, or `None` for a store in memory."""
        return self._path

    @property
    def connected(self) -> bool:
        """Set it to `False` to test an outage: this process's clients are cut off until it is `True`."""
        return self._engine.connected

    @connected.setter
    def connected(self, connected: bool) -> None:
        self._engine.connected = connected

    def advance_clock(self, seconds: float | timedelta) -> None:
        """Moves the store's clock forward, so that a test sees keys expire without sleeping."""
        self._engine.advance_clock(seconds.total_seconds() if isinstance(seconds, timedelta) else seconds)

    def close(self) -> None:
        """Disconnects every client, and syncs and releases the directory. Interpreter exit does this too."""
        self._engine.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return "<kermes.Store in memory>" if self._path is None else f"<kermes.Store at {str(self._path)!r}>"

    def __reduce__(self) -> tuple[Callable[[Any], Store], tuple[Any]]:
        """A pickle or a copy names the same store, as a server's address would."""
        if self._path is not None:
            return Store, (self._path,)
        if self._token is None:
            self._token = secrets.token_hex(16)
            _pickled[self._token] = self
        return _unpickle, (self._token,)


def _text(value: Setting) -> bytes:
    if isinstance(value, bool):
        return b"yes" if value else b"no"
    return os.fsencode(str(value) if isinstance(value, int) else value)


def _open(directory: Path, settings: list[tuple[str, bytes]]) -> _native.Engine:
    with _opening:
        engine = _by_directory.get(directory)
        if engine is None or engine.closed:
            engine = _by_directory[directory] = _native.Engine(directory, settings)
        else:
            engine.require(settings)
        return engine


def _unpickle(token: str) -> Store:
    try:
        return _pickled[token]
    except KeyError:
        raise RuntimeError("this store was in another process's memory, or is gone; give it a path") from None


@atexit.register
def _close_directories() -> None:
    for engine in list(_by_directory.values()):
        engine.close()
