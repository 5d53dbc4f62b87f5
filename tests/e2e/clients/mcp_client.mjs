// Drives `cordon mcp` with the official SDK, and prints what it saw as JSON.
//   node mcp_client.mjs SDK_FOLDER handshake|stateless CORDON ARG...
import {createRequire} from 'node:module';

const [folder, era, command, ...args] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const stateless = era === 'stateless';
const {Client} = require(
    stateless ? '@modelcontextprotocol/client' : '@modelcontextprotocol/sdk/client/index.js');
const {StdioClientTransport} = require(
    stateless ? '@modelcontextprotocol/client/stdio' : '@modelcontextprotocol/sdk/client/stdio.js');

// The SDK's own 60 s are too few in the SVM rig. The test bounds this whole program instead.
const patient = {timeout: 3_600_000};

const client = new Client({name: 'test', version: '1'},
                          stateless ? {versionNegotiation: {mode: {pin: '2026-07-28'}}} : {});
await client.connect(new StdioClientTransport({command, args}), patient);

const call = (name, values, more) => {
  const options = {...patient, ...more};
  const params = {name, arguments: values};
  return stateless ? client.callTool(params, options) : client.callTool(params, undefined, options);
};
const run = (code, options) => call('run', {code, timeout: 3600}, options);

const seen = {server: client.getServerVersion()};
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
seen.first = await run('x = 6');
seen.kept = await run('x *= 7; x');
seen.rollback = await call('rollback', {step: seen.first._meta['cordon/step']});
seen.restored = await run('x');
seen.plot = await run('pandas.Series([1, 4, x]).plot(); None');
seen.grants = await call('grants', {});

// The first report of progress shows that the cell is under way.
const cancel = new AbortController();
seen.cancelled = await run('import time; x = 0; time.sleep(500)',
                           {signal: cancel.signal, onprogress: () => cancel.abort()})
                     .then(() => false, () => cancel.signal.aborted);
seen.after = await run('x');
await client.close();
console.log(JSON.stringify(seen));
