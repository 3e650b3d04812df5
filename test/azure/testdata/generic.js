// rhea with its defaults: SASL PLAIN, a path as the address, automatic credit and acceptance.
const assert = require("node:assert/strict");
const rhea = require("rhea");

const count = 5000;
const [host, port] = process.env.ADDRESS.split(":");
const connection = rhea.connect({ host, port, username: process.env.KEY_NAME, password: process.env.KEY_SECRET, reconnect: false });
const exotic = () => ({ char: rhea.types.wrap_char(0xe9), symbol: rhea.types.wrap_symbol("s") });
let sent = 0, accepted = 0, received = 0;

connection.open_sender("q");
connection.open_receiver("q");
connection.on("sendable", ({ sender }) => {
  while (sender.sendable() && sent < count) sender.send({ message_id: sent, body: { n: sent++ }, application_properties: exotic() });
});
connection.on("accepted", () => accepted++);
connection.on("message", ({ message }) => {
  assert.deepEqual([message.message_id, message.body, message.application_properties], [received, { n: received }, { char: 0xe9, symbol: "s" }]);
  if (++received === count) connection.close();
});
process.on("exit", () => assert.deepEqual([accepted, received], [count, count]));
