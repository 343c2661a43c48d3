"""Which store answers at which address.

Each port of this machine is one store, made when a client first connects to it. Everything else is a real
server.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from kermes._family import default_engine
from kermes._store import Store, opening

LOCAL_HOSTS = frozenset({"localhost", "127.0.0.1", "::1"})
DEFAULT_PORT = 6379

_stores: dict[int, Store] = {}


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
    with opening.lock:
        if port not in _stores:
            directory = _directory_for(port)
            _stores[port] = Store(directory) if directory else Store._from(partial(default_engine, port))
        return _stores[port]


def _directory_for(port: int) -> Path | None:
    root = os.environ.get("KERMES_PATH")
    if not root:
        return None
    return Path(root) if port == DEFAULT_PORT else Path(root, f"port-{port}")
