// Usage: node cases.mjs FILE NAME. Runs one of the cases that a file exports.
const [file, name] = process.argv.slice(2);
const cases = await import(`./${file}.mjs`);

await cases[name]();
process.exit(0);
