"""Logs in with confluent-kafka."""

import sys
import time
import uuid

from confluent_kafka import Consumer, KafkaError, Producer, TopicPartition


def round_trip(config, topic):
    if token := config.pop("token", None):
        config["oauth_cb"] = lambda _config: (token, time.time() + 3600)
    value, errors, reports = uuid.uuid4().bytes, [], []
    producer = Producer({**config, "error_cb": errors.append})
    producer.produce(topic, value, on_delivery=lambda error, record: reports.append((error, record)))
    while not reports:
        producer.poll(0.1)
        if any(error.code() == KafkaError._AUTHENTICATION for error in errors):
            producer.purge()
            return "refused"
    error, written = reports[0]
    if error:
        return error

    consumer = Consumer({**config, "group.id": topic, "enable.auto.commit": False})
    consumer.assign([TopicPartition(topic, written.partition(), written.offset())])
    while (record := consumer.poll(0.1)) is None:
        pass
    consumer.close()
    return record.error() or ("ok" if record.value() == value else record.value())


for line in sys.stdin:
    print(round_trip(dict(pair.split("=", 1) for pair in line.rstrip("\n").split("\t")), sys.argv[1]))
