import assert from "node:assert/strict";
import { Sandbox, TimeoutError } from "e2b";
import { until } from "./waiting.mjs";

export async function results() {
  const { commands } = await Sandbox.create();
  const result = await commands.run("echo $A; pwd >&2", { envs: { A: "é" }, cwd: "/tmp" });
  assert.deepEqual([result.exitCode, result.stdout, result.stderr], [0, "é\n", "/tmp\n"]);

  assert.equal((await commands.run("echo $UID; cat")).stdout, "1000\n");
  assert.equal((await commands.run("echo $UID", { user: "root" })).stdout, "0\n");
  await assert.rejects(commands.run("echo no; exit 3"), { exitCode: 3, stdout: "no\n" });
  await assert.rejects(commands.run("nonesuch"), { exitCode: 127 });
  await assert.rejects(commands.run("true", { cwd: "/nonesuch" }), /\/nonesuch/);
  await assert.rejects(commands.run("true", { user: "nobody" }), /no user nobody/);
}

export async function streaming() {
  const { commands } = await Sandbox.create();
  let seen = "";
  const options = { background: true, stdin: true, onStdout: (text) => (seen += text) };
  const job = await commands.run("echo first; cat", options);
  await until(() => seen === "first\n");

  const large = "0123456789é".repeat(300_000);
  await job.sendStdin(large);
  await job.closeStdin();
  assert.ok((await job.wait()).stdout === `first\n${large}`);
}

export async function backgroundJobs() {
  const { commands } = await Sandbox.create();
  const job = await commands.run("read line; echo $line", { background: true, stdin: true });
  const other = await commands.run("sleep 1000", { background: true, envs: { A: "1" } });
  await job.disconnect();

  const listed = await commands.list();
  assert.deepEqual(listed.map((each) => each.pid), [job.pid, other.pid]);
  assert.deepEqual([listed[1].args.at(-1), listed[1].envs], ["sleep 1000", { A: "1" }]);

  const joined = await Promise.all([commands.connect(job.pid), commands.connect(job.pid)]);
  await commands.sendStdin(job.pid, "hello\n");
  for (const each of joined) assert.equal((await each.wait()).stdout, "hello\n");

  await assert.rejects(other.sendStdin("lost"), /stdin is closed/);
  assert.deepEqual([await other.kill(), await other.kill()], [true, false]);
  await assert.rejects(other.wait(), { exitCode: -1 });
  assert.deepEqual(await commands.list(), []);
  await assert.rejects(commands.connect(other.pid), /no such process/);
}

export async function timeoutKills() {
  const { commands } = await Sandbox.create();
  await assert.rejects(commands.run("sleep 1000", { timeoutMs: 2000 }), TimeoutError);
  await until(async () => (await commands.list()).length === 0);
}

export async function manyAtOnce() {
  const { commands } = await Sandbox.create();
  const numbers = [...Array(100).keys()];
  const results = await Promise.all(numbers.map((n) => commands.run(`echo ${n}`)));
  assert.deepEqual(results.map((each) => Number(each.stdout)), numbers);
}

export async function terminal() {
  const { pty } = await Sandbox.create();
  let screen = "";
  const onData = (bytes) => (screen += Buffer.from(bytes));
  const shell = await pty.create({ cols: 80, rows: 24, onData });
  const type = async (text, expected) => {
    await pty.sendInput(shell.pid, Buffer.from(text));
    await until(() => screen.includes(expected));
  };

  const size = "python3 -c 'import os; print(*os.get_terminal_size())'\n";
  await type(size, "80 24");
  await pty.resize(shell.pid, { cols: 100, rows: 30 });
  await type(size, "100 30");

  await shell.disconnect();
  const joined = await pty.connect(shell.pid, { onData });
  await type("python3 -c 'print(6 * 7); input()'\n", "42");
  await type("\x03", "KeyboardInterrupt");
  await type("exit 5\n", "logout");
  await assert.rejects(joined.wait(), { exitCode: 5 });
}
