"""Which store answers at which address.

Each port of this machine is one store, made when a client first connects to it. Everything else is a real
server.
"""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from kermes._store import Store

LOCAL_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})
DEFAULT_PORT = 6379

_stores: dict[int, Store] = {}
_making = threading.RLock()
_importer = os.getpid()


@dataclass
class Routes:
    """What `install` was told."""

    store: Store | None = None
    network_ports: frozenset[int] = frozenset()


routes = Routes()


def store_for(connection: Any) -> Store | None:
    """The store that a redis-py connection should reach, or `None` if it belongs on the network."""
    store: Store | None = getattr(connection, "_store", None)
    if store is not None:
        return store
    host, port = str(connection.host).lower(), int(connection.port)
    if host not in LOCAL_HOSTS or port in routes.network_ports or port in _ports_from_environment():
        return None
    return routes.store or _store_at(port)


def _ports_from_environment() -> set[int]:
    text = os.environ.get("KERMES_NETWORK_PORTS", "")
    try:
        return {int(port) for port in text.replace(",", " ").split()}
    except ValueError:
        raise ValueError(f"KERMES_NETWORK_PORTS must list port numbers, not {text!r}") from None


def _store_at(port: int) -> Store:
    if os.getpid() != _importer:
        raise RuntimeError("a forked child cannot use its parent's Kermes store")
    with _making:
        if port not in _stores:
            _stores[port] = Store(_directory_for(port))
        return _stores[port]


def _directory_for(port: int) -> Path | None:
    root = os.environ.get("KERMES_PATH")
    if not root:
        return None
    return Path(root) if port == DEFAULT_PORT else Path(root, f"port-{port}")
