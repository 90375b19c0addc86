"""Prints a topic as kafka-python reads it: read.py BROKER TOPIC PARTITIONS."""

import sys
import time

from kafka import KafkaConsumer, TopicPartition

broker, topic, count = sys.argv[1:]
consumer = KafkaConsumer(bootstrap_servers=broker)
partitions = [TopicPartition(topic, i) for i in range(int(count))]
consumer.assign(partitions)
consumer.seek_to_beginning()
ends = consumer.end_offsets(partitions)
deadline = time.monotonic() + 60
while any(consumer.position(p) < ends[p] for p in partitions):
    if time.monotonic() > deadline:
        sys.exit("the end offsets were never reached")
    for records in consumer.poll(timeout_ms=200).values():
        for r in records:
            value = "null" if r.value is None else r.value.decode()
            print(r.partition, r.offset, r.timestamp, r.key.decode(), value)
consumer.close()
