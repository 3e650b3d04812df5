// Runs Azure's admin client against the node in HALFWAY_CONNECTION_STRING,
// which has a queue named counted with one message.
const assert = require("node:assert/strict");
const { ServiceBusAdministrationClient } = require("@azure/service-bus");

const client = new ServiceBusAdministrationClient(process.env.HALFWAY_CONNECTION_STRING);

function assertHas(actual, expected) {
  for (const [name, value] of Object.entries(expected)) assert.deepEqual(actual[name], value, name);
}

async function pages(list, name) {
  const all = [];
  for await (const page of list.byPage({ maxPageSize: 2 })) all.push(page.map((item) => item[name]));
  return all;
}

async function queues() {
  const settings = {
    lockDuration: "PT45S", maxSizeInMegabytes: 2048, requiresSession: true, maxDeliveryCount: 3, userMetadata: "<é & 'x'>",
    defaultMessageTimeToLive: "P2D", autoDeleteOnIdle: "PT1H", status: "ReceiveDisabled",
    authorizationRules: [{
      claimType: "SharedAccessKey", accessRights: ["Listen", "Send"], keyName: "app",
      primaryKey: "the-first-secret-of-the-rule", secondaryKey: "the-second-secret-of-the-rule",
    }],
  };
  assertHas(await client.createQueue("shop/orders", settings), { name: "shop/orders", ...settings });
  await assert.rejects(client.createQueue("shop/orders"), { code: "MessageEntityAlreadyExistsError" });
  const queue = await client.getQueue("shop/orders");
  assertHas(await client.updateQueue({ ...queue, maxDeliveryCount: 7 }), { ...settings, maxDeliveryCount: 7 });
  await assert.rejects(client.updateQueue({ ...queue, requiresSession: false }), /RequiresSession/);
  assert.match((await client.createQueue("via", { forwardTo: "counted" })).forwardTo, /\/counted$/);
  assert.deepEqual(await pages(client.listQueues(), "name"), [["counted", "shop/orders"], ["via"]]);
  assertHas(await client.getQueueRuntimeProperties("counted"), { activeMessageCount: 1, totalMessageCount: 1, deadLetterMessageCount: 0 });
  for (const name of ["shop/orders", "via"]) {
    await client.deleteQueue(name);
    assert.equal(await client.queueExists(name), false);
  }
}

async function topics() {
  assert.deepEqual((await pages(client.listTopics(), "name")).flat(), []);
  assertHas(await client.createTopic("a/news", { supportOrdering: true }), { name: "a/news", supportOrdering: true });
  const first = { name: "first", filter: { sqlExpression: "n > @n", sqlParameters: { "@n": 5 } }, action: { sqlExpression: "SET n = 0" } };
  assertHas(await client.createSubscription("a/news", "s", { defaultRuleOptions: first }), { topicName: "a/news", subscriptionName: "s" });
  const subscription = await client.getSubscription("a/news", "s");
  assertHas(await client.updateSubscription({ ...subscription, lockDuration: "PT5S" }), { lockDuration: "PT5S" });
  assertHas((await client.getRule("a/news", "s", "first")).filter, first.filter);

  const correlation = { subject: "x", applicationProperties: { text: "é", number: 1.5, flag: true, at: new Date(1e12) } };
  const rule = await client.createRule("a/news", "s", "second", correlation);
  assertHas(rule.filter, correlation);
  assertHas((await client.updateRule("a/news", "s", { ...rule, filter: { sqlExpression: "1=0" } })).filter, { sqlExpression: "1=0" });
  await assert.rejects(client.createRule("a/news", "s", "bad", { sqlExpression: "a = = 1" }), /line 1, column 5/);
  await client.createSubscription("a/news", "plain");
  assert.deepEqual(await pages(client.listRules("a/news", "plain"), "name"), [["$Default"]]);
  assert.deepEqual(await pages(client.listSubscriptionsRuntimeProperties("a/news"), "subscriptionName"), [["plain", "s"]]);
  assertHas(await client.getTopicRuntimeProperties("a/news"), { subscriptionCount: 2, scheduledMessageCount: 0 });

  await client.deleteRule("a/news", "s", "second");
  assert.equal(await client.ruleExists("a/news", "s", "second"), false);
  await client.deleteSubscription("a/news", "s");
  assert.equal(await client.subscriptionExists("a/news", "s"), false);
  await client.deleteTopic("a/news");
  await assert.rejects(client.getTopic("a/news"), { code: "MessageEntityNotFoundError" });
}

async function main() {
  assertHas(await client.getNamespaceProperties(), { messagingSku: "Standard" });
  await queues();
  await topics();
  console.log("done");
}

main();
