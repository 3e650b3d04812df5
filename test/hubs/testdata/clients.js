// The producer, the buffered producer and the consumer, on a hub with seven partitions.
const assert = require("node:assert/strict");
const net = require("node:net");
const WebSocket = require("ws");
const { EventHubBufferedProducerClient, EventHubConsumerClient, EventHubProducerClient, earliestEventPosition } = require("@azure/event-hubs");

const key = process.env.HALFWAY_CONNECTION_STRING, hub = process.env.HUB;
const producer = new EventHubProducerClient(key, hub);

// read resolves to count events, each with its partition and that partition's last event.
function read(count, options, ...partition) {
  return new Promise((resolve, reject) => {
    const got = [], consumer = new EventHubConsumerClient("$Default", key, hub, { webSocketOptions: { webSocket: WebSocket } });
    const subscription = consumer.subscribe(...partition, {
      processError: async (error) => { reject(error); subscription.close(); },
      async processEvents(events, { partitionId, lastEnqueuedEventProperties }) {
        got.push(...events.map((event) => ({ ...event, partitionId, last: { ...lastEnqueuedEventProperties } })));
        if (got.length >= count) subscription.close().then(() => resolve(got));
      },
    }, { maxBatchSize: 100, maxWaitTimeInSeconds: 0.1, ...options });
  });
}

async function ends() {
  const positions = {};
  for (const id of await producer.getPartitionIds()) {
    positions[id] = { sequenceNumber: (await producer.getPartitionProperties(id)).lastEnqueuedSequenceNumber };
  }
  return positions;
}

async function positions() {
  assert.equal((await producer.getPartitionProperties("6")).isEmpty, true);
  await producer.sendBatch([{ body: { n: 1 }, properties: { colour: "red" }, messageId: "m" }, { body: "two" }], { partitionId: "6" });
  const [one, two] = await read(2, { startPosition: earliestEventPosition, trackLastEnqueuedEventProperties: true }, "6");
  assert.deepEqual([one.body, one.properties, one.messageId, one.sequenceNumber, two.body], [{ n: 1 }, { colour: "red" }, "m", 0, "two"]);
  assert.deepEqual([one.last.sequenceNumber, one.last.offset, one.last.enqueuedOn], [1, two.offset, two.enqueuedTimeUtc]);
  for (const startPosition of [{ offset: one.offset }, { sequenceNumber: 1, isInclusive: true }]) {
    assert.equal((await read(1, { startPosition }, "6"))[0].body, "two");
  }
  assert.equal((await read(2, { startPosition: { enqueuedOn: one.enqueuedTimeUtc - 1 } }, "6"))[0].sequenceNumber, 0);
  await assert.rejects(producer.sendBatch([{ body: 1 }], { partitionId: "7" }), { code: "ArgumentOutOfRangeError" });
}

// The buffered producer maps keys to partitions itself, and the node must agree with it.
async function keys() {
  const startPosition = await ends(), names = Array.from({ length: 60 }, (_, n) => "é".repeat(n % 3) + "k".repeat(n) + n);
  const buffered = new EventHubBufferedProducerClient(key, hub, { onSendEventsErrorHandler: ({ error }) => assert.fail(error) });
  for (const partitionKey of names) {
    await buffered.enqueueEvent({ body: partitionKey }, { partitionKey });
    await producer.sendBatch([{ body: partitionKey }], { partitionKey });
  }
  await buffered.close();
  const events = await read(2 * names.length, { startPosition });
  for (const name of names) {
    const [first, second] = events.filter((event) => event.body === name);
    assert.equal(first.partitionId, second.partitionId, name);
  }
}

// The connection is cut once, after a batch has been stored and before its answer arrives.
async function idempotence() {
  const startPosition = (await ends())["0"], { port } = new URL(key.match(/Endpoint=([^;]+)/)[1]);
  let cuts = 0;
  const proxy = net.createServer((client) => {
    const node = net.connect(port, "127.0.0.1");
    let doomed = false;
    client.on("data", (data) => { doomed ||= cuts === 0 && data.includes("cut here"); node.write(data); });
    node.on("data", (data) => { if (doomed) { cuts++; client.destroy(); node.destroy(); } else client.write(data); });
    client.on("close", () => node.destroy());
  });
  await new Promise((resolve) => proxy.listen(0, "127.0.0.1", resolve));
  const through = key.replace(/Endpoint=[^;]+/, `Endpoint=sb://127.0.0.1:${proxy.address().port}/`) + ";UseDevelopmentEmulator=true";
  const buffered = new EventHubBufferedProducerClient(through, hub, {
    enableIdempotentRetries: true, retryOptions: { retryDelayInMs: 100, timeoutInMs: 3000, maxRetries: 20 }, onSendEventsErrorHandler: ({ error }) => assert.fail(error),
  });
  const bodies = ["first", "cut here", "last"];
  for (const body of bodies) {
    await buffered.enqueueEvent({ body }, { partitionId: "0" });
    await buffered.flush();
  }
  await buffered.close();
  assert.equal(cuts, 1);
  assert.deepEqual((await read(3, { startPosition }, "0")).map((event) => event.body), bodies);
}

async function ownerLevels() {
  const startPosition = earliestEventPosition;
  let holding;
  const held = new Promise((resolve) => (holding = resolve));
  const evicted = new Promise((resolve) => {
    const subscription = new EventHubConsumerClient("$Default", key, hub).subscribe("6", {
      processEvents: async () => holding(),
      processError: async (error) => { resolve(error.code); subscription.close(); },
    }, { startPosition, ownerLevel: 1 });
  });
  await held;
  await assert.rejects(read(1, { startPosition, ownerLevel: 0 }, "6"), { code: "ReceiverDisconnectedError" });
  await read(1, { startPosition, ownerLevel: 2 }, "6");
  assert.equal(await evicted, "ReceiverDisconnectedError");
}

(async () => {
  for (const part of [positions, keys, idempotence, ownerLevels]) {
    console.log(part.name);
    await part();
  }
  process.exit(0);
})();
