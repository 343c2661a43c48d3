"""`install`: makes redis-py itself embedded.

Its classes are changed in place and none is replaced, so `isinstance`, subclasses, tracers and names that
were imported earlier all keep working.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import redis
import redis.asyncio

from kermes import _addresses, _client, _connection
from kermes._store import Store
from kermes.asyncio import _client as _async_client
from kermes.asyncio import _connection as _async_connection

_CONNECTIONS = (
    (redis.Connection, _connection.Connection, _connection.HOOKS),
    (redis.asyncio.Connection, _async_connection.Connection, _async_connection.HOOKS),
)
_CLIENTS: dict[type, type] = {redis.Redis: _client.Redis, redis.asyncio.Redis: _async_client.Redis}

# What each hook replaced, or None where it was inherited. It is empty unless Kermes is installed.
_replaced: dict[tuple[type, str], Any] = {}


def install(*, store: Store | None = None, network_ports: Iterable[int] = ()) -> None:
    """From here on, redis-py reaches embedded stores at local addresses, in every library that uses it.

    `store` answers at all of them, in place of one store for each port. `network_ports` are local ports where
    real servers listen. Connections that are already open stay as they are.
    """
    _addresses.routes = _addresses.Routes(store, frozenset(network_ports))
    for plain, embedded, names in _CONNECTIONS:
        for name in names:
            _replaced.setdefault((plain, name), vars(plain).get(name))
            setattr(plain, name, vars(embedded)[name])
    for client in _CLIENTS:
        client.__new__ = staticmethod(_new_client)  # type: ignore[assignment]


def uninstall() -> None:
    """Undoes `install`, for the connections that are opened from here on."""
    _addresses.routes = _addresses.Routes()
    while _replaced:
        (plain, name), original = _replaced.popitem()
        if original is None:
            delattr(plain, name)
        else:
            setattr(plain, name, original)


def is_installed() -> bool:
    return bool(_replaced)


def _new_client(cls: type, *_args: Any, **_kwargs: Any) -> Any:
    # This stays in place after `uninstall`: CPython cannot give a class its inherited `__new__` back.
    if is_installed() and cls in _CLIENTS:
        embedded: Any = _CLIENTS[cls]
        return embedded.__new__(embedded)
    return object.__new__(cls)
