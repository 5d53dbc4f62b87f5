import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { FileNotFoundError, NotEnoughSpaceError, Sandbox } from "e2b";
import { until } from "./waiting.mjs";

export async function readAndWrite() {
  const { files } = await Sandbox.create();
  const written = await files.write("./new/a é.txt", "text");
  assert.deepEqual([written.name, written.path], ["a é.txt", "/home/user/new/a é.txt"]);
  assert.equal(await files.read("~/new/a é.txt"), "text");

  const entries = [["empty", ""], ['q"uote;%41', "\r\n--"], ["/tmp/b/c", "c"], ["empty too", ""]];
  const results = await files.write(entries.map(([path, data]) => ({ path, data })));
  assert.equal(results.length, entries.length);
  for (const [path, data] of entries) assert.equal(await files.read(path), data);

  await assert.rejects(files.read("nonesuch"), FileNotFoundError);
  await assert.rejects(files.read("new"), /Is a directory/);
  await assert.rejects(files.read("empty\0other"), /NUL/);
  await assert.rejects(files.write("/etc/passwd", "x".repeat(3e6)), /Permission denied/);
  await files.write("/etc/motto", "mine", { user: "root" });
}

export async function largeStreams() {
  const { files } = await Sandbox.create();
  const bytes = Buffer.concat([randomBytes(10e6), Buffer.alloc(10e6)]);
  const blob = new Blob([bytes]);
  for (const [data, options] of [[blob], [blob.stream()], [blob, { gzip: true }]]) {
    await files.write("large", data, options);
    const stream = await files.read("large", { format: "stream" });
    assert.ok(bytes.equals(Buffer.from(await new Response(stream).arrayBuffer())));
    await files.remove("large");
  }
  await assert.rejects(files.write("/dev/full", blob), NotEnoughSpaceError);
}

export async function folders() {
  const { files, commands } = await Sandbox.create();
  assert.deepEqual([await files.makeDir("a/b"), await files.makeDir("a/b")], [true, false]);
  await files.write("a/b/c", "12345");
  await commands.run("ln -s b/c a/link; chmod 640 a/b/c; touch -d @1000000000 a/b/c");
  await assert.rejects(files.makeDir("a/b/c"), /no folder/);

  const paths = async (depth) =>
    (await files.list("a", { depth })).map((each) => `${each.type} ${each.path}`).sort();
  assert.deepEqual(await paths(1), ["dir /home/user/a/b", "symlink /home/user/a/link"]);
  assert.ok((await paths(2)).includes("file /home/user/a/b/c"));

  const { size, mode, permissions, owner, modifiedTime } = await files.getInfo("a/b/c");
  assert.deepEqual([size, mode, permissions, owner], [5, 0o640, "-rw-r-----", "user"]);
  assert.equal(modifiedTime.getTime(), 1e12);
  assert.equal((await files.getInfo("a/link")).symlinkTarget, "b/c");

  assert.equal((await files.rename("a/b", "d/e")).path, "/home/user/d/e");
  assert.deepEqual([await files.exists("a/b"), await files.exists("d/e/c")], [false, true]);
  await files.remove("d");
  await files.remove("d");
  await assert.rejects(files.list("d"), FileNotFoundError);
}

export async function watching() {
  const { files } = await Sandbox.create();
  await files.makeDir("top/inner");
  const seen = new Set();
  const note = ({ type, name }) => seen.add(`${type} ${name}`);
  const watch = await files.watchDir("top", note, { recursive: true });

  await files.write("top/inner/a", "text");
  await files.rename("top/inner/a", "top/b");
  await files.remove("top/b");
  await until(() => seen.has("remove b"));
  await watch.stop();
  assert.deepEqual([...seen], ["create inner/a", "write inner/a", "rename inner/a", "create b", "remove b"]);
  await assert.rejects(files.watchDir("nonesuch", note), FileNotFoundError);
}

export async function signedUrls() {
  const [, box] = [await Sandbox.create(), await Sandbox.create()];
  const body = new FormData();
  body.append("file", new Blob(["<script>"]), "other");
  const upload = await box.uploadUrl("page.html", { useSignatureExpiration: 600 });
  assert.equal((await fetch(upload, { method: "POST", body })).status, 200);
  assert.equal(await box.files.exists("other"), false);

  const url = await box.downloadUrl("page.html");
  const response = await fetch(url);
  assert.equal(await response.text(), "<script>");
  assert.equal(response.headers.get("Content-Security-Policy"), "sandbox");

  const expired = await box.downloadUrl("page.html", { useSignatureExpiration: -10 });
  for (const bad of [upload, expired, url.replace("page.html", "other"), `${url}&username=root`])
    assert.equal((await fetch(bad)).status, 401);
}
