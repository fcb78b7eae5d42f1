"""The scenarios that kill a broker and time its return."""

import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial

from kafka.protocol.admin import CreateTopicsRequest, CreateTopicsResponse

from bench import admin, files, machine
from bench.contenders import Contender, KafkaContender, Stage, discarded_afterwards
from bench.generator import generating
from bench.results import Figures
from bench.sizes import Sizes
from bench.sweep import read_partitions, write_everywhere
from bench.workloads import LARGE, PARTITION_COUNTS, RECOVERY_BYTES
from harness import Broker
from harness.cluster_view import call

PARTITIONS_PER_TOPIC = 1000
# Kafka's two threads by default would mostly wait for the disk.
QUICK_RECOVERY = {"num.recovery.threads.per.data.dir": 16}
BEFORE, AFTER = b"before the kill", b"after the kill"
# With a connection for each partition, what a connection had acknowledged is what that partition must keep.
FILL = replace(LARGE, name="recovery", connections=LARGE.partitions, peak_window=4)


def _restart(broker: Broker, topics: Mapping[str, int]) -> tuple[float, dict[str, dict[int, int]]]:
    """Returns the time until every partition had taken a write, and the offsets of those writes."""
    launched = time.monotonic()
    offsets = write_everywhere(broker.start(wait=False), topics, AFTER)
    return time.monotonic() - launched, offsets


def _create(broker: Broker, topic: str, count: int) -> None:
    asked = CreateTopicsRequest.CreatableTopic(name=topic, num_partitions=count, replication_factor=1)
    [result] = call(broker.port, CreateTopicsRequest(topics=[asked], timeout_ms=30_000), CreateTopicsResponse, 4).topics
    if result.error_code != 0:
        raise RuntimeError(f"{broker.name} did not create {topic}: {result.error_message}")


def _with_partitions(contender: Contender, idle_seconds: float, count: int) -> Figures:
    firsts = range(0, count, PARTITIONS_PER_TOPIC)
    topics = {f"from{first}": min(PARTITIONS_PER_TOPIC, count - first) for first in firsts}
    broker = contender.new_broker(QUICK_RECOVERY) if isinstance(contender, KafkaContender) else contender.new_broker()
    with discarded_afterwards(broker):
        machine.settle(broker.start().pid)
        began = time.monotonic()
        for topic, size in topics.items():
            _create(broker, topic, size)
        write_everywhere(broker, topics, BEFORE)
        figures = {"create": time.monotonic() - began, "idle CPU": machine.idle_cores(broker.pid, idle_seconds)}
        figures["memory"] = machine.resident_memory(broker.pid)
        broker.kill()
        machine.settle()
        figures["restart"], _ = _restart(broker, topics)
        for topic, size in topics.items():
            for index, stored in read_partitions(broker.port, topic, range(size)).items():
                if stored != {0: BEFORE, 1: AFTER}:
                    raise RuntimeError(f"{topic}-{index} holds {stored} after the restart of {broker.name}")
        return figures


def partitions(contender: Contender, sizes: Sizes) -> Figures:
    return sizes.compared(partial(_with_partitions, contender, sizes.seconds), PARTITION_COUNTS)


def _with_stored(contender: Contender, size: int) -> Figures:
    with discarded_afterwards(contender.new_broker()) as broker:
        admin.create_topic([broker.start()], FILL.name, FILL.partitions)
        stage = Stage([broker], [], contender.protocol, FILL.name)
        with generating(stage, FILL) as writer:
            acknowledged = writer.flood_and_die(size)
            broker.kill()
        files.evict(broker.data_dir.rglob("*"))
        machine.settle()
        seconds, offsets = _restart(broker, {FILL.name: FILL.partitions})
        figures = {"restart": seconds, "read from disk": machine.bytes_read(broker.pid)}
        kept = [offsets[FILL.name][index] for index in range(FILL.partitions)]
        if any(count < due for count, due in zip(kept, acknowledged, strict=True)):
            raise RuntimeError(f"{broker.name} acknowledged {acknowledged} records, but kept {kept}")
        with generating(stage, replace(FILL, kind="adopt")) as reader:
            reader.adopt(kept)
            reader.read_back()
        return figures


def recovery(contender: Contender, sizes: Sizes) -> Figures:
    return sizes.compared(partial(_with_stored, contender), RECOVERY_BYTES)
