// Produces and consumes with KafkaJS.
const readline = require("node:readline");
const { Kafka } = require("kafkajs");

async function produce(brokers, topic) {
  const producer = new Kafka({ brokers }).producer();
  await producer.connect();
  const messages = [];
  for await (const line of readline.createInterface(process.stdin)) {
    const colon = line.indexOf(":");
    messages.push({ key: line.slice(0, colon), value: line.slice(colon + 1) });
  }
  await producer.send({ topic, messages });
  await producer.disconnect();
}

async function consume(brokers, topic, groupId) {
  const consumer = new Kafka({ brokers }).consumer({ groupId });
  process.once("SIGTERM", () => consumer.disconnect());
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  await consumer.run({
    eachMessage: async ({ partition, message }) => {
      process.stdout.write(`${partition} ${message.offset} ${message.key}:${message.value}\n`);
    },
  });
}

const [action, brokers, ...names] = process.argv.slice(2);
({ produce, consume })[action](brokers.split(","), ...names);
