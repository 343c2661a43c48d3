"""A cache: compute a value once, and keep it for a minute."""

from collections.abc import Callable

import kermes


def cached(client: kermes.Redis, key: str, compute: Callable[[], str], seconds: int = 60) -> str:
    value = client.get(key)
    if value is None:
        value = compute()
        client.set(key, value, ex=seconds)
    return str(value)


def render_page() -> str:
    print("(rendering)")
    return "<h1>Welcome</h1>"


def main() -> None:
    store = kermes.Store(maxmemory="64mb", maxmemory_policy="allkeys-lru")
    client = kermes.Redis(store=store, decode_responses=True)
    print("first request:", cached(client, "page:home", render_page))
    print("second request:", cached(client, "page:home", render_page))
    store.advance_clock(61)
    print("a minute later:", cached(client, "page:home", render_page))


if __name__ == "__main__":
    main()
