// An agent with the Node SDK, which learns where to export, and how, from its environment alone.
const { NodeSDK } = require("@opentelemetry/sdk-node");
const { logs, metrics, trace } = require("@opentelemetry/api");

const name = process.argv[2];
const sdk = new NodeSDK({ serviceName: `${name}-agent` });
sdk.start();
trace.getTracer("tool").startActiveSpan(`${name}-span`, (span) => {
  logs.getLogger("tool").emit({ body: `${name}-log`, attributes: { ratio: 0.5, tags: ["a"] } });
  metrics.getMeter("tool").createHistogram(`${name}-metric`).record(3);
  span.end();
});
sdk.shutdown();
