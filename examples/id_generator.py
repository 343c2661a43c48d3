"""An ID generator: numbers that no two threads share, above a reserved range."""

from concurrent.futures import ThreadPoolExecutor

import kermes


class IdGenerator:
    def __init__(self, client: kermes.Redis, name: str, reserved: int) -> None:
        self.client, self.key = client, f"id:{name}"
        client.set(self.key, reserved, nx=True)

    def next(self) -> int:
        return self.client.incr(self.key)


def main() -> None:
    users = IdGenerator(kermes.Redis(), "user", reserved=1000)
    with ThreadPoolExecutor(4) as threads:
        numbers = set(threads.map(lambda _: users.next(), range(500)))
    print(f"{len(numbers)} distinct IDs, from {min(numbers)} to {max(numbers)}")


if __name__ == "__main__":
    main()
