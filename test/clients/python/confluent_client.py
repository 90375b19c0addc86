"""Produces and consumes with confluent-kafka."""

import signal
import sys
import threading

from confluent_kafka import Consumer, KafkaException, Producer

stopping = threading.Event()


def produce(brokers, topic):
    def check(error, _record):
        if error:
            raise KafkaException(error)

    producer = Producer({"bootstrap.servers": brokers})
    for line in sys.stdin:
        key, value = line.rstrip("\n").split(":", 1)
        producer.produce(topic, key=key, value=value, on_delivery=check)
    producer.flush()


def consume(brokers, topic, group):
    consumer = Consumer({"bootstrap.servers": brokers, "group.id": group, "auto.offset.reset": "earliest"})
    consumer.subscribe([topic])
    while not stopping.is_set():
        record = consumer.poll(0.5)
        if record is None:
            continue
        if record.error():
            raise KafkaException(record.error())
        print(record.partition(), record.offset(), f"{record.key().decode()}:{record.value().decode()}")
    consumer.close()


signal.signal(signal.SIGTERM, lambda *_: stopping.set())
{"produce": produce, "consume": consume}[sys.argv[1]](*sys.argv[2:])
