"""Takes a node's port and keys, and counts in each key for ever. See test_operations.py."""

import select
import sys
from collections import Counter

import redis

client, counts, surprises = redis.RedisCluster("127.0.0.1", int(sys.argv[1])), Counter[str](), 0
while True:
    is_asked, before = select.select([0], [], [], 0.005)[0], surprises
    for key in sys.argv[2:]:
        try:
            count = client.incr(f"{key}python")
        except (redis.RedisError, redis.exceptions.RedisClusterException):
            count = 0
        surprises += count != counts[key] + 1
        counts[key] = count
    if is_asked and surprises == before and input() == "":
        print(surprises, flush=True)
