// For each line on stdin, prints the milliseconds that a new sandbox and its first command took.
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const { Sandbox } = createRequire(new URL("../build/e2b/", import.meta.url))("e2b");

for await (const command of createInterface({ input: process.stdin })) {
  const start = performance.now();
  const sandbox = await Sandbox.create();
  const { stdout } = await sandbox.commands.run(command);
  const took = performance.now() - start;

  await sandbox.kill();
  console.log(took, stdout.trim());
}
