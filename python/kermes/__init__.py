"""Redis as a library: redis-py's interface on an engine inside your process.

>>> import kermes
>>> r = kermes.Redis(decode_responses=True)
>>> r.set("greeting", "hello")
True
>>> r.get("greeting")
'hello'
"""

from kermes import asyncio
from kermes._client import Redis
from kermes._connection import Connection
from kermes._errors import OwnerTimeoutError, UnknownOutcomeError
from kermes._install import install, uninstall
from kermes._native import __version__
from kermes._pipeline import Pipeline
from kermes._store import Store

from_url = Redis.from_url

__all__ = [
    "Connection",
    "OwnerTimeoutError",
    "Pipeline",
    "Redis",
    "Store",
    "UnknownOutcomeError",
    "__version__",
    "asyncio",
    "from_url",
    "install",
    "uninstall",
]
