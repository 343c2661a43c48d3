"""A counter: up, down, and read-and-reset in one step."""

import kermes


class Counter:
    def __init__(self, client: kermes.Redis, name: str) -> None:
        self.client, self.key = client, f"count:{name}"

    def add(self, step: int = 1) -> int:
        return self.client.incrby(self.key, step)

    def reset(self) -> int:
        """Returns the count that it replaces."""
        return int(self.client.getset(self.key, 0) or 0)


def main() -> None:
    views = Counter(kermes.Redis(), "views")
    print("after one view:", views.add())
    print("after ten more:", views.add(10))
    print("after a correction:", views.add(-2))
    print("reset from:", views.reset())
    print("after one view:", views.add())


if __name__ == "__main__":
    main()
