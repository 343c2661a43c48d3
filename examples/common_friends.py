"""Common friends and suggestions: the intersection and the difference of two sets."""

import kermes


def befriend(client: kermes.Redis, one: int, other: int) -> None:
    with client.pipeline() as transaction:
        transaction.sadd(f"friends:{one}", other)
        transaction.sadd(f"friends:{other}", one)
        transaction.execute()


def in_common(client: kermes.Redis, one: int, other: int) -> list[int]:
    return sorted(map(int, client.sinter([f"friends:{one}", f"friends:{other}"])))


def suggestions(client: kermes.Redis, user: int, through: int) -> list[int]:
    return sorted(set(map(int, client.sdiff([f"friends:{through}", f"friends:{user}"]))) - {user})


def main() -> None:
    client = kermes.Redis()
    for one, other in [(1, 2), (1, 3), (1, 4), (2, 3), (2, 4), (2, 5)]:
        befriend(client, one, other)
    print("users 1 and 2 both know:", in_common(client, 1, 2))
    print("user 1 may know, through 2:", suggestions(client, 1, through=2))


if __name__ == "__main__":
    main()
