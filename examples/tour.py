"""Runs every example in this process. No server is started."""

import runpy
from pathlib import Path

EXAMPLES = [
    "cache",
    "lock",
    "article_store",
    "log",
    "id_generator",
    "counter",
    "rate_limiter",
    "reliable_queue",
    "cart",
    "likes",
    "common_friends",
    "lottery",
    "leaderboard",
]


def main() -> None:
    for name in EXAMPLES:
        example = runpy.run_path(str(Path(__file__).with_name(f"{name}.py")))
        print(f"== examples/{name}.py\n{example['__doc__']}\n")
        example["main"]()
        print()


if __name__ == "__main__":
    main()
