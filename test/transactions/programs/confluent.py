"""Plays the part that clients_test.go describes, with confluent-kafka."""

import sys

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer

RECORDS = 10
brokers, name = sys.argv[1:]


def read(topic, group):
    consumer = Consumer(
        {
            "bootstrap.servers": brokers,
            "group.id": group,
            "auto.offset.reset": "earliest",
            "enable.auto.commit": False,
            "isolation.level": "read_committed",
        }
    )
    consumer.subscribe([topic])
    return consumer, [record.value().decode() for record in consumer.consume(RECORDS)]


def start():
    producer = Producer({"bootstrap.servers": brokers, "transactional.id": name})
    producer.init_transactions()
    return producer


def process(producer, prefix):
    producer.begin_transaction()
    for value in values:
        producer.produce(name + "-out", prefix + value)
    producer.flush()
    producer.send_offsets_to_transaction(source.position(source.assignment()), source.consumer_group_metadata())


source, values = read(name + "-in", name)
zombie = start()
process(zombie, "aborted ")
zombie.abort_transaction()
process(zombie, "fenced ")
successor = start()
try:
    zombie.commit_transaction()
except KafkaException as refusal:
    if refusal.args[0].code() == KafkaError._FENCED:
        print("fenced")
process(successor, "committed ")
successor.commit_transaction()
source.close()

check, values = read(name + "-out", name + "-check")
print("\n".join(values))
check.close()
