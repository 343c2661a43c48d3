"""Likes: a set for each post, so that nobody counts twice."""

import kermes


class Likes:
    def __init__(self, client: kermes.Redis, post: int) -> None:
        self.client, self.key = client, f"likes:{post}"

    def add(self, user: int) -> bool:
        return self.client.sadd(self.key, user) == 1

    def withdraw(self, user: int) -> None:
        self.client.srem(self.key, user)

    def includes(self, user: int) -> bool:
        return self.client.sismember(self.key, str(user)) == 1

    def count(self) -> int:
        return self.client.scard(self.key)


def main() -> None:
    likes = Likes(kermes.Redis(), post=42)
    print("counted:", [likes.add(user) for user in (1, 2, 1, 3)])
    likes.withdraw(2)
    print("user 2 likes it:", likes.includes(2))
    print("likes:", likes.count())


if __name__ == "__main__":
    main()
