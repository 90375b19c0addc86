// Plays the part that clients_test.go describes, with KafkaJS.
const { Kafka, logLevel } = require("kafkajs");

const RECORDS = 10;
const [brokers, name] = process.argv.slice(2);
const kafka = new Kafka({ brokers: brokers.split(","), logLevel: logLevel.NOTHING });

async function read(topic, groupId) {
  const consumer = kafka.consumer({ groupId, readUncommitted: false, maxWaitTimeInMs: 100 });
  await consumer.connect();
  await consumer.subscribe({ topic, fromBeginning: true });
  const values = [];
  await new Promise((resolve, reject) => {
    const eachMessage = async ({ message }) => {
      if (values.push(message.value.toString()) === RECORDS) resolve();
    };
    consumer.run({ autoCommit: false, eachMessage }).catch(reject);
  });
  await consumer.disconnect();
  return values;
}

async function begin(producer, values, prefix) {
  const transaction = await producer.transaction();
  await transaction.send({ topic: `${name}-out`, messages: values.map((value) => ({ value: prefix + value })) });
  await transaction.sendOffsets({
    consumerGroupId: name,
    topics: [{ topic: `${name}-in`, partitions: [{ partition: 0, offset: String(RECORDS) }] }],
  });
  return transaction;
}

async function main() {
  const values = await read(`${name}-in`, name);
  const [zombie, successor] = [0, 1].map(() => kafka.producer({ transactionalId: name, idempotent: true, maxInFlightRequests: 1 }));
  await zombie.connect();
  await (await begin(zombie, values, "aborted ")).abort();
  const doomed = await begin(zombie, values, "fenced ");
  await successor.connect();
  const last = await begin(successor, values, "committed ");
  await doomed.commit().catch((error) => console.log(error.type === "INVALID_PRODUCER_EPOCH" ? "fenced" : error));
  await last.commit();
  await Promise.all([zombie.disconnect(), successor.disconnect()]);
  console.log((await read(`${name}-out`, `${name}-check`)).join("\n"));
}

main();
