const assert = require("node:assert/strict");
const { createClient } = require("redis");

async function exercise(protocol) {
  const url = `redis://127.0.0.1:${process.argv[2]}/${protocol}`;
  const client = await createClient({ url, RESP: protocol }).connect();
  const subscriber = await client.duplicate().connect();

  assert.deepEqual(await client.multi().set("n", "1").incr("n").exec(), ["OK", 2]);
  await client.zAdd("scores", { score: 1.5, value: "ann" });
  assert.deepEqual(await client.zRangeWithScores("scores", 0, -1), [{ score: 1.5, value: "ann" }]);
  await assert.rejects(client.lPush("n", "x"), /WRONGTYPE/);

  let deliver;
  const message = new Promise((resolve) => (deliver = resolve));
  await subscriber.subscribe("news", deliver);
  await client.publish("news", "hello");
  assert.equal(await message, "hello");

  await Promise.all([client.close(), subscriber.close()]);
}

exercise(2).then(() => exercise(3)).then(() => console.log("done"));
