const assert = require("node:assert/strict");
const { once } = require("node:events");
const Redis = require("ioredis");

async function main() {
  const client = new Redis({ host: "127.0.0.1", port: Number(process.argv[2]), db: 1 });
  const other = client.duplicate();

  assert.deepEqual(await client.multi().set("n", 1).incr("n").exec(), [[null, "OK"], [null, 2]]);
  client.defineCommand("twice", { numberOfKeys: 1, lua: "return 2 * redis.call('GET', KEYS[1])" });
  assert.equal(await client.twice("n"), 4);
  await assert.rejects(client.lpush("n", "x"), /WRONGTYPE/);

  const popped = other.blpop("queue", 0);
  await client.rpush("queue", "job");
  assert.deepEqual(await popped, ["queue", "job"]);

  await other.subscribe("news");
  const message = once(other, "message");
  await client.publish("news", "hello");
  assert.deepEqual(await message, ["news", "hello"]);

  await Promise.all([client.quit(), other.quit()]);
  console.log("done");
}

main();
