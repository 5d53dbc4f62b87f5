import assert from "node:assert/strict";
import { Sandbox } from "@e2b/code-interpreter";

export async function resultsAndErrors() {
  const box = await Sandbox.create({ envs: { A: "1" } });
  const first = await box.runCode(`
import os, subprocess, sys
x = 6
print("é", os.environ["A"], os.environ["B"])
subprocess.run(["bash", "-c", "echo child"], stdout=sys.stderr)
x * 7`, { envs: { B: "2" } });
  assert.deepEqual([first.text, first.executionCount], ["42", 1]);
  assert.deepEqual([first.logs.stdout.join(""), first.logs.stderr.join("")], ["é 1 2\n", "child\n"]);
  assert.equal((await box.runCode("'B' in os.environ")).text, "False");
  assert.deepEqual((await box.runCode("{'a': [x, float('nan')]}")).results[0].json, { a: [6, null] });
  assert.equal((await box.runCode("print('y' * 3000000)")).logs.stdout.join("").length, 3000001);

  const { error } = await box.runCode("def f():\n    return 1 / 0\nf()");
  assert.deepEqual([error.name, error.value], ["ZeroDivisionError", "division by zero"]);
  assert.match(error.traceback, /return 1 \/ 0/);
  assert.equal((await box.runCode("1 +")).error.name, "SyntaxError");
  await assert.rejects(box.runCode("1", { language: "r" }), /only Python/);
}

export async function aCellThatIsGivenUpIsInterrupted() {
  const box = await Sandbox.create();
  await box.runCode("x = 1");
  await assert.rejects(box.runCode("while True: pass", { timeoutMs: 1000 }), /timed out/);
  assert.equal((await box.runCode("x")).text, "1");

  assert.equal((await box.runCode("import os; os._exit(1)")).error.name, "ContextEnded");
  assert.equal((await box.runCode("x")).error.name, "NameError");
}

export async function contexts() {
  const box = await Sandbox.create();
  const context = await box.createCodeContext({ cwd: "/tmp" });
  await box.runCode("import os; x = os.getcwd()", { context });
  assert.equal((await box.runCode("x", { context })).text, "'/tmp'");
  assert.equal((await box.runCode("x")).error.name, "NameError");
  assert.deepEqual((await box.listCodeContexts())[0], context);
  assert.deepEqual(await box.commands.list(), []);

  await box.restartCodeContext(context);
  assert.equal((await box.runCode("x", { context })).error.name, "NameError");
  await box.removeCodeContext(context);
  await assert.rejects(box.runCode("1", { context }), /no such context/);

  const numbers = [...Array(10).keys()];
  const answers = await Promise.all(numbers.map((n) => box.runCode(`${n}`)));
  assert.deepEqual(answers.map((each) => Number(each.text)), numbers);
}

export async function forksKeepVariablesAndDrawTheirOwnNumbers() {
  const box = await Sandbox.create();
  await box.runCode("import random; x = 5");
  const draws = new Set();
  for (const twin of await box.fork({ count: 2 })) {
    assert.equal((await twin.runCode("x")).text, "5");
    draws.add((await twin.runCode("random.random()")).text);
  }
  assert.equal(draws.size, 2);
}

export async function charts() {
  const box = await Sandbox.create("plots");
  const draw = async (code) => {
    const { results, error } = await box.runCode(`import matplotlib.pyplot as plt\n${code};`);
    assert.equal(error, undefined);
    assert.equal(results.length, 1);
    assert.equal(Buffer.from(results[0].png, "base64").toString("latin1", 1, 4), "PNG");
    return results[0].chart;
  };

  const line = await draw("plt.plot([1, 2], [3, 4], label='up'); plt.xlabel('Time (s)'); plt.show()");
  assert.deepEqual([line.type, line.x_label, line.x_unit], ["line", "Time (s)", "s"]);
  assert.deepEqual(line.elements, [{ label: "up", points: [[1, 3], [2, 4]] }]);
  assert.deepEqual((await draw("plt.scatter(['a'], [2])")).elements[0].points, [["a", 2]]);

  const bars = await draw("plt.barh(['a', 'b'], [1, 2], label='g'); plt.title('T')");
  assert.deepEqual([bars.title, bars.elements[1]], ["T", { label: "b", group: "g", value: 2 }]);
  const pie = await draw("plt.pie([1, 3], labels=['a', 'b'])");
  assert.deepEqual(pie.elements.map((each) => each.angle), [90, 270]);
  const two = await draw("_, (a, b) = plt.subplots(2); a.plot([1]); b.imshow([[1]])");
  assert.deepEqual(two.elements.map((each) => each.type), ["line", "unknown"]);

  const [table] = (await box.runCode("import pandas; pandas.DataFrame({'a': [1, 2]})")).results;
  assert.deepEqual(table.data, { a: [1, 2] });
  assert.match(table.html, /<table/);
}
