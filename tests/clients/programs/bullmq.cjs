const assert = require("node:assert/strict");
const { Queue, QueueEvents, Worker } = require("bullmq");

async function main() {
  const options = { connection: { host: "127.0.0.1", port: Number(process.argv[2]) } };
  const queue = new Queue("work", options);
  const events = new QueueEvents("work", options);
  await events.waitUntilReady();

  const work = async (job) => {
    if (job.attemptsMade < job.data.failures) throw new Error("not yet");
    return { attempts: job.attemptsMade + 1, age: Date.now() - job.timestamp };
  };
  const worker = new Worker("work", work, { ...options, concurrency: 4 });
  const retrying = { attempts: 3, backoff: { type: "fixed", delay: 20 } };
  const finish = async (failures, how) => (await queue.add("job", { failures }, how)).waitUntilFinished(events);

  assert.equal((await finish(2, retrying)).attempts, 3);
  await assert.rejects(finish(3, retrying), /not yet/);
  assert.ok((await finish(0, { delay: 200 })).age >= 200);
  await Promise.all(Array.from({ length: 8 }, (_, priority) => finish(0, { priority })));
  assert.deepEqual(await queue.getJobCounts("completed", "failed", "delayed"), { completed: 10, failed: 1, delayed: 0 });

  await Promise.all([worker.close(), events.close(), queue.close()]);
  console.log("done");
}

main();
