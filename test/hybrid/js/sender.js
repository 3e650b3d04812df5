// sender.js ws|https URL KEY_NAME SECRET TEXT: sends TEXT and prints the answer.
'use strict';
const [kind, url, keyName, secret, text] = process.argv.slice(2);

if (kind === 'ws') {
  const hyco = require('hyco-ws');
  hyco.relayedConnect(url, hyco.createRelayToken(url, keyName, secret), (socket) => {
    socket.on('message', (data) => {
      process.stdout.write(data);
      socket.close();
    });
    socket.on('close', (code) => process.stdout.write(` ${code}`));
    socket.send(text);
  });
} else {
  const hyco = require('hyco-https');
  const headers = { ServiceBusAuthorization: hyco.createRelayToken(url, keyName, secret) };
  hyco.request(url, { method: 'POST', headers }, (response) => response.pipe(process.stdout)).end(text);
}
