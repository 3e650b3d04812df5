// listener.js ws|https|plain URL KEY_NAME SECRET: a listener that catches no error,
// so that whatever would crash an application ends it.
'use strict';
const crypto = require('crypto');
const [kind, server, keyName, secret] = process.argv.slice(2);
const ready = () => console.log(JSON.stringify({ event: 'ready' }));

function serveRequest(request, response) {
  const url = new URL(request.url, 'http://listener');
  const chunks = [];
  request.on('data', (chunk) => chunks.push(chunk));
  request.on('end', () => {
    const size = Number(url.searchParams.get('size'));
    switch (url.pathname.split('/').pop()) {
      case 'bytes':
        return response.end('x'.repeat(size));
      case 'late':
        // The handler comes first: without one, the signal ends the process.
        process.once('SIGUSR2', () => {
          response.end(Buffer.alloc(size, 'x'));
          response.socket.on('close', () => console.log(JSON.stringify({ event: 'answered' })));
        });
        return console.log(JSON.stringify({ event: 'waiting' }));
      case 'status':
        response.statusCode = Number(url.searchParams.get('code'));
        response.statusMessage = url.searchParams.get('reason');
        return response.end();
      case 'events':
        process.once('SIGUSR2', () => response.end('last\n'));
        return response.write('first\n');
      default:
        response.setHeader('X-Count', 7);
        response.end(JSON.stringify({
          method: request.method, url: request.url, headers: request.headers,
          digest: crypto.createHash('sha256').update(Buffer.concat(chunks)).digest('hex'),
        }));
    }
  });
}

if (kind === 'ws') {
  const hyco = require('hyco-ws');
  hyco.createRelayedServer({ server, token: () => hyco.createRelayToken(server, keyName, secret) }, (socket) => {
    socket.on('message', (data, flags) => socket.send(data, { binary: !!flags.binary }));
  }).on('listening', ready);
} else if (kind === 'https') {
  const hyco = require('hyco-https');
  hyco.createRelayedServer({ server, token: () => hyco.createRelayToken(server, keyName, secret) }, serveRequest).on('listening', ready).listen();
} else {
  // Written on the library that hyco-https uses, so its handshake looks the same.
  const WebSocket = require('ws');
  const headers = { ServiceBusAuthorization: require('hyco-ws').createRelayToken(server, keyName, secret) };
  new WebSocket(server, { headers }).on('open', ready).on('message', (text) => {
    const { accept } = JSON.parse(text);
    if (accept) {
      const socket = new WebSocket(accept.address);
      socket.on('message', (data, binary) => socket.send(data, { binary }));
    }
  });
}
