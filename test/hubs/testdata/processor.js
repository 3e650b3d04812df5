// Says what it does with the hub's partitions and events, for as long as it runs.
const { EventHubConsumerClient, earliestEventPosition } = require("@azure/event-hubs");
const { HalfwayCheckpointStore } = require("../../../checkpoints/store.js");

const key = process.env.HALFWAY_CONNECTION_STRING;
const client = new EventHubConsumerClient("$Default", key, process.env.HUB, new HalfwayCheckpointStore(key), {
  loadBalancingOptions: { strategy: "greedy", updateIntervalInMs: 500, partitionOwnershipExpirationIntervalInMs: 5000 },
});
client.subscribe({
  processInitialize: async ({ partitionId }) => console.log("opened", partitionId),
  processClose: async (_, { partitionId }) => console.log("closed", partitionId),
  processError: async (error) => console.error(error.message),
  async processEvents(events, context) {
    for (const event of events) {
      await context.updateCheckpoint(event);
      console.log("done", String(event.body));
    }
  },
}, { startPosition: earliestEventPosition });
