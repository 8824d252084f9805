// Usage: node_child.js server PORT | client PORT FILE ROUNDS
// The server sends half of the copies itself, and has `cat` send the rest.
'use strict';

const {spawn} = require('child_process');
const crypto = require('crypto');
const fs = require('fs');
const net = require('net');

const [role, port, file, rounds] = process.argv.slice(2);
const host = '127.0.0.1';

async function send(socket, request) {
  const names = JSON.parse(request);
  for (const name of names.splice(0, names.length / 2)) {
    await new Promise((written) => socket.write(fs.readFileSync(name), written));
  }
  spawn('cat', names, {stdio: ['ignore', socket, 'inherit']});
  socket.destroy();
}

async function receive() {
  const socket = net.connect(port, host);
  socket.write(JSON.stringify(Array(Number(rounds)).fill(file)));
  const chunks = [];
  for await (const chunk of socket) chunks.push(chunk);
  const all = Buffer.concat(chunks);
  const {size} = fs.statSync(file);
  for (let at = 0; at < all.length; at += size) {
    console.log(crypto.createHash('sha256').update(all.subarray(at, at + size)).digest('hex'));
  }
}

if (role === 'client') {
  receive();
} else {
  net.createServer((socket) => socket.once('data', (request) => send(socket, request)))
      .listen(port, host);
}
