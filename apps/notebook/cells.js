// A Node notebook: it runs cells from stdin. Cells share their variables. The value of a last
// expression is printed, and is awaited first if it is a promise.
//
// Cells come in the frames that cells.py describes, or else as plain text.
'use strict';

const crypto = require('crypto');
const fs = require('fs');
const util = require('util');
const vm = require('vm');

// A checkpoint clones the generators and caches inside a process. These draw afresh each time, from
// the generator that openssl.cnf chooses.
function useStatelessRandomness() {
  const bits = () => crypto.randomBytes(8).readBigUInt64LE();
  const randomUUID = crypto.randomUUID;
  Math.random = () => Number(bits() >> 11n) / 2 ** 53;
  crypto.randomUUID = () => randomUUID({disableEntropyCache: true});
  crypto.webcrypto.randomUUID = crypto.randomUUID;
  crypto.randomInt = (...args) => {
    const callback = typeof args.at(-1) === 'function' ? args.pop() : null;
    const [least, bound] = args.length > 1 ? args : [0, args[0]];
    const value = least + Number((bits() << 64n | bits()) % BigInt(bound - least));
    return callback ? process.nextTick(callback, null, value) : value;
  };
}

const NUL = 0;
const NEWLINE = 10;
const READ_SIZE = 1 << 16;
const PAGE_SIZE = 4096;

let leftOver = Buffer.alloc(0);

function receive(fd = 0) {
  const piece = Buffer.allocUnsafe(READ_SIZE);
  return piece.subarray(0, fs.readSync(fd, piece));
}

// Returns null if the input ends first.
function readFrame(first) {
  const pieces = [first];
  while (!pieces.at(-1).includes(NEWLINE)) {
    pieces.push(receive());
    if (pieces.at(-1).length === 0) return null;
  }
  const all = Buffer.concat(pieces);
  const end = all.indexOf(NEWLINE);
  leftOver = all.subarray(end + 1);

  // Before the last NUL lies only the start of a frame that a step's time-out cut short.
  const [tag, body] = all.toString('latin1', all.lastIndexOf(NUL, end) + 1, end).split(' ');
  return {tag, source: Buffer.from(body, 'base64').toString()};
}

// A read that ends on a page may have filled a buffer. The rest is looked for through a descriptor
// that does not block, for up to 50 ms.
function readPlain(first) {
  const pieces = [first];
  const mayBeCut = () => pieces.at(-1).length > 0 && pieces.at(-1).length % PAGE_SIZE === 0;
  if (mayBeCut()) {
    const fd = fs.openSync('/dev/stdin', fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
    for (let tries = 0; tries < 5 && mayBeCut(); tries++) {
      try {
        pieces.push(receive(fd));
        tries = 0;
      } catch (error) {
        if (error.code !== 'EAGAIN') throw error;
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
      }
    }
    fs.closeSync(fd);
  }
  return {source: Buffer.concat(pieces).toString()};
}

function readCell() {
  const first = leftOver.length > 0 ? leftOver : receive();
  leftOver = Buffer.alloc(0);
  if (first.length === 0) return null;
  return first[0] === NUL ? readFrame(first) : readPlain(first);
}

async function run(source) {
  try {
    const value = await vm.runInThisContext(source, {filename: '<cell>'});
    if (value !== undefined) console.log(util.inspect(value));
  } catch (error) {
    console.error(error);
  }
  await new Promise(setImmediate);
}

async function main() {
  useStatelessRandomness();
  globalThis.require = require;
  process.on('uncaughtException', (error) => console.error(error));

  // They are bound now, since a cell may replace them to capture what it prints.
  const [toStdout, toStderr] = [process.stdout, process.stderr].map((stream) => {
    const write = stream.write.bind(stream);
    return (text) => new Promise((written) => write(text, written));
  });

  for (let cell = readCell(); cell; cell = readCell()) {
    await run(cell.source);
    const mark = cell.tag ? `\0${cell.tag}\0` : '';
    await toStderr(cell.tag?.endsWith('+') ? mark : '');
    await toStdout(mark);
  }
}

main();
