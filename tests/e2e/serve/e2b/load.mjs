// The two halves of with_e2b.py's load test. Each prints a line for all that the server confirmed.
import assert from "node:assert/strict";
import { Sandbox } from "e2b";

const HELD = Number(process.env.HELD);
const BUSY = Number(process.env.BUSY);
const FILL = "head -c 300000 /dev/urandom >/tmp/data; sha256sum /tmp/data >/tmp/sum";

async function listAll() {
  const items = [];
  for (const pages = Sandbox.list(); pages.hasNext; ) items.push(...(await pages.nextItems()));
  return items;
}

async function eachOf(items, act) {
  const queue = [...items];
  const work = async () => {
    while (queue.length) await act(queue.pop());
  };
  await Promise.all(Array.from({ length: 8 }, work));
}

async function keepBusy(box) {
  for (let round = Date.now(); ; round++) {
    await box.commands.run(`${FILL}; echo ${round} >/tmp/round`, { timeoutMs: 0 });
    await box.pause();
    console.log(`paused ${box.sandboxId} ${round}`);
    await box.connect({ timeoutMs: 3.6e6 });
  }
}

// It runs until the server is killed.
export async function load() {
  const boxes = [];
  const known = (await listAll()).map((each) => each.sandboxId);
  await eachOf(Array.from({ length: HELD }, (_, i) => known[i]), async (id) => {
    const options = { timeoutMs: 3.6e6 };
    boxes.push(await (id ? Sandbox.connect(id, options) : Sandbox.create(options)));
  });
  console.log(`holding ${boxes.length}`);
  await Promise.all(boxes.slice(-BUSY).map(keepBusy));
}

export async function verify() {
  await eachOf(await listAll(), async ({ sandboxId, state }) => {
    assert.equal(state, "paused");
    const box = await Sandbox.connect(sandboxId, { timeoutMs: 3.6e6 });
    const { stdout } = await box.commands.run("sha256sum -cs /tmp/sum && cat /tmp/round");
    console.log(`whole ${sandboxId} ${stdout.trim()}`);
  });
}
