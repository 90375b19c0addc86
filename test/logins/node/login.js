// Logs in with KafkaJS.
const crypto = require("node:crypto");
const fs = require("node:fs");
const { Kafka, logLevel } = require("kafkajs");

async function roundTrip({ brokers, ca, ...sasl }, topic) {
  const kafka = new Kafka({
    brokers: [brokers], ssl: { ca: fs.readFileSync(ca) }, sasl, connectionTimeout: 30000, logLevel: logLevel.NOTHING,
  });
  const value = crypto.randomUUID();
  const producer = kafka.producer();
  try {
    await producer.connect();
    await producer.send({ topic, messages: [{ value }] });
  } catch (error) {
    return error.name === "KafkaJSSASLAuthenticationError" ? "refused" : String(error);
  } finally {
    await producer.disconnect();
  }

  const consumer = kafka.consumer({ groupId: value, maxWaitTimeInMs: 100 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await new Promise((found) => consumer.run({ eachMessage: async ({ message }) => String(message.value) === value && found() }));
  await consumer.disconnect();
  return "ok";
}

async function main(topic) {
  for (const line of fs.readFileSync(0, "utf8").trim().split("\n")) {
    const settings = Object.fromEntries(line.split("\t").map((pair) => pair.split(/=(.*)/, 2)));
    process.stdout.write(`${await roundTrip(settings, topic)}\n`);
  }
}

main(process.argv[2]);
