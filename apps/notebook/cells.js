// Runs cells from stdin, notebook-fashion. A cell is what arrives at once, so under `cordon steps`
// it is one step's input. Cells share their variables. The value of a last expression is printed,
// and is awaited first if it is a promise.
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

// Reads block, and stdin is never watched: to the host, a program that has asked for input and then
// sleeps has finished its step. A read that ends on a page may have been cut short, so the rest is
// looked for through a descriptor that does not block.
function readCell() {
  const pieces = [];
  const read = (fd) => {
    const piece = Buffer.alloc(1 << 16);
    pieces.push(piece.subarray(0, fs.readSync(fd, piece)));
    return pieces.at(-1).length > 0 && pieces.at(-1).length % 4096 === 0;
  };
  if (read(0)) {
    const fd = fs.openSync('/dev/stdin', fs.constants.O_RDONLY | fs.constants.O_NONBLOCK);
    for (let tries = 0; tries < 5; tries++) {
      try {
        while (read(fd)) tries = 0;
        break;
      } catch (error) {
        if (error.code !== 'EAGAIN') throw error;
        Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 10);
      }
    }
    fs.closeSync(fd);
  }
  return Buffer.concat(pieces).toString();
}

async function main() {
  useStatelessRandomness();
  globalThis.require = require;
  process.on('uncaughtException', (error) => console.error(error));
  for (let source; (source = readCell());) {
    try {
      const value = await vm.runInThisContext(source, {filename: '<cell>'});
      if (value !== undefined) console.log(util.inspect(value));
    } catch (error) {
      console.error(error);
    }
    await new Promise(setImmediate);
    for (const stream of [process.stdout, process.stderr]) {
      await new Promise((written) => stream.write('', written));
    }
  }
}

main();
