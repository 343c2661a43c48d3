"""A leaderboard: a sorted set keeps the players in order as their scores change."""

from collections.abc import Sequence

import kermes


class Leaderboard:
    def __init__(self, client: kermes.Redis, game: str) -> None:
        self.client, self.key = client, f"scores:{game}"

    def award(self, player: str, points: int) -> None:
        self.client.zincrby(self.key, points, player)

    def top(self, count: int) -> Sequence[object]:
        return self.client.zrevrange(self.key, 0, count - 1, withscores=True, score_cast_func=int)

    def place(self, player: str) -> int | None:
        rank = self.client.zrevrank(self.key, player)
        return rank + 1 if isinstance(rank, int) else None


def main() -> None:
    board = Leaderboard(kermes.Redis(decode_responses=True), "quiz")
    for player, points in [("red", 30), ("green", 50), ("blue", 20), ("red", 40)]:
        board.award(player, points)
    print("top two:", board.top(2))
    print("blue's place:", board.place("blue"))


if __name__ == "__main__":
    main()
