"""Writes with acks=-1 to every partition of a topic, as promptly as a client could.

A real client's back-off and request timeout would hide the cluster's own delay.
"""

import asyncio
import time
from collections import defaultdict

from kafka.protocol.producer import ProduceRequest, ProduceResponse

from bench.probe import one_record_batch
from bench.sweep import read_partitions
from harness.cluster import Cluster
from harness.cluster_view import NO_BROKER, framed, view_from

REFRESH_SECONDS = 0.05
PATIENCE_SECONDS = 60
PRODUCE_VERSION = 3


class Probe:
    def __init__(self, cluster: Cluster, topic: str, partitions: int) -> None:
        self._cluster = cluster
        self._topic = topic
        self._sweeps = 0
        # For each partition, the value that was acknowledged at each offset.
        self._acknowledged: list[dict[int, bytes]] = [{} for _ in range(partitions)]
        self._due: set[int] = set()
        self._in_flight: set[tuple[int, int]] = set()
        self._last_acknowledgement = 0.0

    def sweep(self) -> float:
        """Gets one record acknowledged by every partition. Returns when the last was, on the monotonic clock."""
        self._sweeps += 1
        self._due = set(range(len(self._acknowledged)))
        self._in_flight = set()
        asyncio.run(self._write_until_none_is_due(b"sweep %d" % self._sweeps))
        return self._last_acknowledgement

    async def _write_until_none_is_due(self, value: bytes) -> None:
        """A write stays in flight until it is answered, but a new leader is tried at once."""
        ports = [self._cluster.brokers[node].port for node in self._cluster.serving]
        deadline = time.monotonic() + PATIENCE_SECONDS
        async with asyncio.TaskGroup() as group:
            writes = []
            while self._due:
                if (began := time.monotonic()) > deadline:
                    raise TimeoutError(f"{len(self._due)} partitions took no write for {PATIENCE_SECONDS} s")
                ports.append(ports.pop(0))
                view = await asyncio.to_thread(view_from, ports[0], [self._topic])
                by_leader = defaultdict(list)
                for index in sorted(self._due):
                    leader = view.topics[self._topic][index].leader
                    if leader != NO_BROKER and (leader, index) not in self._in_flight:
                        self._in_flight.add((leader, index))
                        by_leader[leader].append(index)
                writes += [group.create_task(self._write(*item, value)) for item in by_leader.items()]
                await asyncio.sleep(max(0, began + REFRESH_SECONDS - time.monotonic()))
            for write in writes:
                write.cancel()

    async def _write(self, leader: int, indexes: list[int], value: bytes) -> None:
        """Takes a connection of its own, since a reply waits for those before it."""
        topic, batch = ProduceRequest.TopicProduceData, one_record_batch(value)
        data = [topic.PartitionProduceData(index=index, records=batch) for index in indexes]
        request = ProduceRequest(
            transactional_id=None, acks=-1, timeout_ms=30_000, topic_data=[topic(name=self._topic, partition_data=data)]
        )
        try:
            reply = await _exchange(self._cluster.brokers[leader].port, framed(request, PRODUCE_VERSION))
        except (ConnectionError, asyncio.IncompleteReadError):
            return
        finally:
            self._in_flight -= {(leader, index) for index in indexes}
        answered = time.monotonic()
        [response] = ProduceResponse.decode(reply, version=PRODUCE_VERSION, header=True).responses
        for result in response.partition_responses:
            if result.error_code == 0 and result.index in self._due:
                self._due.remove(result.index)
                if self._acknowledged[result.index].setdefault(result.base_offset, value) != value:
                    raise RuntimeError(f"offset {result.base_offset} of partition {result.index} was given out twice")
                self._last_acknowledgement = answered

    def read_back(self) -> None:
        """Raises unless every acknowledged record is at its offset. Call it straight after a sweep."""
        partitions = self._cluster.view([self._topic]).topics[self._topic]
        stored: dict[int, dict[int, bytes]] = {}
        for node in self._cluster.serving:
            led = [index for index, p in enumerate(partitions) if p.leader == node]
            stored |= read_partitions(self._cluster.brokers[node].port, self._topic, led)
        for index, acknowledged in enumerate(self._acknowledged):
            if not acknowledged.items() <= stored.get(index, {}).items():
                raise RuntimeError(f"partition {index} acknowledged {acknowledged}, but holds {stored.get(index)}")


async def _exchange(port: int, request: bytes) -> bytes:
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    try:
        writer.write(request)
        return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))
    finally:
        writer.transport.abort()
