"""A rate limiter: so many attempts in each window of time."""

import kermes


def allow(client: kermes.Redis, who: str, limit: int, seconds: int) -> bool:
    key = f"attempts:{who}"
    # One transaction, so that a count never exists without its deadline.
    with client.pipeline() as transaction:
        transaction.incr(key)
        transaction.expire(key, seconds, nx=True)
        attempts, _ = transaction.execute()
    return bool(attempts <= limit)


def main() -> None:
    store = kermes.Store()
    client = kermes.Redis(store=store)
    print("five attempts:", [allow(client, "user:1", limit=3, seconds=60) for _ in range(5)])
    store.advance_clock(61)
    print("a minute later:", allow(client, "user:1", limit=3, seconds=60))


if __name__ == "__main__":
    main()
