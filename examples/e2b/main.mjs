// An ordinary E2B program. Nothing in it knows of cordon.
import { Sandbox } from "@e2b/code-interpreter";

const sandbox = await Sandbox.create();
await sandbox.files.write("sales.csv", "month,units\nJan,3\nFeb,5\nMar,4\n");

const { results, text } = await sandbox.runCode(`
import pandas
sales = pandas.read_csv("sales.csv")
sales.plot.bar(x="month", y="units", title="Sales")
int(sales.units.sum())`);
const { chart } = results.find((result) => result.png);

console.log(`${text} units in all`);
console.log(`${chart.title}: ${chart.elements.map((bar) => `${bar.label} ${bar.value}`).join(", ")}`);
await sandbox.kill();
