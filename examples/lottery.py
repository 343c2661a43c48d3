"""A lottery: winners are drawn out of a set, so that no ticket wins twice."""

import kermes


def draw(client: kermes.Redis, lottery: str, prizes: int) -> set[int]:
    return {int(ticket) for ticket in client.spop(f"tickets:{lottery}", prizes) or ()}


def main() -> None:
    client = kermes.Redis()
    client.sadd("tickets:spring", *range(1, 101))
    first, second = draw(client, "spring", 1), draw(client, "spring", 3)
    print("first prize:", sorted(first))
    print("second prizes:", sorted(second))
    print("distinct winners:", len(first | second))
    print("tickets left:", client.scard("tickets:spring"))


if __name__ == "__main__":
    main()
