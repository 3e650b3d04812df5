// Locks a message of "q" and a session of "s", and waits to be killed.
const { ServiceBusClient } = require("@azure/service-bus");

async function main() {
  const client = new ServiceBusClient(process.env.HALFWAY_CONNECTION_STRING);
  const session = await client.acceptSession("s", "one");
  await session.receiveMessages(1);
  const [message] = await client.createReceiver("q", { maxAutoLockRenewalDurationInMs: 0 }).receiveMessages(1);
  console.log(JSON.stringify({ event: "holding", until: message.lockedUntilUtc }));
}

main();
