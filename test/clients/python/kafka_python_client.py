"""Produces and consumes with kafka-python."""

import signal
import sys
import threading

from kafka import KafkaConsumer, KafkaProducer

stopping = threading.Event()


def produce(brokers, topic):
    producer = KafkaProducer(bootstrap_servers=brokers)
    sent = []
    for line in sys.stdin.buffer:
        key, value = line.rstrip(b"\n").split(b":", 1)
        sent.append(producer.send(topic, key=key, value=value))
    for acknowledgement in sent:
        acknowledgement.get()
    producer.close()


def consume(brokers, topic, group):
    consumer = KafkaConsumer(topic, bootstrap_servers=brokers, group_id=group, auto_offset_reset="earliest")
    while not stopping.is_set():
        for records in consumer.poll(timeout_ms=500).values():
            for record in records:
                print(record.partition, record.offset, f"{record.key.decode()}:{record.value.decode()}")
    consumer.close()


signal.signal(signal.SIGTERM, lambda *_: stopping.set())
{"produce": produce, "consume": consume}[sys.argv[1]](*sys.argv[2:])
