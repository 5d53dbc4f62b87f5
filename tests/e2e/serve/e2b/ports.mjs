import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { once } from "node:events";
import http from "node:http";
import { buffer } from "node:stream/consumers";
import { Sandbox } from "e2b";
import WebSocket from "ws";
import { until } from "./waiting.mjs";

// Echoes a POST's body, and the short messages of a WebSocket.
const SERVER = `
import base64, hashlib, http.server

class Handler(http.server.SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(201)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def do_GET(self):
        if self.path != "/socket":
            return super().do_GET()
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        self.send_response(101)
        self.send_header("Upgrade", "websocket")
        self.send_header("Connection", "Upgrade")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(hashlib.sha1(key.encode()).digest()).decode())
        self.end_headers()
        self.wfile.write(b"\\x81\\x05hello")
        while head := self.rfile.read(6):
            text = bytes(byte ^ head[2 + i % 4] for i, byte in enumerate(self.rfile.read(head[1] & 127)))
            self.wfile.write(bytes([head[0], len(text)]) + text)

server = http.server.ThreadingHTTPServer(("127.0.0.1", 3000), Handler)
print("ready", flush=True)
server.serve_forever()
`;

const place = new URL(process.env.E2B_SANDBOX_URL ?? "http://unset");

async function serving(options) {
  const box = await Sandbox.create(options);
  await box.files.write([{ path: "server.py", data: SERVER }, { path: "index.html", data: "page" }]);
  const job = await box.commands.run("python3 server.py", { background: true });
  await until(() => job.stdout);
  return box;
}

// The name is sent and not resolved, since not every resolver knows *.localhost.
async function request(headers, method = "GET", body = undefined) {
  const [response] = await once(http.request(place, { method, headers }).end(body), "response");
  return { status: response.statusCode, headers: response.headers, body: await buffer(response) };
}

const ways = (box) => [
  { Host: box.getHost(3000) },
  { "E2b-Sandbox-Id": box.sandboxId, "E2b-Sandbox-Port": "3000" },
];

export async function pages() {
  const box = await serving();
  assert.equal(box.getHost(3000), `3000-${box.sandboxId}.localhost:${place.port}`);
  for (const headers of ways(box)) {
    const page = await request(headers);
    assert.deepEqual([`${page.body}`, page.headers["content-type"]], ["page", "text/html"]);
    assert.equal((await request(headers, "HEAD")).headers["content-length"], "4");

    const bytes = randomBytes(5e6);
    const echo = await request(headers, "POST", bytes);
    assert.ok(echo.status === 201 && echo.body.equals(bytes));
  }

  const closed = await request({ Host: box.getHost(3001) });
  assert.equal(closed.status, 502);
  assert.match(`${closed.body}`, /port 3001.*refused/);
}

export async function webSockets() {
  const box = await serving();
  const sockets = [];
  for (const headers of ways(box)) {
    const socket = new WebSocket(`ws://${place.host}/socket`, { headers });
    const heard = [];
    socket.on("message", (data) => heard.push(`${data}`));
    await once(socket, "open");
    for (let n = 0; n < 1000; n++) socket.send(`message ${n}`);
    await until(() => heard.length === 1001);
    assert.deepEqual([heard[0], heard[1000]], ["hello", "message 999"]);
    sockets.push(socket);
  }
  await Promise.all([...sockets.map((socket) => once(socket, "close")), box.kill()]);
}

export async function privatePortsAndResume() {
  const box = await serving({ network: { allowPublicTraffic: false } });
  const Host = box.getHost(3000);
  const headers = { Host, "E2B-Traffic-Access-Token": box.trafficAccessToken };
  assert.equal((await request({ Host })).status, 401);

  await box.pause();
  assert.equal((await request(headers)).status, 502);
  await box.connect();
  assert.equal(`${(await request(headers)).body}`, "page");
}
