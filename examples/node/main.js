// Writes files, has worker threads hash them, and uses timers, promises and crypto on the way.
const crypto = require("node:crypto");
const fs = require("node:fs/promises");
const os = require("node:os");
const path = require("node:path");
const { once } = require("node:events");
const { setTimeout: sleep } = require("node:timers/promises");
const { promisify } = require("node:util");
const { Worker, isMainThread, parentPort, workerData } = require("node:worker_threads");

async function hashFile({ file, finished }) {
  const digest = crypto.createHash("sha256").update(await fs.readFile(file)).digest("hex");
  Atomics.add(finished, 0, 1);
  parentPort.postMessage(digest);
}

async function main() {
  const order = [];
  await Promise.all([30, 10, 20].map((ms) => sleep(ms).then(() => order.push(ms))));

  const folder = await fs.mkdtemp(path.join(os.tmpdir(), "example-"));
  const finished = new Int32Array(new SharedArrayBuffer(4));
  const digests = await Promise.all(["a", "b", "c"].map(async (letter) => {
    const file = path.join(folder, letter);
    await fs.writeFile(file, letter.repeat(1 << 20));
    const worker = new Worker(__filename, { workerData: { file, finished } });
    const [digest] = await once(worker, "message");
    return digest;
  }));
  await fs.rm(folder, { recursive: true });

  const key = await promisify(crypto.pbkdf2)("password", "salt", 1000, 16, "sha256");
  console.log(JSON.stringify({
    timers: order.length,
    workers: Atomics.load(finished, 0),
    digests,
    key: key.toString("hex"),
    uuid: crypto.randomUUID(),
  }, null, 2));
}

if (isMainThread) main();
else hashFile(workerData);
