// Takes a node's port and keys, and counts in each key for ever. See test_operations.py.
const { setTimeout } = require("node:timers/promises");
const Redis = require("ioredis");

async function main() {
  const [port, ...keys] = process.argv.slice(2);
  const client = new Redis.Cluster([{ host: "127.0.0.1", port: Number(port) }]);
  const counts = new Map();
  let surprises = 0;
  let isAsked = false;
  process.stdin.on("data", () => (isAsked = true)).on("end", () => process.exit());
  for (;;) {
    const [wasAsked, before] = [isAsked, surprises];
    for (const key of keys) {
      const count = await client.incr(`${key}node`).catch(() => 0);
      surprises += count !== (counts.get(key) ?? 0) + 1;
      counts.set(key, count);
    }
    if (wasAsked && surprises === before) {
      isAsked = false;
      console.log(String(surprises));
    }
    await setTimeout(5);
  }
}

main();
