"""One record to each of many partitions, with none of a real client's back-off, and the way to read them back."""

import socket
import struct
import time
from collections.abc import Mapping, Sequence

from kafka.protocol.consumer import FetchRequest, FetchResponse
from kafka.record import MemoryRecords

from bench import probe
from bench.workloads import MIB
from harness import Broker
from harness.cluster_view import call

FETCH_VERSION = 4
PATIENCE_SECONDS = 600
# A partition's index, error code, base offset and append time in a reply to Produce, version 3.
RESULT = struct.Struct(">ihqq")


def _write(connection: socket.socket, topic: str, indexes: Sequence[int], batch: bytes) -> dict[int, int]:
    """Returns the offset for each partition that took the record."""
    head = struct.pack(">ih", 1, len(topic)) + topic.encode() + struct.pack(">i", len(indexes))
    data = b"".join(struct.pack(">ii", index, len(batch)) + batch for index in indexes)
    reply = probe.call(connection, probe.PRODUCE, 3, struct.pack(">hhi", -1, 1, 30_000) + head + data)
    results = RESULT.iter_unpack(reply[len(head) :][: len(indexes) * RESULT.size])
    return {index: offset for index, error, offset, _ in results if error == 0}


def write_everywhere(broker: Broker, topics: Mapping[str, int], value: bytes) -> dict[str, dict[int, int]]:
    """Returns the record's offset in every partition, as soon as all have one. The broker may still be starting."""
    started = time.monotonic()
    batch = probe.one_record_batch(value)
    offsets: dict[str, dict[int, int]] = {topic: {} for topic in topics}

    def pause() -> None:
        waited = time.monotonic() - started
        if waited > PATIENCE_SECONDS or not broker.running:
            raise RuntimeError(f"only {sum(map(len, offsets.values()))} partitions of {broker.name} took a write")
        time.sleep(max(0.001, waited / 100))

    while True:
        try:
            connection = socket.create_connection(("127.0.0.1", broker.port), PATIENCE_SECONDS)
            break
        except ConnectionRefusedError:
            pause()
    with connection:
        for topic, count in topics.items():
            while due := [index for index in range(count) if index not in offsets[topic]]:
                # Refusing a thousand partitions would take the broker from its work, so one goes ahead.
                if first := _write(connection, topic, due[:1], batch):
                    offsets[topic] |= first | (_write(connection, topic, due[1:], batch) if due[1:] else {})
                else:
                    pause()
    return offsets


def read_partitions(port: int, name: str, indexes: Sequence[int]) -> dict[int, dict[int, bytes]]:
    """A fetch may stop at the end of a segment, so this goes on until one brings nothing."""
    topic = FetchRequest.FetchTopic
    stored: dict[int, dict[int, bytes]] = {index: {} for index in indexes}
    while indexes:
        asked = [
            topic.FetchPartition(partition=index, fetch_offset=len(stored[index]), partition_max_bytes=MIB)
            for index in indexes
        ]
        request = FetchRequest(replica_id=-1, max_bytes=50 * MIB, topics=[topic(topic=name, partitions=asked)])
        [response] = call(port, request, FetchResponse, FETCH_VERSION).responses
        filled = [result for result in response.partitions if result.records]
        for result in filled:
            batches = MemoryRecords(bytes(result.records))
            stored[result.partition_index] |= {record.offset: record.value for batch in batches for record in batch}
        indexes = [result.partition_index for result in filled]
    return stored
