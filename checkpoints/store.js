// A CheckpointStore for @azure/event-hubs that keeps checkpoints and partition
// ownership in the Halfway node that has the hub. Copy this file into your program.
//
//   new EventHubConsumerClient(group, connectionString, hub, new HalfwayCheckpointStore(connectionString))
const { createHmac } = require("node:crypto");
const { parseEventHubConnectionString } = require("@azure/event-hubs");

class HalfwayCheckpointStore {
  #connection;
  #origin;

  // The connection string's key needs the listen right on the hub.
  constructor(connectionString) {
    this.#connection = parseEventHubConnectionString(connectionString);
    const scheme = /UseDevelopmentEmulator=true/i.test(connectionString) ? "http" : "https";
    this.#origin = `${scheme}://${new URL(this.#connection.endpoint).host}`;
  }

  async listOwnership(fullyQualifiedNamespace, eventHubName, consumerGroup, options) {
    const group = { fullyQualifiedNamespace, eventHubName, consumerGroup };
    return (await this.#call(group, "ownership", options)).map((o) => ownershipOf(group, o));
  }

  async claimOwnership(claims, options) {
    const won = [];
    for (const claim of claims) {
      const asked = { partition: Number(claim.partitionId), owner: claim.ownerId, etag: claim.etag };
      won.push(...(await this.#call(claim, "ownership", options, [asked])).map((o) => ownershipOf(claim, o)));
    }
    return won;
  }

  async listCheckpoints(fullyQualifiedNamespace, eventHubName, consumerGroup, options) {
    const group = { fullyQualifiedNamespace, eventHubName, consumerGroup };
    return (await this.#call(group, "checkpoints", options)).map((c) => ({
      ...group, partitionId: String(c.partition), sequenceNumber: c.sequenceNumber, offset: String(c.offset),
    }));
  }

  async updateCheckpoint(checkpoint, options) {
    const { partitionId, sequenceNumber, offset } = checkpoint;
    await this.#call(checkpoint, "checkpoints", options, [{ partition: Number(partitionId), sequenceNumber, offset: Number(offset) }]);
  }

  async #call({ eventHubName, consumerGroup }, resource, options, items) {
    const path = [...eventHubName.split("/"), "consumergroups", consumerGroup, resource].map(encodeURIComponent).join("/");
    const address = `${this.#origin}/${path}`;
    const response = await fetch(address, {
      method: items ? "POST" : "GET",
      headers: { Accept: "application/json", Authorization: this.#token(address) },
      body: items && JSON.stringify(items),
      signal: options?.abortSignal instanceof AbortSignal ? options.abortSignal : AbortSignal.timeout(30_000),
    });
    if (!response.ok) throw new Error(`${address}: ${response.status} ${await response.text()}`);
    return response.status === 204 ? [] : response.json();
  }

  // A token is good for one address alone.
  #token(address) {
    const { sharedAccessSignature, sharedAccessKeyName, sharedAccessKey } = this.#connection;
    if (sharedAccessSignature) return sharedAccessSignature;
    const resource = encodeURIComponent(address), expiry = Math.floor(Date.now() / 1000) + 3600;
    const signature = createHmac("sha256", sharedAccessKey).update(`${resource}\n${expiry}`).digest("base64");
    return `SharedAccessSignature sr=${resource}&sig=${encodeURIComponent(signature)}&se=${expiry}&skn=${encodeURIComponent(sharedAccessKeyName)}`;
  }
}

function ownershipOf(group, { partition, owner, etag, updated }) {
  return { ...group, partitionId: String(partition), ownerId: owner, etag, lastModifiedTimeInMs: Date.parse(updated) };
}

module.exports = { HalfwayCheckpointStore };
