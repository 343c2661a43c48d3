"""A lock: only its holder can release it, and it frees itself if the holder dies."""

import secrets

import kermes


class Lock:
    def __init__(self, client: kermes.Redis, name: str, seconds: int) -> None:
        self.client, self.key, self.seconds = client, f"lock:{name}", seconds
        self.token = secrets.token_hex(8)
        self.delete_if_ours = client.register_script(
            "if redis.call('GET', KEYS[1]) == ARGV[1] then return redis.call('DEL', KEYS[1]) end return 0"
        )

    def acquire(self) -> bool:
        return bool(self.client.set(self.key, self.token, nx=True, ex=self.seconds))

    def release(self) -> bool:
        return bool(self.delete_if_ours([self.key], [self.token]))


def main() -> None:
    store = kermes.Store()
    client = kermes.Redis(store=store)
    first, second = Lock(client, "report", 30), Lock(client, "report", 30)
    print("first acquires:", first.acquire())
    print("second acquires:", second.acquire())
    store.advance_clock(31)
    print("second acquires after the timeout:", second.acquire())
    print("first releases a lock it has lost:", first.release())
    print("second releases:", second.release())


if __name__ == "__main__":
    main()
