"""A log: lines appended to one string, and taken away together."""

import kermes


class Log:
    def __init__(self, client: kermes.Redis, name: str) -> None:
        self.client, self.key = client, f"log:{name}"

    def add(self, line: str) -> None:
        self.client.append(self.key, line + "\n")

    def drain(self) -> list[str]:
        """No line is lost between reading and clearing, because they are one command."""
        return str(self.client.getdel(self.key) or "").splitlines()


def main() -> None:
    log = Log(kermes.Redis(decode_responses=True), "service")
    for line in ("started", "listening", "stopped"):
        log.add(line)
    print("drained:", log.drain())
    print("drained again:", log.drain())


if __name__ == "__main__":
    main()
