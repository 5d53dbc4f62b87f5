import { setTimeout as sleep } from "node:timers/promises";

// The test's own time-out bounds this.
export async function until(condition) {
  while (!(await condition())) await sleep(20);
}
