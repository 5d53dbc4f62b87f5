// A small dev server: it serves index.html, and tells each WebSocket when that file changes.
"use strict";

const crypto = require("node:crypto");
const fs = require("node:fs");
const http = require("node:http");

const WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"; // RFC 6455, section 1.3
const FINAL_TEXT_FRAME = 0x81;

const sockets = new Set();

const server = http.createServer((request, response) => {
  response.setHeader("X-Server-Pid", process.pid);
  response.end(fs.readFileSync("index.html"));
});

server.on("upgrade", (request, socket) => {
  const key = request.headers["sec-websocket-key"];
  const accept = crypto.createHash("sha1").update(key + WEBSOCKET_GUID).digest("base64");
  socket.write("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n" +
    `Connection: Upgrade\r\nSec-WebSocket-Accept: ${accept}\r\n\r\n`);
  sockets.add(socket);
  socket.on("error", () => sockets.delete(socket));
  socket.on("close", () => sockets.delete(socket));
});

fs.watch(".", (kind, name) => {
  if (name !== "index.html") {
    return;
  }
  const text = Buffer.from("reload");
  for (const socket of sockets) {
    socket.write(Buffer.concat([Buffer.from([FINAL_TEXT_FRAME, text.length]), text]));
  }
});

server.listen(3000, () => console.log("listening on 3000"));
