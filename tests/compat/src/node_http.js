// Usage: node_http.js (server | cluster | root-cluster) PORT | client PORT FILE ROUNDS
// The servers serve the working directory.
'use strict';

const cluster = require('cluster');
const crypto = require('crypto');
const {once} = require('events');
const fs = require('fs');
const http = require('http');
const path = require('path');

const [role, port, file, rounds] = process.argv.slice(2);
const host = '127.0.0.1';

function dropRoot() {
  if (process.getuid() === 0) process.setuid('nobody');
}

async function startWorkers() {
  await Promise.all([cluster.fork(), cluster.fork()].map((worker) => once(worker, 'listening')));
  if (role === 'cluster') dropRoot();
  console.log('listening');
}

function serve() {
  const server = http.createServer((request, response) => {
    response.end(fs.readFileSync(path.basename(request.url)));
  });
  server.keepAliveTimeout = 0;
  server.once('request', () => console.log('serving'));
  server.listen(port, host, () => {
    dropRoot();
    console.log('listening');
  });
}

async function fetchAll() {
  const agent = new http.Agent({keepAlive: true, maxSockets: 2});
  await Promise.all(Array.from({length: rounds}, async () => {
    const request = http.get({host, port, agent, path: `/${path.basename(file)}`});
    const [response] = await once(request, 'response');
    const hash = crypto.createHash('sha256');
    for await (const chunk of response) hash.update(chunk);
    console.log(hash.digest('hex'));
  }));
  agent.destroy();
}

if (role === 'client') {
  fetchAll();
} else if (role !== 'server' && cluster.isPrimary) {
  startWorkers();
} else {
  serve();
}
