// Prints each message of "q", for as long as it runs.
const { ServiceBusClient } = require("@azure/service-bus");

const client = new ServiceBusClient(process.env.HALFWAY_CONNECTION_STRING, { retryOptions: { retryDelayInMs: 200 } });
client.createReceiver("q").subscribe({
  processMessage: async (message) => console.log(JSON.stringify({ event: "processed", body: String(message.body) })),
  processError: async ({ error }) => console.error(error.message),
});
setInterval(() => {}, 1000);
