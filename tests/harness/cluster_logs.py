"""Compares the replicas of a partition by their segment files, batch by batch."""

import struct
from collections.abc import Iterator
from hashlib import sha256
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

from harness.cluster import POLL_SECONDS, Cluster
from harness.process import wait_until

# A batch's base offset, its length, which counts from the end of that field, and its leader epoch.
HEADER = struct.Struct(">qii")
LENGTH_END = 12


class StoredBatch(NamedTuple):
    base_offset: int
    leader_epoch: int
    digest: str


def log_bytes(cluster: Cluster, node: int, topic: str, index: int = 0) -> bytes:
    """The replica's segments, end to end: two replicas need not begin their segments at the same offsets."""
    folder: Path = cluster.brokers[node].data_dir / f"{topic}-{index}"
    while True:
        try:
            return b"".join(segment.read_bytes() for segment in sorted(folder.glob("*.log")))
        except FileNotFoundError:
            continue  # The broker removed a segment after it was listed.


def _batches(log: bytes) -> Iterator[StoredBatch]:
    position = 0
    while position + HEADER.size <= len(log):
        base_offset, length, leader_epoch = HEADER.unpack_from(log, position)
        end = position + LENGTH_END + max(length, 0)
        yield StoredBatch(base_offset, leader_epoch, sha256(log[position:end]).hexdigest()[:16])
        position = end


def _difference(logs: dict[int, bytes]) -> str | None:
    if len(set(logs.values())) == 1:
        return None
    for batches in zip_longest(*map(_batches, logs.values())):
        if len(set(batches)) > 1:
            return str(dict(zip(logs, batches, strict=True)))
    return "bytes after the last whole batch"


def wait_until_identical(cluster: Cluster, topic: str, timeout: float = 30) -> int:
    """Waits until the replicas of each partition hold the same bytes. Returns the number of batches in the topic."""
    partitions = cluster.view([topic]).topics[topic]
    problem, count = "", 0

    def identical() -> bool:
        nonlocal problem, count
        count = 0
        for index, partition in enumerate(partitions):
            logs = {node: log_bytes(cluster, node, topic, index) for node in partition.replicas}
            if difference := _difference(logs):
                problem = f"The first difference in {topic}-{index}, by broker: {difference}"
                return False
            count += sum(1 for _ in _batches(logs[partition.replicas[0]]))
        return True

    try:
        wait_until(identical, f"the replicas of {topic} to be identical", timeout, POLL_SECONDS)
    except TimeoutError as failure:
        failure.add_note(problem)
        raise
    return count
