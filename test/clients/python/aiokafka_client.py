"""Produces and consumes with aiokafka."""

import asyncio
import signal
import sys
import threading

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer

stopping = threading.Event()


async def produce(brokers, topic):
    async with AIOKafkaProducer(bootstrap_servers=brokers) as producer:
        sent = []
        for line in sys.stdin.buffer:
            key, value = line.rstrip(b"\n").split(b":", 1)
            sent.append(await producer.send(topic, key=key, value=value))
        await asyncio.gather(*sent)


async def consume(brokers, topic, group):
    consumer = AIOKafkaConsumer(topic, bootstrap_servers=brokers, group_id=group, auto_offset_reset="earliest")
    async with consumer:
        while not stopping.is_set():
            for records in (await consumer.getmany(timeout_ms=500)).values():
                for record in records:
                    print(record.partition, record.offset, f"{record.key.decode()}:{record.value.decode()}")


signal.signal(signal.SIGTERM, lambda *_: stopping.set())
asyncio.run({"produce": produce, "consume": consume}[sys.argv[1]](*sys.argv[2:]))
