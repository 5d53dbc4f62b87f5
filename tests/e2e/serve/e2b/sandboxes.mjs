import assert from "node:assert/strict";
import { ALL_TRAFFIC, AuthenticationError, Sandbox, Template, Volume } from "e2b";
import { until } from "./waiting.mjs";

const output = async (box, command) => (await box.commands.run(command)).stdout;

async function all(paginator) {
  const items = [];
  while (paginator.hasNext) items.push(...(await paginator.nextItems()));
  return items;
}

export async function life() {
  const box = await Sandbox.create({ envs: { A: "é 1" }, metadata: { job: "x" }, timeoutMs: 9e5 });
  assert.equal(await output(box, "echo $A $HOME $PWD"), "é 1 /home/user /home/user\n");

  const info = await box.getInfo();
  assert.deepEqual([info.state, info.templateId, info.metadata], ["running", "base", { job: "x" }]);
  assert.deepEqual([info.cpuCount, info.memoryMB, info.endAt - info.startedAt], [1, 512, 9e5]);

  const again = await Sandbox.connect(box.sandboxId);
  assert.equal(await output(again, "echo $A"), "é 1\n");
  assert.deepEqual((await box.getInfo()).endAt, info.endAt);

  assert.deepEqual([await box.isRunning(), await box.kill()], [true, true]);
  assert.deepEqual([await box.isRunning(), await box.kill()], [false, false]);
  await assert.rejects(box.getInfo(), /not found/);
  await assert.rejects(box.commands.run("true"), /not running/);
}

export async function listing() {
  const tag = `a&b=c +%41 é${Math.random()}`;
  const ids = [];
  for (let i = 0; i < 5; i++) ids.push((await Sandbox.create({ metadata: { [tag]: tag } })).sandboxId);
  await Sandbox.create({ metadata: { [tag]: "other" } });
  await Sandbox.pause(ids[1]);

  const list = async (query, options) => {
    const pages = Sandbox.list({ query: { metadata: { [tag]: tag }, ...query }, ...options });
    return (await all(pages)).map((each) => each.sandboxId);
  };
  assert.deepEqual(await list({}, { limit: 2, order: "asc" }), ids);
  assert.deepEqual(await list({}, { limit: 2 }), ids.toReversed());
  assert.deepEqual(await list({ state: ["paused"] }), [ids[1]]);
  assert.deepEqual(await list({ template: "other" }), []);
  const startedAfter = (await Sandbox.getInfo(ids[4])).startedAt;
  assert.deepEqual(await list({ startedAfter }), [ids[4]]);
}

export async function timeouts() {
  const box = await Sandbox.create();
  await box.setTimeout(3.6e6);
  assert.ok((await box.getInfo()).endAt - Date.now() > 3e6);

  const job = await box.commands.run("sleep 1000", { background: true, timeoutMs: 0 });
  await box.setTimeout(1000);
  await assert.rejects(job.wait(), /its time was up/);
  assert.equal(await box.isRunning(), false);
}

export async function pausedAtTimeoutAndResumedByTraffic() {
  const box = await Sandbox.create({ lifecycle: { onTimeout: "pause", autoResume: true } });
  await box.files.write("kept", "yes");
  await box.setTimeout(1000);
  await until(async () => (await box.getInfo()).state === "paused");
  assert.equal(await box.isRunning(), false);
  assert.equal(await box.files.read("kept"), "yes");
}

export async function pauseKeepsProcesses() {
  const box = await Sandbox.create();
  const options = { background: true, stdin: true, timeoutMs: 0 };
  const job = await box.commands.run("read a; echo got; read b; echo $a$b", options);
  await job.sendStdin("before ,\n");
  await until(() => job.stdout);

  assert.deepEqual([await box.pause(), await box.pause()], [true, false]);
  await assert.rejects(job.wait(), /paused/);
  await assert.rejects(box.files.read("/etc/passwd"), /paused/);

  await box.connect();
  const joined = await box.commands.connect(job.pid);
  await joined.sendStdin("after\n");
  assert.equal((await joined.wait()).stdout, "before ,after\n");
}

export async function snapshots() {
  const box = await Sandbox.create({ envs: { A: "1" } });
  await box.files.write("text", "then");
  const name = `prepared-${box.sandboxId}`;
  const snapshot = await box.createSnapshot({ name });
  await box.files.write("text", "now");
  assert.deepEqual(await all(box.listSnapshots()), [{ ...snapshot, names: [name] }]);
  await box.kill();

  for (const origin of [snapshot.snapshotId, name]) {
    const copy = await Sandbox.create(origin, { envs: { B: "2" } });
    assert.equal(await output(copy, "cat text; echo $A$B"), "then12\n");
  }
  assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), true);
  assert.equal(await Sandbox.deleteSnapshot(snapshot.snapshotId), false);
  await assert.rejects(Sandbox.create(name), /no template or snapshot/);
}

export async function forks() {
  const box = await Sandbox.create();
  await box.files.write("text", "shared");
  const job = await box.commands.run("cat", { background: true, stdin: true });

  const twins = await box.fork({ count: 3 });
  await Promise.all(twins.map((twin, i) => twin.commands.run(`echo -n ${i} >>text`)));
  const texts = await Promise.all([box, ...twins].map((each) => each.files.read("text")));
  assert.deepEqual(texts, ["shared", "shared0", "shared1", "shared2"]);
  assert.deepEqual((await twins[0].commands.list()).map((each) => each.pid), [job.pid]);

  await job.sendStdin("still here");
  await job.closeStdin();
  assert.equal((await job.wait()).stdout, "still here");
}

export async function metrics() {
  const box = await Sandbox.create();
  const [before] = await box.getMetrics();
  const script = "a = b'x' * (100 << 20); print(flush=True); input()";
  const job = await box.commands.run(`python3 -c "${script}"`, { background: true, stdin: true });
  await until(() => job.stdout);

  const [, after] = await box.getMetrics();
  assert.ok(after.memUsed - before.memUsed >= 100 << 20 && after.memTotal <= 512 << 20);
  assert.ok(after.cpuUsedPct > 0 && after.diskTotal > 0 && after.timestamp > before.timestamp);
  assert.deepEqual(await box.getMetrics({ end: new Date(1e12) }), []);
}

export async function refusals() {
  await assert.rejects(Sandbox.create({ apiKey: "e2b_0" }), AuthenticationError);
  await assert.rejects(Sandbox.create("nonesuch"), /The operator offers: base/);
  await assert.rejects(Sandbox.create({ network: { allowOut: ["192.0.2.1"] } }), /allowOut/);
  await assert.rejects(Sandbox.create("base", { mcp: {} }), /does not support "mcp"/);
  await assert.rejects(Volume.create("data"), /does not support/);
  await assert.rejects(Template.build(Template().fromBaseImage(), "mine"), /does not support/);

  const box = await Sandbox.create({ network: { denyOut: [ALL_TRAFFIC] } });
  assert.equal((await box.getInfo()).allowInternetAccess, false);
  await assert.rejects(box.updateNetwork({ allowOut: ["192.0.2.1"] }), /allowOut/);
  await assert.rejects(box.pause({ keepMemory: false }), /keepMemory/);
  await assert.rejects(box.connect({ onResume: "reboot" }), /reboot/);
  await assert.rejects(box.createSnapshot({ name: "base" }), /name of a template/);
  await assert.rejects(Sandbox.deleteSnapshot("base"), /only the operator/);
  await assert.rejects(box.files.write("a", "b", { metadata: { c: "d" } }), /metadata/);
}
