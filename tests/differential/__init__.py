"""Sends generated command sequences to Kermes and to Redis 8.8, and reports where they differ.

`python -m tests.differential --help` lists the options. A sequence goes through these modules:

- `grammar` reads the commands that Kermes has, and their syntax from Redis.
- `generator` builds a sequence from it, with `values` and `scripts`, and without what `hazards` rules out.
- `trials` adds `probes` and the reading of the final `contents`; `delivery` sends it and `judge` compares.
- `python_door` does the same for `calls` of redis-py's methods.
- `campaign` repeats this, shrinks each failure and keeps the distinct ones.
"""
