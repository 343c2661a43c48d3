"""A worker with an embedded replica. For each line of input, it says what it sees."""

import json
import sys

import redis

import kermes

store = kermes.Store(sys.argv[1], replicaof=sys.argv[2])
client = kermes.Redis(store=store, decode_responses=True)
for _ in sys.stdin:
    try:
        write = client.set("version", "0")
    except redis.ReadOnlyError:
        write = "refused"
    seen = {"version": client.get("version"), "keys": client.dbsize(), "write": write}
    figures = {"owner": client.info()["process_id"], "lag": 1000 * (store.lag or 0)}
    print(json.dumps(seen | figures), flush=True)
