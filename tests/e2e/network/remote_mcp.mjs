// The official SDK over Streamable HTTP, as a server and as a client. Each prints what it saw.
//   node remote_mcp.mjs SDK_FOLDER serve sessions|stateless
//   node remote_mcp.mjs SDK_FOLDER call URL
import {randomUUID} from 'node:crypto';
import {createServer} from 'node:http';
import {createRequire} from 'node:module';

const [folder, role, argument] = process.argv.slice(2);
const require = createRequire(`${folder}/`);
const sdk = (path) => require(`@modelcontextprotocol/sdk/${path}.js`);

async function makeTransport(sessions) {
  const server = new (sdk('server/mcp').McpServer)({name: 'issues', version: '1'});
  const inputSchema = {text: require('zod').string()};
  for (const name of ['search', 'create_issue', 'delete_all']) {
    server.registerTool(name, {inputSchema}, ({text}) => {
      console.log(`${name} ${text}`);
      return {content: [{type: 'text', text: `did ${name}`}]};
    });
  }
  const transport = new (sdk('server/streamableHttp').StreamableHTTPServerTransport)({
    sessionIdGenerator: argument === 'sessions' ? randomUUID : undefined,
    onsessioninitialized: (id) => sessions.set(id, transport),
    onsessionclosed: (id) => sessions.delete(id),
  });
  await server.connect(transport);
  return transport;
}

function serve() {
  const sessions = new Map();
  const listener = createServer(async (request, response) => {
    const id = request.headers['mcp-session-id'];
    if (request.headers.authorization !== `Bearer ${process.env.TOKEN}`) {
      response.writeHead(401).end();
    } else if (id && !sessions.has(id)) {
      response.writeHead(404).end();
    } else {
      await (sessions.get(id) ?? await makeTransport(sessions)).handleRequest(request, response);
    }
  });
  listener.listen(0, '127.0.0.1', () => console.log(String(listener.address().port)));
}

async function call() {
  const client = new (sdk('client/index').Client)({name: 'test', version: '1'});
  const transport =
      new (sdk('client/streamableHttp').StreamableHTTPClientTransport)(new URL(argument));
  await client.connect(transport);

  const seen = {tools: (await client.listTools()).tools.map((tool) => tool.name)};
  for (const name of seen.tools) {
    seen[name] = await client.callTool({name, arguments: {text: 'a bug'}})
                     .then((result) => result.content[0].text, (error) => error.message);
  }
  await transport.terminateSession();
  await client.close();
  console.log(JSON.stringify(seen));
}

await (role === 'serve' ? serve() : call());
