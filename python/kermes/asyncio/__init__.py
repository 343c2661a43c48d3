"""`redis.asyncio`, on the same stores as `kermes.Redis`."""

from kermes.asyncio._client import Pipeline, Redis
from kermes.asyncio._connection import Connection

from_url = Redis.from_url

__all__ = ["Connection", "Pipeline", "Redis", "from_url"]
