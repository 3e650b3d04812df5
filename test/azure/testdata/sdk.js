// Azure's JavaScript SDK, admin client included.
const assert = require("node:assert/strict");
const { test } = require("node:test");
const { ServiceBusAdministrationClient, ServiceBusClient } = require("@azure/service-bus");
const WebSocket = require("ws");

const connectionString = process.env.HALFWAY_CONNECTION_STRING;
const admin = new ServiceBusAdministrationClient(connectionString);

function connect(t, options = {}, suffix = "") {
  const client = new ServiceBusClient(connectionString + suffix, { retryOptions: { maxRetries: 0 }, ...options });
  t.after(() => client.close());
  return client;
}

async function next(receiver, body) {
  const [message] = await receiver.receiveMessages(1);
  assert.deepEqual(message.body, body);
  return message;
}

test("every settlement", async (t) => {
  await admin.createQueue("settle");
  const client = connect(t);
  const receiver = client.createReceiver("settle");
  const applicationProperties = { whole: 5, negative: -5, fraction: 1.5, text: "é", yes: true };
  await client.createSender("settle").sendMessages({ body: { a: 1 }, messageId: "id", applicationProperties });

  let message = await next(receiver, { a: 1 });
  assert.deepEqual([message.messageId, message.deliveryCount, message.applicationProperties], ["id", 0, applicationProperties]);
  const { lockedUntilUtc } = message;
  assert.ok((await receiver.renewMessageLock(message)) > lockedUntilUtc);
  await receiver.abandonMessage(message, { tried: 1 });
  message = await next(receiver, { a: 1 });
  assert.deepEqual([message.deliveryCount, message.applicationProperties.tried], [1, 1]);
  await receiver.deferMessage(message);
  assert.equal((await receiver.peekMessages(1))[0].state, "deferred");
  [message] = await receiver.receiveDeferredMessages(message.sequenceNumber);
  await receiver.deadLetterMessage(message, { deadLetterReason: "why", deadLetterErrorDescription: "more" });

  const dead = client.createReceiver("settle", { subQueueType: "deadLetter" });
  message = await next(dead, { a: 1 });
  assert.deepEqual([message.deadLetterReason, message.deadLetterErrorDescription], ["why", "more"]);
  await dead.completeMessage(message);
  assert.equal((await admin.getQueueRuntimeProperties("settle")).totalMessageCount, 0);
});

test("batches, drains and scheduling", async (t) => {
  await admin.createQueue("batches");
  const client = connect(t);
  const sender = client.createSender("batches");
  const receiver = client.createReceiver("batches", { receiveMode: "receiveAndDelete" });
  assert.deepEqual(await receiver.receiveMessages(10, { maxWaitTimeInMs: 100 }), []);
  const numbers = await sender.scheduleMessages([{ body: "x" }, { body: "y" }], new Date(Date.now() + 3600e3));
  assert.deepEqual((await receiver.peekMessages(5)).map((m) => m.state), ["scheduled", "scheduled"]);
  await sender.cancelScheduledMessages(numbers);

  const bodies = Array.from({ length: 1500 }, (_, i) => i);
  await sender.sendMessages(bodies.map((body) => ({ body })));
  const received = [];
  while (received.length < bodies.length) received.push(...(await receiver.receiveMessages(500)));
  assert.deepEqual(received.map((m) => m.body), bodies);
  assert.equal((await admin.getQueueRuntimeProperties("batches")).totalMessageCount, 0);
});

test("sessions", async (t) => {
  await admin.createQueue("sessions", { requiresSession: true });
  const client = connect(t);
  const waiting = client.acceptNextSession("sessions");
  await client.createSender("sessions").sendMessages({ body: "a", sessionId: "one" });
  const session = await waiting;
  assert.equal(session.sessionId, "one");
  assert.ok(session.sessionLockedUntilUtc > new Date());
  await assert.rejects(client.acceptSession("sessions", "one"), { code: "SessionCannotBeLocked" });
  assert.equal(await session.getSessionState(), null);
  await session.setSessionState({ step: 2 });
  await session.renewSessionLock();
  await session.deadLetterMessage(await next(session, "a"));
  await session.close();
  assert.deepEqual(await (await client.acceptSession("sessions", "one")).getSessionState(), { step: 2 });
});

test("rules", async (t) => {
  await admin.createTopic("events");
  await admin.createSubscription("events", "some");
  const client = connect(t);
  const rules = client.createRuleManager("events", "some");
  await rules.deleteRule("$Default");
  await rules.createRule("big", { sqlExpression: "total > 100" }, { sqlExpression: "SET tier = 'gold'" });
  await rules.createRule("red", { subject: "paint", applicationProperties: { colour: "red" } });
  await assert.rejects(rules.createRule("red", { subject: "again" }), { code: "MessagingEntityAlreadyExists" });
  await assert.rejects(rules.createRule("bad", { sqlExpression: "total >" }), /column|position/i);
  const listed = [];
  for await (const rule of rules.listRules()) listed.push(rule);
  assert.deepEqual(listed.map((r) => [r.name, r.filter.sqlExpression ?? r.filter.applicationProperties, r.action.sqlExpression]), [
    ["big", "total > 100", "SET tier = 'gold'"],
    ["red", { colour: "red" }, undefined],
  ]);
  assert.equal((await admin.getRule("events", "some", "red")).filter.subject, "paint");

  await client.createSender("events").sendMessages([
    { body: "neither", applicationProperties: { total: 5 } },
    { body: "big", applicationProperties: { total: 500 } },
    { body: "red", subject: "paint", applicationProperties: { colour: "red" } },
  ]);
  const receiver = client.createReceiver("events", "some");
  assert.equal((await next(receiver, "big")).applicationProperties.tier, "gold");
  await next(receiver, "red");
});

test("errors have Azure's codes", async (t) => {
  await admin.createQueue("brief", { lockDuration: "PT5S" });
  await admin.createQueue("off", { status: "Disabled" });
  const client = connect(t);
  await assert.rejects(client.createSender("absent").sendMessages({ body: 1 }), { code: "MessagingEntityNotFound" });
  await assert.rejects(client.createSender("off").sendMessages({ body: 1 }), { code: "MessagingEntityDisabled" });
  const sender = client.createSender("brief");
  await assert.rejects(sender.sendMessages({ body: Buffer.alloc(1 << 20) }), { code: "MessageSizeExceeded" });
  await sender.sendMessages({ body: 1 });
  const receiver = client.createReceiver("brief", { maxAutoLockRenewalDurationInMs: 0 });
  const message = await next(receiver, 1);
  await next(client.createReceiver("brief"), 1);
  await assert.rejects(receiver.completeMessage(message), { code: "MessageLockLost" });
});

test("over WebSocket, and as with the emulator", async (t) => {
  await admin.createQueue("ways");
  for (const client of [connect(t, { webSocketOptions: { webSocket: WebSocket } }), connect(t, {}, ";UseDevelopmentEmulator=true")]) {
    const body = Buffer.alloc(200_000, 0xff);
    await client.createSender("ways").sendMessages({ body });
    await next(client.createReceiver("ways", { receiveMode: "receiveAndDelete" }), body);
  }
});
