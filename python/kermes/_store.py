"""`Store`: what a Redis server would be, as an object."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any, Self
from weakref import WeakValueDictionary

from kermes import _family, _native

StrPath = str | os.PathLike[str]
Setting = str | bytes | int | bool | os.PathLike[str]

# A directory is opened once in a process, however many `Store`s name it.
_by_directory: WeakValueDictionary[Path, _native.Engine] = WeakValueDictionary()
_pickled: WeakValueDictionary[tuple[str, str], Store] = WeakValueDictionary()


class _Opening:
    """Held while a store is opened. A forked child gets a new one, since another thread may have had it."""

    def __init__(self) -> None:
        self.renew()
        os.register_at_fork(after_in_child=self.renew)

    def renew(self) -> None:
        self.lock = threading.RLock()


opening = _Opening()


class Store:
    """Sixteen databases with their settings, users and scripts.

    With `path`, the data is kept in that directory, for every process that names it. Without it, the data
    lasts as long as the store. Other keywords are Redis's settings, with `_` for `-`:
    `Store(notify_keyspace_events="KEA")`. An unknown name or a bad value raises `ValueError`.
    """

    def __init__(self, path: StrPath | None = None, **settings: Setting) -> None:
        texts = [(name.replace("_", "-"), _text(value)) for name, value in settings.items()]
        self._path = None if path is None else Path(path).resolve()
        if self._path is None:
            family, self._opened = _family.own(), _native.Engine(None, texts)
            self._home = family.address, family.offer(self._opened)
            self._reopen: Callable[[], _native.Engine] = partial(_native.Engine.attach, *self._home)
        else:
            self._opened, self._reopen = _open(self._path, texts), partial(_open, self._path, [])

    @classmethod
    def _from(cls, open_engine: Callable[[], _native.Engine]) -> Self:
        store = cls.__new__(cls)
        store._path, store._opened, store._reopen = None, open_engine(), open_engine
        return store

    @property
    def _engine(self) -> _native.Engine:
        """A forked child leaves its parent's engine alone, and attaches to the store."""
        if not self._opened.is_here:
            with opening.lock:
                if not self._opened.is_here:
                    self._opened = self._reopen()
        return self._opened

    @property
    def url(self) -> str:
        """A `unix://` address at which any Redis client of this user reaches the store."""
        return self._engine.url

    @property
    def is_owner(self) -> bool:
        """Whether the data is in this process."""
        return self._engine.is_owner

    @property
    def lag(self) -> float | None:
        """How many seconds a replica is behind. `None` for a primary, and until it has first caught up."""
        from kermes._client import Redis  # noqa: PLC0415 (it imports this module)

        with Redis(store=self) as client:
            fields: Any = client.info("replication")
        milliseconds: int = fields.get("slave_lag_milliseconds", -1)
        return None if milliseconds < 0 else milliseconds / 1000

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
        self._opened.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return "<kermes.Store in memory>" if self._path is None else f"<kermes.Store at {str(self._path)!r}>"

    def __reduce__(self) -> tuple[Callable[..., Store], tuple[Any, ...]]:
        """A pickle or a copy names the same store, as a server's address would."""
        if self._path is not None:
            return Store, (self._path,)
        _pickled[self._home] = self
        return _unpickle, self._home


def _text(value: Setting) -> bytes:
    if isinstance(value, bool):
        return b"yes" if value else b"no"
    return os.fsencode(str(value) if isinstance(value, int) else value)


def _open(directory: Path, settings: list[tuple[str, bytes]]) -> _native.Engine:
    with opening.lock:
        engine = _by_directory.get(directory)
        if engine is None or not engine.is_here or engine.closed:
            engine = _by_directory[directory] = _native.Engine(directory, settings)
            _close_with_worker()
        else:
            engine.require(settings)
        return engine


def _unpickle(address: str, name: str) -> Store:
    with opening.lock:
        store = _pickled.get((address, name))
        if store is None:
            store = _pickled[address, name] = Store._from(partial(_native.Engine.attach, address, name))
            store._home = address, name
        return store


def _close_with_worker() -> None:
    """A forked `multiprocessing` worker skips the interpreter's exit, and would look killed to the others."""

    def close() -> None:
        # The worker would wait for its threads only after this.
        threading._shutdown()  # type: ignore[attr-defined]
        for engine in list(_by_directory.values()):
            engine.close()

    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is not None and multiprocessing.parent_process() is not None:
        multiprocessing.util.Finalize(None, close, exitpriority=-sys.maxsize)
