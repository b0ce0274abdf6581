"""The backend for replicas: Redis or Valkey."""

from collections.abc import Sequence

from turnfold.errors import ConfigError

PREFIX = "turnfold:1:"
"""The figure is the version of the format."""


class RedisBackend:
    name = "Redis"
    shared = True

    def __init__(self, url: str) -> None:
        try:
            from redis.asyncio import BlockingConnectionPool, Redis
        except ImportError:
            raise ConfigError("state.redis_url needs an extra: install turnfold[redis]") from None
        try:
            self._redis = Redis.from_pool(BlockingConnectionPool.from_url(url))
        except ValueError:
            raise ConfigError("state.redis_url: expected a URL such as redis://127.0.0.1:6379/0") from None

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        values = await self._redis.mget([PREFIX + key for key in keys])
        return [value if isinstance(value, bytes) else None for value in values]

    async def put(self, key: str, value: bytes, seconds: float) -> None:
        await self._redis.set(PREFIX + key, value, px=int(seconds * 1000))

    async def claim(self, key: str, seconds: float) -> bool:
        return bool(await self._redis.set(PREFIX + key, b"1", px=int(seconds * 1000), nx=True))

    async def close(self) -> None:
        await self._redis.aclose()
